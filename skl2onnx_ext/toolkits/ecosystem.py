"""Support for other libraries, written on the extension API. A module never imports its library.

The functions that are registered as formulas are traced like a user's code, and compared with the step's `transform`.
"""

from . import (
    category_encoders,  # noqa: F401
    feature_engine,  # noqa: F401
    interpret,  # noqa: F401
    ngboost,  # noqa: F401
    skrub,  # noqa: F401
)
from .flaml import preprocessing as flaml  # noqa: F401
