"""What each function, method and attribute does to proxies. Importing this package fills `RULES`.

To add a method, write one function with `@rule(...)`, name it in docs/own-code.md, and give it a line in
tests/acceptance/own_code/constructs.py.
"""

from . import (  # noqa: F401
    apply,
    arrays,
    booster_data,
    categories,
    characters,
    dates,
    fitting,
    frames,
    groups,
    indexing,
    item_lists,
    joining_text,
    joins,
    json_text,
    one_row,
    operators,
    ordering,
    python,
    ranking,
    reductions,
    regexes,
    replacing,
    scalars,
    scikit_learn,
    strings,
    text_parts,
    values,
)
