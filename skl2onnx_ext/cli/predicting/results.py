"""From the outputs of a file to named columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...errors import InputError
from ...onnx_utils.rejections import all_labels, has_no_answer
from ...serving import Predictor
from ...serving.function_results import rejected_rows
from ...utils.arrays import Array

NamedValues = tuple[str, Array]

#: Other outputs keep their own names.
_COLUMN_NAMES = {
    "label": "label",
    "output_label": "label",
    "probabilities": "probability",
    "output_probability": "probability",
    "scores": "score",
}


class ResultColumns:
    def __init__(self, predictor: Predictor, with_contributions: bool) -> None:
        self._predictor = predictor
        self._classes: Any = predictor.classes_
        self._targets = predictor.metadata.get("targets")
        self._contribution_names = predictor.contribution_names or []
        self._score_name = "probability" if predictor.has_probabilities else "score"
        self._has_scores = predictor.has_probabilities or predictor.has_raw_scores
        roles = predictor.output_roles
        self._contributions = [name for name, role in roles.items() if role == "contributions" and with_contributions]
        if with_contributions and not (self._contributions and self._contribution_names):
            raise InputError("The file has no contributions. Export the model again with `convert --contributions`.")

    @property
    def outputs(self) -> list[str]:
        """Those that get columns."""
        return [*self._predictor.main_outputs, *self._contributions]

    def of(self, outputs: dict[str, Any], n_rows: int) -> tuple[list[NamedValues], Array]:
        """The columns, and whether each row is rejected."""
        main = {name: outputs[name] for name in self._predictor.main_outputs}
        if self._predictor.signature.function:
            return self._of_function(list(main.values()), n_rows)
        columns = list(self._of_other(main, n_rows) if self._classes is None else self._of_classifier(main, n_rows))
        for name in self._contributions:
            columns += self._of_contributions(outputs[name], n_rows)
        first = next(iter(main.values()))
        is_tensor = isinstance(first, np.ndarray) and first.shape[:1] == (n_rows,)
        return columns, has_no_answer(first, all_labels(self._classes)) if is_tensor else np.zeros(n_rows, bool)

    def _of_function(self, results: Sequence[Array], n_rows: int) -> tuple[list[NamedValues], Array]:
        named = zip(self._predictor.result_names or ["prediction"], results, strict=True)
        columns = [column for name, values in named for column in _split(name, values, n_rows, None)]
        return columns, rejected_rows(results) if self._predictor.skips_bad_rows else np.zeros(n_rows, bool)

    def _of_other(self, outputs: dict[str, Any], n_rows: int) -> Iterator[NamedValues]:
        for i, (output, values) in enumerate(outputs.items()):
            name = _COLUMN_NAMES.get(output, output if i else "prediction")
            if name == "probability":
                yield from self._of_scores(name, values, n_rows)
            else:
                yield from _split(name, values, n_rows, self._targets)

    def _of_classifier(self, outputs: dict[str, Any], n_rows: int) -> Iterator[NamedValues]:
        labels, *scores = outputs.values()
        columns = list(_split("label", labels, n_rows, self._targets))
        by_target = self._classes if isinstance(self._classes, list) else [self._classes] * len(columns)
        for (name, values), classes in zip(columns, by_target, strict=True):
            # A file gives boolean and float labels as integers.
            is_coded = classes.dtype.kind in "bf" and values.dtype.kind == "i"
            yield name, values.astype(classes.dtype) if is_coded else values
        if scores and self._has_scores:  # zipmap="columns" has an output for each class
            yield from self._of_scores(self._score_name, np.column_stack(scores) if scores[1:] else scores[0], n_rows)

    def _of_scores(self, name: str, scores: Any, n_rows: int) -> Iterator[NamedValues]:
        if not isinstance(scores, list) and scores.ndim < 3:
            yield from _split(name, scores, n_rows, self._classes)
            return
        for i, target in enumerate(_names_or_positions(self._targets, len(scores))):
            classes = self._classes[i] if isinstance(self._classes, list) else range(scores[i].shape[1])
            # A forest pads all targets to the widest.
            yield from ((f"{name}_{target}_{label}", scores[i][:, j]) for j, label in enumerate(classes))

    def _of_contributions(self, values: Array, n_rows: int) -> Iterator[NamedValues]:
        """`values` is `[rows, names + 1]` or `[rows, outputs, names + 1]`, with the base value last."""
        by_output = values.reshape(n_rows, -1, len(self._contribution_names) + 1)
        n_outputs = by_output.shape[1]
        known = self._targets or (None if isinstance(self._classes, list) else self._classes)
        for i, output in enumerate(_names_or_positions(known, n_outputs)):
            suffix = f"_{output}" if n_outputs > 1 else ""
            for j, name in enumerate(self._contribution_names):
                yield f"contribution{suffix}_{name}", by_output[:, i, j]
            yield f"base_value{suffix}", by_output[:, i, -1]


def _split(name: str, values: Any, n_rows: int, suffixes: Sequence[Any] | None) -> Iterator[NamedValues]:
    if not isinstance(values, np.ndarray) or values.ndim == 0 or values.size % n_rows:
        raise InputError(
            f"The file's output for {name!r} is not a tensor with values for each row, so it fits no table."
        )
    matrix = values.reshape(n_rows, -1)
    if matrix.shape[1] == 1 and (suffixes is None or len(suffixes) != 1):
        yield name, matrix[:, 0]
    else:
        for suffix, column in zip(_names_or_positions(suffixes, matrix.shape[1]), matrix.T, strict=True):
            yield f"{name}_{suffix}", column


def _names_or_positions(names: Sequence[Any] | None, count: int) -> Sequence[Any]:
    return names if names is not None and len(names) == count else range(count)
