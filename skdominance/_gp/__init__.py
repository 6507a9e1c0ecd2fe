"""Gaussian-process regression on plain arrays."""
