"""How code reads dates."""

from __future__ import annotations

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class DateUse:
    """For a column of dates, or of text that the code parses as dates. See `ColumnContract`."""

    formats: frozenset[str] = frozenset()
    reads_clock: bool = False
    reads_instant: bool = False
    #: It converts them to UTC, and takes those without a zone to be in UTC.
    assumes_utc: bool = False

    def joined(self, other: DateUse) -> DateUse:
        return DateUse(*(own | others for own, others in zip(astuple(self), astuple(other), strict=True)))
