"""The intermediate representation (IR): columns, tables and forests as plain data, with no ONNX in them."""
