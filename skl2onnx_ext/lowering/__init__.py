"""IR to ONNX nodes. `lower.py` makes the file. For each tree model, `trees.py` folds, plans and emits."""
