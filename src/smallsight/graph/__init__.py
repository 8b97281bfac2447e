"""Writing ONNX graphs, operator by operator or by tracing NumPy code."""
