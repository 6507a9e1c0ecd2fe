"""Inspect a search: intervals, contributions, importances and the summary."""
