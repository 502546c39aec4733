"""Expressions to ONNX nodes."""
