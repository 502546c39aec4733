"""IR to ONNX nodes: `folded_ensemble.py` folds, `planner.py` chooses a `plan.py`, and `margin.py` emits it."""
