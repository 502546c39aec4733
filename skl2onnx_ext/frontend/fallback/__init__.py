"""Estimators that skl2onnx or the user converts."""
