"""What the layers of a network encode."""
