"""Folds the column-wise steps of a pipeline into the thresholds of the trees. Start with `fold.py`."""
