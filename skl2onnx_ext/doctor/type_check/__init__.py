"""Infers the type of every value in a file, and reports mismatches."""
