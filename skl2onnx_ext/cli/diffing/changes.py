"""The changes of a file's interface.

A change breaks if any caller of the old file would fail, or silently get another meaning. That includes one who feeds
a session by hand, with the old types, positions and codes.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...onnx_utils import metadata
from ...onnx_utils.contract import ColumnContract, MissingTexts
from ...onnx_utils.protos import opsets_of
from ...onnx_utils.rejections import all_labels
from ...serving.signature import InputSpec
from ...utils.arrays import OBJECT
from ..inspection import shape_text, values_of
from .version import Version

_MAX_LISTED = 8
_CONTRACT_FIELDS = (
    "kind",
    "date_format",
    "zone",
    "reads_clock",
    "reads_instant",
    "assumes_utc",
    "absent_entry",
    "stored_zero",
)


@dataclass(frozen=True)
class Change:
    #: One of input, column, categories, codes, rejections, classes, output, function and runtime.
    kind: str
    #: That of the input, column or output, if it is about one.
    name: str | int | None
    message: str
    breaks: bool


def changes_between(old: Version, new: Version) -> Iterator[Change]:
    (old_inputs, old_outputs), (new_inputs, new_outputs) = values_of(old.model), values_of(new.model)
    yield from _of_tensors("input", old_inputs, new_inputs)
    # A column that has an input of the same name is reported once.
    said = {each["name"] for each in old_inputs} ^ {each["name"] for each in new_inputs}
    yield from (each for each in _of_names("column", old.columns, new.columns) if each.name not in said)
    has_contracts = all("contract" in each.predictor.metadata for each in (old, new))
    for key in (key for key in old.columns if key in new.columns):
        before, after = old.columns[key], new.columns[key]
        if old.predictor.signature.matrix or new.predictor.signature.matrix:
            yield from _of_matrix_column(key, before, after)
        yield from _of_categories(key, before.contract[0].categories, after.contract[0].categories)
        if has_contracts:
            yield from _of_contract(key, before.contract[0], after.contract[0])
    yield from _of_function(old.predictor.signature.function, new.predictor.signature.function)
    yield from _of_tensors("output", old_outputs, new_outputs)
    yield from _of_results(old, new)
    for domain, version in opsets_of(new.model).items():
        if version > (before_version := opsets_of(old.model).get(domain, version)):
            message = f"The opset of {domain or 'ai.onnx'!r} rose from {before_version} to {version}."
            yield Change("runtime", None, message, False)


def listed(values: Collection[Any]) -> str:
    rest = f" and {len(values) - _MAX_LISTED:,} more" if len(values) > _MAX_LISTED else ""
    return ", ".join(f"{each!r:.60}" for each in list(values)[:_MAX_LISTED]) + rest


def _of_names(kind: str, old: Collection[Any], new: Collection[Any]) -> Iterator[Change]:
    """Outputs, and the columns of an array, are taken by position. Only a further output at the end harms no one."""
    yield from (Change(kind, name, f"The {kind} {name!r} is gone.", True) for name in old if name not in new)
    yield from (Change(kind, name, f"The {kind} {name!r} is new.", kind != "output") for name in new if name not in old)
    kept, order = [name for name in old if name in new], [name for name in new if kind == "output" or name in old]
    if kind != "input" and kept != order[: len(kept)]:
        yield Change(kind, None, f"The {kind}s have another order: {listed(old)} became {listed(new)}.", True)


def _of_tensors(kind: str, old: Sequence[Mapping[str, Any]], new: Sequence[Mapping[str, Any]]) -> Iterator[Change]:
    before, after = ({each["name"]: f"{each['type']} {shape_text(each)}".strip() for each in own} for own in (old, new))
    yield from _of_names(kind, before, after)
    for name in (name for name in before if before[name] != after.get(name, before[name])):
        yield Change(kind, name, f"The {kind} {name!r} changed from {before[name]} to {after[name]}.", True)


def _of_matrix_column(key: Any, old: InputSpec, new: InputSpec) -> Iterator[Change]:
    """The matrix holds every type alike, so one that takes all the old values breaks nothing."""
    if old.dtype != new.dtype:
        names = [metadata.TEXT if each.dtype == OBJECT else each.dtype.name for each in (old, new)]
        breaks = OBJECT in (old.dtype, new.dtype) or (new.dtype.kind != "f" and not old.dtype <= new.dtype)
        yield Change("column", key, f"The column {key!r} changed from {names[0]} to {names[1]}.", breaks)
    pairs = enumerate(zip(old.categories or (), new.categories or (), strict=False))
    moved = [(code, before, after) for code, (before, after) in pairs if before != after]
    if moved:
        code, before, after = moved[0]
        message = f"{len(moved):,} codes of {key!r} have another meaning: {code} was {before!r} and is {after!r}."
        yield Change("codes", key, message, True)
    elif old.categories and new.categories and len(old.categories) != len(new.categories):
        message = f"The codes of {key!r} keep their meanings, and end at {len(new.categories) - 1}."
        yield Change("codes", key, message, False)


def _of_categories(key: Any, old: Collection[str], new: Collection[str]) -> Iterator[Change]:
    """Whether a lost category is rejected is found by a run."""
    for verb, texts in (("gained", set(new) - set(old)), ("lost", set(old) - set(new))):
        if texts:
            yield Change("categories", key, f"The column {key!r} {verb} the categories {listed(sorted(texts))}.", False)


def _of_contract(key: Any, old: ColumnContract, new: ColumnContract) -> Iterator[Change]:
    if old.used != new.used:
        message = "is now used, so it can no longer be left out" if new.used else "is no longer used"
        yield Change("column", key, f"The column {key!r} {message}.", new.used)
    if not (old.used and new.used):
        return
    for name in _CONTRACT_FIELDS:
        before, after = (getattr(value := getattr(each, name), "value", value) for each in (old, new))
        if before != after:
            yield Change("column", key, f"The {name} of column {key!r} changed from {before!r} to {after!r}.", True)
    for name, before, after, usual in zip(MissingTexts._fields, old.missing, new.missing, MissingTexts(), strict=True):
        if before != after:  # a file reads the usual text as missing, whichever others it knows
            message = f"The text for {name!r} in column {key!r} changed from {before!a} to {after!a}."
            yield Change("column", key, message, after is None or before not in (None, usual))


def _of_function(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> Iterator[Change]:
    if old and new and old["takes"] != new["takes"]:
        yield Change("function", None, f"The function took a {old['takes']!r}, and takes a {new['takes']!r}.", True)
    for name, loses, message in (
        ("absent_keys", False, "A record may no longer have the keys"),
        ("none_for_nan", True, "None is no longer taken in"),
        ("none_only", False, "NaN is no longer taken in"),
    ):
        before, after = ((each or {}).get(name, []) for each in (old, new))
        if new and (keys := [key for key in (before if loses else after) if key not in (after if loses else before)]):
            yield Change("function", None, f"{message} {listed(keys)}.", True)


def _of_results(old: Version, new: Version) -> Iterator[Change]:
    before, after = old.predictor, new.predictor
    for name, role in before.output_roles.items():
        if (now := after.output_roles.get(name, role)) != role:
            yield Change("output", name, f"The output {name!r} held {role!r}, and holds {now!r}.", True)
    classes = [all_labels(each.metadata.get("classes") or _as_list(each.classes_)) for each in (before, after)]
    if list(map(repr, classes[0])) != list(map(repr, classes[1])):  # 1 equals True
        yield Change("classes", None, f"The classes {_difference(*classes)}.", True)
    for name in ("targets", "contributions"):
        names = [each.metadata.get(name, []) for each in (before, after)]
        if names[0] and names[0] != names[1]:
            yield Change("output", None, f"The names of the {name} {_difference(*names)}.", True)
    meanings = [_meaning_of_explanations(each) for each in (old, new)]
    if all(meanings) and meanings[0] != meanings[1]:
        yield Change("output", None, f"The explanations were of {meanings[0]}, and are of {meanings[1]}.", True)
    facts = [
        {
            "Scores that are probabilities": each.predictor.has_probabilities,
            "Raw scores": each.predictor.has_raw_scores,
            "on_invalid='nan'": metadata.options_in(each.model).get("on_invalid") == "nan",
        }
        for each in (old, new)
    ]
    for name in (name for name in facts[0] if facts[0][name] != facts[1][name]):
        yield Change("output", None, f"{name}: only the {'old' if facts[0][name] else 'new'} file has that.", True)


def _meaning_of_explanations(version: Version) -> str:
    scores = [
        each["scale"] + f" for {each['favours']!r}" * (each["favours"] is not None)
        for each in version.predictor.metadata.get("explained_scores", ())
    ]
    toward = metadata.options_in(version.model).get("reasons_for")
    return ", ".join(dict.fromkeys(scores)) + f", with reasons for {str(toward)!r}" * (toward is not None)


def _as_list(classes: Any) -> list[Any] | None:
    """Those of a file from another converter."""
    return None if classes is None else list(classes.tolist())


def _difference(old: Sequence[Any], new: Sequence[Any]) -> str:
    gained, lost = [each for each in new if each not in old], [each for each in old if each not in new]
    parts = [f"{verb} {listed(each)}" for verb, each in (("gained", gained), ("lost", lost)) if each]
    return " and ".join(parts) or f"changed from {listed(old)} to {listed(new)}"
