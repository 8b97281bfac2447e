"""Taking image files as they arrive, in a folder or by name, each once it is complete."""
