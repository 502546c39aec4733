"""The outputs of a file under the names of the results, classes and targets that they stand for."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..onnx_utils.rejections import all_labels, has_no_answer
from ..utils.arrays import Array
from .function_results import rejected_rows
from .outputs import NO_EXPLANATIONS

#: The shape of a row's result, with the values of all rows: a vector for one value, and a matrix for a list of them.
Field = Array | list["Field"] | dict[Any, "Field"]

_NAMES = {"output_label": "label", "output_probability": "probabilities"}
_STANDARD_NAMES = ("label", "probabilities", "scores")
_SINGULARS = {"probabilities": "probability", "scores": "score", "contributions": "contribution"}


class Results(NamedTuple):
    fields: dict[str, Field]
    #: `[rows]`: those that got no answer.
    is_rejected: Array


@dataclass(frozen=True, eq=False)
class ResultNames:
    """For one file. The fields are those of `Predictor`."""

    metadata: Mapping[str, Any]
    output_roles: Mapping[str, str]
    main_outputs: Sequence[str]
    result_names: Sequence[str] | None
    classes: Any
    #: What a classifier's second output holds: "probabilities" or "scores". None if Python gives nothing like it.
    score_name: str | None
    skips_bad_rows: bool

    def outputs(self, extra_roles: Collection[str]) -> list[str]:
        """The main ones, and those with such a role, of which there must be one."""
        extra = [name for name, role in self.output_roles.items() if role in extra_roles]
        if extra_roles and not extra:
            raise InputError(NO_EXPLANATIONS)
        return [*self.main_outputs, *extra]

    def named(self, outputs: Mapping[str, Any]) -> Results:
        main = [outputs[name] for name in self.main_outputs]
        n_rows = len(main[0]) if getattr(main[0], "ndim", 0) else -1
        if "function" in self.metadata:
            names = self.result_names or ["prediction"]
            fields = {name: _by_key(name, values, n_rows) for name, values in zip(names, main, strict=True)}
            is_rejected = rejected_rows(main) if self.skips_bad_rows else np.zeros(n_rows, bool)
        else:
            fields = self._of_other(main, n_rows) if self.classes is None else self._of_classifier(main, n_rows)
            is_rejected = has_no_answer(main[0], all_labels(self.classes))
        extra = {self.output_roles[name]: values for name, values in outputs.items() if name not in self.main_outputs}
        if "contributions" in extra:
            fields |= self._of_contributions(extra["contributions"])
        if "reasons" in extra:
            pairs = zip(extra["reasons"].T, extra["reason_values"].T, strict=True)
            fields["reasons"] = [{"column": columns, "value": values} for columns, values in pairs]
        return Results(fields, is_rejected)

    def _of_other(self, main: Sequence[Any], n_rows: int) -> dict[str, Field]:
        fields = {}
        for i, (output, values) in enumerate(zip(self.main_outputs, main, strict=True)):
            role = _NAMES.get(self.output_roles[output], self.output_roles[output])
            name = role if i or role in _STANDARD_NAMES else "prediction"
            is_scores = name == "probabilities"
            fields[name] = (
                self._of_scores(values, n_rows) if is_scores else _by_key(name, values, n_rows, self._targets)
            )
        return fields

    def _of_classifier(self, main: Sequence[Any], n_rows: int) -> dict[str, Field]:
        labels, *scores = main
        matrix = _as_matrix("label", labels, n_rows)
        by_target = self.classes if isinstance(self.classes, list) else [self.classes] * matrix.shape[1]
        # A file gives boolean and float labels as integers.
        columns: list[Field] = [
            values.astype(classes.dtype) if classes.dtype.kind in "bf" and values.dtype.kind == "i" else values
            for values, classes in zip(matrix.T, by_target, strict=True)
        ]
        fields = {"label": _grouped(columns, self._targets)}
        if scores and self.score_name:  # zipmap="columns" has an output for each class
            fields[self.score_name] = self._of_scores(np.column_stack(scores) if scores[1:] else scores[0], n_rows)
        return fields

    def _of_scores(self, scores: Any, n_rows: int) -> Field:
        if not isinstance(scores, list) and scores.ndim < 3:
            return _by_key("probabilities", scores, n_rows, self.classes)
        by_target: list[Field] = []
        for i, matrix in enumerate(scores):
            classes = self.classes[i].tolist() if isinstance(self.classes, list) else range(matrix.shape[1])
            by_target.append(dict(zip(classes, matrix.T, strict=False)))  # a forest pads all targets to the widest
        return _grouped(by_target, self._targets)

    def _of_contributions(self, values: Array) -> dict[str, Field]:
        """`values` is `[rows, names + 1]` or `[rows, outputs, names + 1]`, with the base value last."""
        by_output = values.transpose(1, 2, 0) if values.ndim == 3 else [values.T]
        keys = self._targets or (None if isinstance(self.classes, list) else self.classes)
        if favoured := [each["favours"] for each in self.metadata.get("explained_scores", ())]:
            keys = self._targets or (favoured if len({*favoured} - {None}) == len(favoured) else None)
        keys = keys if len(by_output) > 1 else None
        names = self.metadata["contributions"]
        return {
            "contributions": _grouped([dict(zip(names, each[:-1], strict=True)) for each in by_output], keys),
            "base_value": _grouped([each[-1] for each in by_output], keys),
        }

    @property
    def _targets(self) -> Sequence[Any] | None:
        return self.metadata.get("targets")


def _as_matrix(name: str, values: Any, n_rows: int) -> Array:
    if not isinstance(values, np.ndarray) or values.shape[:1] != (n_rows,):
        raise InputError(
            f"The file's output for {name!r} is not a tensor with values for each row, so it fits no table."
        )
    return values.reshape(n_rows, int(np.prod(values.shape[1:])))


def _by_key(name: str, values: Any, n_rows: int, keys: Any = None) -> Field:
    matrix = _as_matrix(name, values, n_rows)
    is_list = matrix.shape[1] != 1 and (keys is None or len(keys) != matrix.shape[1])
    return matrix if is_list else _grouped(list(matrix.T), keys)


def _grouped(parts: list[Field], keys: Any) -> Field:
    """By key if there is one for each. Otherwise a list, or the only part."""
    if keys is not None and len(keys) == len(parts):
        return dict(zip(keys.tolist() if isinstance(keys, np.ndarray) else keys, parts, strict=True))
    return parts[0] if len(parts) == 1 else parts


def with_numbered_reasons(fields: Mapping[str, Any], count: int) -> dict[str, Field]:
    """For a table: the first reasons as `reason_1`, `reason_1_value` and so on."""
    numbered = {name: each for name, each in fields.items() if name != "reasons"}
    for i, reason in enumerate(fields["reasons"][:count], 1):
        numbered |= {f"reason_{i}": reason["column"], f"reason_{i}_value": reason["value"]}
    return numbered


def as_columns(fields: Mapping[str, Field], keeps_names: bool) -> list[tuple[str, Array]]:
    """A vector for each value of a result, named by its path. A scoring function `keeps_names`, which are its own."""
    columns = {
        name: list(_flattened(name if keeps_names else _SINGULARS.get(name, name), field))
        for name, field in fields.items()
    }
    if not keeps_names and (bases := columns.pop("base_value", None)):  # each follows the contributions of its output
        parts, count = columns["contributions"], len(columns["contributions"]) // len(bases)
        columns["contributions"] = [
            each for i, base in enumerate(bases) for each in (*parts[i * count :][:count], base)
        ]
    return [each for own in columns.values() for each in own]


def _flattened(name: str, field: Field) -> Iterator[tuple[str, Array]]:
    if isinstance(field, np.ndarray) and field.ndim == 1:
        yield name, field
        return
    parts = field.items() if isinstance(field, dict) else enumerate(field if isinstance(field, list) else field.T)
    for key, part in parts:
        yield from _flattened(f"{name}_{key}", part)
