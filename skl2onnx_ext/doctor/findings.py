"""One thing that is wrong with a file, or may be."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import Any


class Severity(str, Enum):
    #: The file does not load, or is known to give wrong numbers.
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    severity: Severity
    code: str
    #: The path to the node, through functions and subgraphs.
    where: str
    problem: str
    #: How to fix it.
    cure: str
    #: Applies the fix to the model that was examined.
    _fix: Callable[[], None] | None = field(default=None, repr=False, compare=False)
    found: str | None = None
    wanted: str | None = None
    #: The node, input or constant where the type that was found originates.
    origin: str | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "_fix"}
        return {**fields, "severity": self.severity.value, "repairable": self._fix is not None}

    def __str__(self) -> str:
        origin = f"\n  The {self.found} originates at {self.origin}." if self.origin else ""
        return f"{self.severity.value}: {self.where}\n  {self.problem}{origin}\n  Fix: {self.cure}"


error = partial(Finding, Severity.ERROR)
warning = partial(Finding, Severity.WARNING)
