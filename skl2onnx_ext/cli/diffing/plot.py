"""A picture of how the predictions moved."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...utils.arrays import Array
from ...utils.atomic_write import atomic_write
from ..inspection import printable
from .moves import Comparison

_FORMATS = (".png", ".svg", ".pdf")
_MAX_RESULTS, _MAX_POINTS, _MAX_CHARACTERS = 3, 20_000, 30
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#777777"
#: Names and labels are the user's text, and no formulas.
_STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
}


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell the format of {path}. End its name with one of {', '.join(_FORMATS)}.")
    if find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib: `pip install matplotlib`.")


def draw(comparison: Comparison, summary: Mapping[str, Any], title: str, path: Path) -> None:
    """A row for each of the results that moved most, and one for the flips."""
    import matplotlib
    from matplotlib.figure import Figure

    sizes = comparison.largest_moves()
    names = sorted(comparison.numbers, key=lambda name: -sizes[name].mean())[:_MAX_RESULTS]
    has_flipped = np.zeros(len(comparison.rows), bool)
    for before, after in comparison.labels.values():
        has_flipped |= before != after
    mosaic: Any = [[f"values {i}", f"moves {i}"] for i in range(len(names))]
    heights = [3.4] * len(names)
    if has_flipped.any() or not names:
        mosaic, heights = [*mosaic, ["flips", "flips"]], [*heights, 1.8]
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(10, sum(heights) + 0.5), layout="constrained")
        figure.suptitle(f"{printable(title)}, on {len(comparison.rows):,} rows", wrap=True)
        axes = figure.subplot_mosaic(mosaic, height_ratios=heights)
        for i, name in enumerate(names):
            before, after = comparison.numbers[name]
            rows = np.isfinite(before) & np.isfinite(after)
            _draw_values(axes[f"values {i}"], name, before[rows], after[rows], has_flipped[rows])
            _draw_moves(axes[f"moves {i}"], after[rows] - before[rows], summary["moves"][name])
        if "flips" in axes:
            _draw_flips(axes["flips"], summary["flips"])
        with atomic_write(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)


def _draw_values(axes: Any, name: str, before: Array, after: Array, has_flipped: Array) -> None:
    """Of many rows it shows a sample, and those that moved most."""
    is_shown = np.arange(len(before)) % (len(before) // _MAX_POINTS + 1) == 0
    is_shown[np.argsort(np.abs(after - before))[-_MAX_POINTS // 100 :]] = True
    for rows, color, label in (
        (is_shown & ~has_flipped, _BLUE, "same label"),
        (is_shown & has_flipped, _ORANGE, "flipped"),
    ):
        axes.scatter(before[rows], after[rows], s=7, c=color, alpha=0.5, linewidths=0, label=label, rasterized=True)
    if len(before):
        axes.axline((before[0], before[0]), slope=1, color=_GREY, linewidth=0.8)
    if has_flipped.any():
        axes.legend(
            loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, markerscale=2.5, frameon=False, handletextpad=0
        )
    axes.set(title=_short(name), xlabel="old", ylabel="new")


def _draw_moves(axes: Any, moves: Array, quantiles: Mapping[str, Any]) -> None:
    limit = quantiles["max"] or 1
    axes.hist(moves, bins=51, range=(-limit, limit), color=_BLUE, log=bool(len(moves)))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter("")
    sizes = ", ".join(f"{name} {quantiles[name] or 0:.3g}" for name in ("median", "p99", "max"))
    axes.set(title=f"Size: {sizes}", xlabel="new - old", ylabel="rows (log scale)", ylim=(0.7, None))


def _draw_flips(axes: Any, flips: Mapping[str, Any]) -> None:
    bars = [
        (each["count"], f"{_short(name)}: {_short(each['old'])} \u2192 {_short(each['new'])}")
        for name, own in flips.items()
        for each in own["most_common"]
    ]
    bars = sorted(bars, reverse=True)[:8]
    drawn = axes.barh(range(len(bars)), [count for count, _ in bars], height=0.6, color=_ORANGE)
    axes.bar_label(drawn, [f" {count:,}   {label}" for count, label in bars])
    width = 2 * max((count for count, _ in bars), default=1)
    axes.set(title="Most common flips" if bars else "No flips", yticks=[], xticks=[], xlim=(0, width))
    axes.set_ylim(max(len(bars), 3) - 0.5, -0.5)
    axes.spines["bottom"].set_visible(False)


def _short(value: Any) -> str:
    text = printable(str(value))
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "\u2026"
