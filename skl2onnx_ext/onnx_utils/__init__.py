"""ONNX helpers that do not depend on models or estimators."""
