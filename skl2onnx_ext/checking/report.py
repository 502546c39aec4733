"""The result of `verify`, as text, HTML and JSON."""

import html
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

_MAX_INPUTS_SHOWN, _MAX_VALUES_SHOWN = 16, 10
MAX_EXAMPLES = 3
NOT_INSTALLED = "not installed"


@dataclass(frozen=True)
class WrongRow:
    #: Its position in the data, or None for a synthetic row.
    row: int | None
    inputs: Mapping[str, Any]
    python: Mapping[str, Any]
    onnx: Mapping[str, Any]
    cause: str | None
    #: The first step whose result differs, if that is known.
    step: str | None = None

    def lines(self) -> dict[str, str]:
        shown = [f"{name!r}: {value!r}" for name, value in list(self.inputs.items())[:_MAX_INPUTS_SHOWN]]
        return {
            "inputs": ", ".join([*shown, *(["..."] if len(self.inputs) > len(shown) else [])]),
            "Python": _in_words(self.python, self.onnx),
            "ONNX": _in_words(self.onnx, self.python),
            "likely cause": self.cause or "unknown",
        }

    @property
    def title(self) -> str:
        return "A synthetic row" if self.row is None else f"Row {self.row}"


@dataclass(frozen=True, repr=False)
class Report:
    rows_given: int
    #: The number of synthetic rows.
    rows_made_up: int = 0
    #: Positions whose scores or labels differ. Those from `rows_given` on are synthetic rows.
    rows_differing: Sequence[int] = ()
    labels_differing: Sequence[int] = ()
    largest_error: float = 0.0
    tolerance: float = 0.0
    examples: Sequence[WrongRow] = ()
    #: A fault that lies in no single row, such as why the file could not be compared at all.
    problem: str | None = None
    notes: Sequence[str] = ()
    #: The splits of all trees, and how many of them a synthetic row is known to reach.
    splits: int = 0
    splits_reached: int = 0
    #: The instruction set with which the file also ran, or "not installed" for a file that calls the accelerator.
    accelerator: str | None = None
    #: The synthetic rows reached too few of the splits for `ok` to say much about the others.
    low_coverage: bool = False

    @property
    def ok(self) -> bool:
        return self.problem is None and not self.rows_differing

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, "ok": self.ok, **_as_json(asdict(self))}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def _summary(self) -> list[str]:
        if self.problem and not self.tolerance:
            return [f"FAILED: {self.problem}", *self.notes]
        given = sum(row < self.rows_given for row in self.rows_differing)
        return [
            self._verdict(),
            f"Rows that differ: {given} of {self.rows_given} given, "
            f"{len(self.rows_differing) - given} of {self.rows_made_up} synthetic.",
            *([f"Splits reached: {self.splits_reached} of {self.splits}."] if self.splits else []),
            f"Labels that differ: {len(self.labels_differing)}. Largest error: {self.largest_error:.3g}.",
            *self._accelerator_lines(),
            *self.notes,
        ]

    def _verdict(self) -> str:
        if self.ok and self.low_coverage:
            reached = f"only {self.splits_reached} of {self.splits}" if self.splits else "none of the"
            return (
                "OK, with LOW COVERAGE: the file matches the model on the rows tried, but synthetic rows reached "
                f"{reached} splits. To try more, give more rows, such as the training data."
            )
        if self.ok:
            return "OK: the file matches the model."
        return f"FAILED: {self.problem or 'the file does not match the model.'}"

    def _accelerator_lines(self) -> list[str]:
        if self.accelerator == NOT_INSTALLED:
            return ["The file ran without the accelerator only, because that is not installed."]
        return [f"The file ran without the accelerator and with it ({self.accelerator})."] if self.accelerator else []

    def __str__(self) -> str:
        blocks = [[row.title, *(f"  {name:13} {text}" for name, text in row.lines().items())] for row in self.examples]
        return "\n\n".join("\n".join(lines) for lines in (self._summary(), *blocks))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f'<{tag} style="text-align:left">{html.escape(c)}</{tag}>' for c in cells) + "</tr>"

        verdict, *rest = map(html.escape, self._summary())
        text = f"<p><strong>{verdict}</strong><br>{'<br>'.join(rest)}</p>"
        if not self.examples:
            return text
        body = "".join(row([each.title, *each.lines().values()], "td") for each in self.examples)
        return f"{text}<table>{row(['', *self.examples[0].lines()], 'th')}{body}</table>"


def _in_words(result: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """Where only one side rejects a row, each has an "error", which is None for the other."""
    if "error" in result:
        return "an answer" if result["error"] is None else f"the error {result['error']!r}"
    return ", ".join(f"{name} {_shortened(value, other.get(name))}" for name, value in result.items())


def _shortened(value: Any, other: Any) -> str:
    """Of a long list, the entries that differ most from the `other`, by their position."""
    if not isinstance(value, list) or not isinstance(other, list) or len(value) <= _MAX_VALUES_SHOWN:
        return repr(value)

    def distance(i: int) -> float:
        a, b = value[i], other[i]
        return 0 if repr(a) == repr(b) else abs(a - b) if isinstance(a, float) and math.isfinite(a - b) else math.inf

    shown = sorted(sorted(range(len(value)), key=distance, reverse=True)[:_MAX_VALUES_SHOWN])
    return f"{{{', '.join(f'{i}: {value[i]!r}' for i in shown)}, ...}}"


def _as_json(value: Any) -> Any:
    """JSON has no NaN and no infinity, so those are written as text."""
    if isinstance(value, Mapping):
        return {name: _as_json(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, int | str) else str(value)
