"""Running an exported file from Python: `feeds` and `load`."""

from .feeding import feeds
from .predictor import Predictor, load

__all__ = ["Predictor", "feeds", "load"]
