"""Values worth trying in an input of traced code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..utils.arrays import Array


@dataclass(frozen=True, eq=False)
class Examples:
    """For one input."""

    #: Like the sample's, or named by the code.
    ordinary: Array
    #: Missing, zero, negative, extreme and unseen.
    dirty: Array
    #: The values that the code compares the input itself with.
    categories: Sequence[Any]
    #: The input is text that the code parses as a date.
    is_date: bool
