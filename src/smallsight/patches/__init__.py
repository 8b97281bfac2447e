"""The patch paper's mathematics, on score pyramids."""
