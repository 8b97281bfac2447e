"""Finding the copies and repeated shots among images. ``search`` is the place to start."""
