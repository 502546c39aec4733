"""Runs a user's own code on proxies of its data, and records an expression for each column that it returns.

`trace.py` is the place to start reading. What each method of pandas or numpy does is a rule under `rules/`.
"""
