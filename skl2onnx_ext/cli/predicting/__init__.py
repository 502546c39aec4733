"""The command `predict`: runs an ONNX file on a table of any size, one batch of rows at a time."""
