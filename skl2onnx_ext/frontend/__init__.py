"""A converter for each class of estimator. `builtin.py` lists them, and `context.py` is what they are given."""
