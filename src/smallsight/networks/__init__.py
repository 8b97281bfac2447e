"""The backbones that are torch modules."""
