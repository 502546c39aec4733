"""Attaches to skl2onnx and drives one export."""
