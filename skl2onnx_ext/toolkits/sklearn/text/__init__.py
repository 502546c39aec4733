"""Converters of text vectorizers: from text to tokens, to counts of n-grams, to TF-IDF weights."""
