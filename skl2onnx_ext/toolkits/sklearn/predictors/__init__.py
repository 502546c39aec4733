"""Converters of estimators that predict."""
