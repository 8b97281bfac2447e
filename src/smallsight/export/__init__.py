"""Models as ONNX files, which run without this package."""
