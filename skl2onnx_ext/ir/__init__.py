"""Data as the Python model sees it: each column is a function of one column of a tensor."""
