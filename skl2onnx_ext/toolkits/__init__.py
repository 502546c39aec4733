"""One folder for each library that trains models. Its `TOOLKIT` is all that the package knows about that library.

No other layer names a toolkit, and no toolkit imports another, or its own library.
"""

import pkgutil
from importlib import import_module

from ..frontend.fallback.delegate import FALLBACK_ENTRY
from ..frontend.own_code.functions import FUNCTION_ENTRY
from ..frontend.own_code.roles import OWN_CODE_ENTRY
from ..frontend.trees import tree_model_entry
from ..registry.entry import Entry
from ..registry.scoring_function import ScoringFunction
from ..registry.table import FALLBACK, OWN_CODE
from ..registry.toolkit import Toolkit, TreeToolkit

TOOLKITS: tuple[Toolkit, ...] = tuple(
    import_module(f".{each.name}", __name__).TOOLKIT for each in pkgutil.iter_modules(__path__) if each.ispkg
)

ENTRIES: dict[type | str, Entry] = {
    **{
        name: tree_model_entry(each)
        for each in TOOLKITS
        if isinstance(each, TreeToolkit)
        for name in each.model_classes
    },
    **{name: entry for each in TOOLKITS for name, entry in each.entries.items()},
    OWN_CODE: OWN_CODE_ENTRY,
    FALLBACK: FALLBACK_ENTRY,
    ScoringFunction: FUNCTION_ENTRY,
}
