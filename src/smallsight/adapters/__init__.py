"""Other people's models: torch modules, ONNX files and functions, behind one interface."""
