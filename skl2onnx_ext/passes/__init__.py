"""Pure functions from IR to IR. Each keeps the leaf that every row reaches; see tests/interpreter.py."""
