"""Fractal measurements on NumPy arrays."""
