"""Explaining images with any model."""
