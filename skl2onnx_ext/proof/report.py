"""Lets `pickle` find the classes of a report that release 0.1.0 saved."""

from ..verification.report import Report, WrongRow

__all__ = ["Report", "WrongRow"]
