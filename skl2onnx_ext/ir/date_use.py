"""How code reads dates."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class DateUse:
    """For a column of dates, or of text that it parses as dates. See `ColumnContract`."""

    format: str | None = None
    reads_clock: bool = False
    reads_instant: bool = False

    def joined(self, other: DateUse) -> DateUse:
        clock, instant = self.reads_clock or other.reads_clock, self.reads_instant or other.reads_instant
        return DateUse(self.format or other.format, clock, instant)
