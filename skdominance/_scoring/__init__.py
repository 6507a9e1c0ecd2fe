"""Scores, calibration and bias-variance terms of stored predictions."""
