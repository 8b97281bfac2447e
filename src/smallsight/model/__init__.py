"""A trained model: its preprocessing, branches and decision, its file, and its ONNX form."""
