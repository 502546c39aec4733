"""Draws the speed-ups of the whole jobs."""

import matplotlib
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#999999", "#e69f00", "#009e73")


def draw(speedups, labels, path):
    """`speedups` has, for each job, the figure of each way that can run it. `labels` names the ways."""
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes, top, ticks = figure.subplots(), 0, []
    colours, legend = dict(zip(labels, COLOURS, strict=True)), {}
    for figures in speedups.values():
        for i, (way, speedup) in enumerate(figures.items()):
            legend[way] = bars = axes.barh(top + i, speedup - 1, left=1, height=0.9, color=colours[way])
            text = f"{speedup:.0f}x" if speedup >= 10 else f"{speedup:.2g}x"
            axes.bar_label(bars, [text], padding=3, fontsize=8)
        ticks.append(top + (len(figures) - 1) / 2)
        top += len(figures) + 1
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.margins(x=0.12, y=0.01)
    axes.use_sticky_edges = False
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(ticks, list(speedups))
    axes.invert_yaxis()
    axes.set_xlabel("speed-up over the model's own predict, from a pandas frame, on one thread")
    axes.spines[["top", "right"]].set_visible(False)
    names = [labels[way] for way in legend]
    figure.legend(legend.values(), names, loc="outside upper center", ncols=len(legend), frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
