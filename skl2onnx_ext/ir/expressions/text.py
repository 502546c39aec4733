"""The parameters of operations on text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from ...utils.arrays import OBJECT, Array
from ...utils.regex import all_characters

#: The text that counts as a number, for `re` and for RE2. The limits keep it in the range that onnxruntime can cast.
NUMBER = (
    r"[ \t\n\r]*[+-]?(?:(?:[0-9]{1,99}(?:\.[0-9]{0,99})?|\.[0-9]{1,99})(?:[eE][+-]?0?[0-9]{1,2})?"
    r"|[iI][nN][fF](?:[iI][nN][iI][tT][yY])?)[ \t\n\r]*"
)
#: As the parameter of "to_number": the text is known to be a whole number.
DIGITS = "digits"


@dataclass(frozen=True)
class Pattern:
    """A regular expression of Python's `re`."""

    text: str
    flags: int = 0

    @property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self.text, self.flags)


@dataclass(frozen=True)
class Case:
    """A change of letter case. Python and Arrow differ on a few letters, such as ß and İ."""

    #: "lower", "upper", "casefold" or "title".
    method: str
    is_arrow: bool = False

    def __call__(self, texts: Iterable[str]) -> Array:
        series = pd.Series(texts, dtype="string[pyarrow]" if self.is_arrow else OBJECT)
        return getattr(series.str, self.method)().to_numpy(OBJECT)


@cache
def case_table(case: Case) -> dict[str, str]:
    """What becomes of each character that changes when it stands alone."""
    changed = cased_characters()
    return {old: new for old, new in zip(changed, case(changed), strict=True) if old != new}


@cache
def cased_characters() -> list[str]:
    return [each for each in all_characters()[:0x20000] if each.lower() != each or each.upper() != each]


@cache
def sigma_contexts() -> tuple[Array, Array]:
    """`[code points]`: those after which Python takes a Σ to end a word, and those that it skips to find one."""
    characters, masks = all_characters()[:0x20000], np.zeros((2, len(all_characters())), bool)
    for mask, start in zip(masks, ("", "A"), strict=True):
        mask[: len(characters)] = [f"{start}{each}Σ".lower()[-1] == "ς" for each in characters]
    return masks[0], masks[1] & ~masks[0]


@cache
def whitespace() -> str:
    return "".join(re.findall(r"\s", all_characters()[:0x4000]))
