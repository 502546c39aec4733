"""The ways to evaluate a forest in ONNX operators. `planner.py` chooses among them."""
