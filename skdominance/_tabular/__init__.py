"""Reading and parsing of raw tables."""
