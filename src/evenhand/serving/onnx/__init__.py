"""A site's model as an ONNX graph."""
