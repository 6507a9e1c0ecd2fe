"""The encoders of categories, dates and text behind `TableEncoder`."""
