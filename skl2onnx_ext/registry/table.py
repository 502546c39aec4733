"""The toolkits, and the one table of classes that they and the extension API fill.

The toolkits are written on the layers between them and this one. So they are loaded on first use, as plugins are.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from ..utils.class_names import qualified_name
from .entry import Entry
from .toolkit import Toolkit

#: The keys of the entries that trace a class's own code, and that delegate to skl2onnx.
OWN_CODE, FALLBACK = "own code", "fallback"
_UNKNOWN = Entry()


@cache
def toolkits() -> Sequence[Toolkit]:
    return import_module("skl2onnx_ext.toolkits").TOOLKITS


@cache
def entries() -> dict[type | str, Entry]:
    """By the class, or by its name as "package.Class"."""
    return import_module("skl2onnx_ext.toolkits").ENTRIES


def known_bases(cls: type) -> Iterator[tuple[type, Entry]]:
    """The classes in the MRO of `cls` that have an entry, nearest first."""
    table = entries()
    return ((base, entry) for base in cls.__mro__ if (entry := table.get(base) or table.get(qualified_name(base))))


def declared_entry(model: Any) -> Entry:
    """That of its nearest known class, whatever a subclass overrides. Empty if there is none."""
    return next((entry for _, entry in known_bases(type(model))), _UNKNOWN)


def registered_base(cls: type) -> type | None:
    """The nearest class in the MRO of `cls` whose entry comes from the extension API."""
    return next((base for base, entry in known_bases(cls) if entry.is_registered), None)
