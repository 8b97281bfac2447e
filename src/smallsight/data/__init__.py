"""Images and labelled sets: reading, grouping and splitting them."""
