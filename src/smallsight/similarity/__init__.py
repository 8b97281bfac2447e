"""How alike two representations of the same images are (fractal paper, section 3.2)."""
