"""Converters of estimators that transform a table."""
