"""Backbones: from an image to grids of features. Those that are torch modules are in networks."""
