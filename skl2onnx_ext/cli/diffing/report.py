"""Compares two files, and words the result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ...errors import InputError
from ..inspection import printable
from ..tables.sources import Source
from .changes import Change, changes_between
from .moves import QUANTILES, Comparison, score_all
from .rejections import new_rejections
from .version import Version

_MAX_CHANGES, _MAX_RESULTS = 40, 12
_UNANSWERED = {"both": "neither file answers", "old": "only the new file answers", "new": "only the old file answers"}


def compare_files(
    old_file: Path, new_file: Path, data: Source | None, progress: Callable[[str], None], **reading: Any
) -> tuple[dict[str, Any], Comparison | None]:
    """The fields of the report. `reading` are the arguments of `score_all`."""
    progress(f"Reading {old_file} and {new_file}")
    old, new = Version.read(old_file), Version.read(new_file)
    changes = [*changes_between(old, new), *new_rejections(old, new)]
    notes, comparison, summary = list[str](), None, None
    if data is not None:
        scored = []
        for version in (old, new):
            progress(f"Scoring {data} with {version.path}")
            try:
                scored.append(score_all(version, data, **reading))
            except InputError as error:
                # The data of one file need not fit the other, whose changes are then the news.
                if notes or not any(each.breaks and each.kind in ("input", "column") for each in changes):
                    raise
                notes.append(
                    f"The predictions were not compared, because {version.path} cannot score the data: {error}"
                )
        if not notes:
            summary = (comparison := Comparison.of(*scored)).summary()
            if count := summary["unanswered_by_new"]["count"]:
                message = f"The new file rejects {count:,} of the rows that the old one answers."
                changes.append(Change("rejections", None, message, True))
    changes.sort(key=lambda change: not change.breaks)
    return {"changes": list(map(asdict, changes)), "data": summary, "notes": notes}, comparison


def breaks(fields: Mapping[str, Any]) -> int:
    return sum(change["breaks"] for change in fields["changes"])


def render(fields: Mapping[str, Any]) -> Group:
    changes = fields["changes"]
    lines = [f"{'breaks' if each['breaks'] else 'note'}: {each['message']}" for each in changes[:_MAX_CHANGES]]
    lines += [f"And {len(changes) - _MAX_CHANGES:,} more, which --json lists."] * (len(changes) > _MAX_CHANGES)
    lines += [f"note: {each}" for each in fields["notes"]]
    verdict = "OK: callers of the old file can use the new one." if changes else "OK: the interface is the same."
    if count := breaks(fields):
        verdict = f"BREAKS: callers of the old file would fail or be misled. Breaking changes: {count:,}."
    blocks = [
        *map(Text, lines),
        *(_of_data(fields["data"]) if fields["data"] else ()),
        Text("\n" * bool(fields["data"]) + verdict),
    ]
    return Group(*blocks)


def _of_data(data: Mapping[str, Any]) -> Iterator[RenderableType]:
    yield Text(f"Rows compared: {data['rows_compared']:,} of {data['rows']:,}.")
    for name, words in _UNANSWERED.items():
        if first := (found := data[f"unanswered_by_{name}"])["first"]:
            yield Text(
                f"Rows that {words}: {found['count']:,}. The first is {first['place']}: {printable(first['cause'])}"
            )
    if not data["rows_compared"]:
        return
    for name, flips in data["flips"].items():
        pairs = ", ".join(f"{each['old']!r} to {each['new']!r}: {each['count']:,}" for each in flips["most_common"])
        share = flips["count"] / data["rows_compared"]
        yield Text(f"Flips of {name!r}: {flips['count']:,} ({share:.2%}). {pairs}".strip())
    moves = sorted(data["moves"].items(), key=lambda each: -(each[1]["max"] or 0))
    for name, each in moves:
        if each["missing_in_one"]:
            yield Text(f"Rows in which only one file has a number for {name!r}: {each['missing_in_one']:,}.")
    if moves:
        title = "Moves" + f" of the {_MAX_RESULTS} results that moved most" * (len(moves) > _MAX_RESULTS)
        rows = [[name, *(each[key] for key in ("mean", *QUANTILES))] for name, each in moves[:_MAX_RESULTS]]
        yield _table(f"{title}: the mean of new - old, and quantiles of its size", ["result", "mean", *QUANTILES], rows)
    if most := data["moved_most"]:
        headings = ["place", *most[0]["kept"], "result", "old", "new", *["flip"] * bool(data["flips"])]
        yield _table("Rows that moved most", headings, [_cells_of(each)[: len(headings)] for each in most])


def _cells_of(row: Mapping[str, Any]) -> list[Any]:
    flips = ", ".join(f"{old!r} to {new!r}" for old, new in row["flips"].values())
    return [row["place"], *row["kept"].values(), row["result"], row["old"], row["new"], flips]


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> Group:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        texts = ("" if each is None else f"{each:.5g}" if isinstance(each, float) else str(each) for each in row)
        table.add_row(*(Text(printable(each)) for each in texts))
    return Group(Text(f"\n{title}"), table)
