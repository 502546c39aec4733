"""Attaches the package to skl2onnx."""
