"""The column of `contributions` under which each feature is summed, and that column's name."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from ...ir.table import Source, Table
from ...program.parts import Step
from ...registry.own_code import runs_own_code


class Origins:
    """A source's origin is the one input column that it is made of, or else the step's result that joins several."""

    def __init__(self, inputs: Table, steps: Sequence[Step]) -> None:
        self._origin = {column.source: column.source for column in inputs.columns}
        self._made_by: dict[Source, tuple[Step, int]] = {}
        for step in steps:  # inner steps come first
            if isinstance(step.result, Table):
                for position, column in enumerate(step.result.columns):
                    self._made_by.setdefault(column.source, (step, position))
        self._step_origins, self._step_labels = cache(self._origins_of_input), cache(_labels_of)

    def of(self, source: Source) -> Source:
        if source not in self._origin:
            self._origin[source] = source
            if source.derived_from is not None:
                origins = set(map(self.of, source.derived_from))
            else:
                origins = self._step_origins(self._made_by[source][0]) if source in self._made_by else set()
            if len(origins) == 1:
                (self._origin[source],) = origins
        return self._origin[source]

    def names(self, input_names: Sequence[str], derived: Sequence[Source]) -> list[str]:
        """Those of the inputs, then those of the `derived` origins. Equal names get their step's path, or a number."""
        labels = [self._label(source) for source in derived]
        counts, names = Counter([*input_names, *(label for _, label in labels)]), dict.fromkeys(input_names)
        result = list(input_names)
        for path, label in labels:
            name = stem = f"{path}__{label}" if counts[label] > 1 and path else label
            while name in names:
                counts[stem] += 1
                name = f"{stem}.{counts[stem]}"
            names[name] = None
            result.append(name)
        return result

    def _origins_of_input(self, step: Step) -> set[Source]:
        return {self.of(column.source) for column in step.input.columns}

    def _label(self, source: Source) -> tuple[str, str]:
        """The path of the step that made it, and that step's name for it."""
        if source not in self._made_by:
            return "", source.name
        step, position = self._made_by[source]
        labels = self._step_labels(step)
        return step.node.path, f"{step.node.path}[{position}]" if labels is None else str(labels[position])


def _labels_of(step: Step) -> Sequence[Any] | None:
    result, model = step.result, step.node.model
    assert isinstance(result, Table)
    if labels := result.labels or result.names:
        return labels if all(isinstance(each, str) for each in labels) else None
    if runs_own_code(model):
        return None
    given = (
        None if hasattr(model, "feature_names_in_") else [_as_feature_name(each.name) for each in step.input.columns]
    )
    try:
        labels = list(model.get_feature_names_out(given))
    except (AttributeError, TypeError, ValueError):  # it has no names, or takes none
        return None
    return labels if len(labels) == len(result) else None


def _as_feature_name(name: str) -> str:
    """The columns of an array are numbered, and scikit-learn calls them x0, x1 and so on."""
    return f"x{name}" if name.isdecimal() else name
