"""Forests and columns to ONNX nodes."""
