"""Surrogates and their infill criteria, for steps 4, 5, 8 and 9 of Algorithm 1."""
