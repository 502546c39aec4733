"""Support for other libraries, written on the extension API. A module never imports its library.

The functions that are registered as formulas are traced like a user's code, and compared with the step's `transform`.
"""

from . import category_encoders, feature_engine, flaml, interpret, ngboost, skrub  # noqa: F401
