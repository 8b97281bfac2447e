"""Scores on images that a model has not seen."""
