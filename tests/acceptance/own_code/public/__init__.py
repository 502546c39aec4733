"""Scoring and feature functions as public code has them. A language model restated each, on synthetic data."""

from . import first, harder, second, third  # noqa: F401
from .common import CASES  # noqa: F401
