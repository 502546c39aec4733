"""The tables and the plot of run.py. `results[model][threads, rows][contender]` is a time per row."""

import numpy as np
from matplotlib.figure import Figure
from timing import INSTRUCTION_SETS

BATCHES, THREADS = (1, 100, 10_000), (1, 2)
LARGE = BATCHES[-1]
RIVALS = ("predict", "lleaves", "daal4py")


def speedup(times, contender, over="baseline"):
    return times[over] / times[contender]


def print_table(headings, lines):
    rows = (headings, ["---"] * len(headings), *lines)
    print("\n".join("| " + " | ".join(cells) + " |" for cells in rows), end="\n\n")


def print_results(title, results, columns):
    """`columns` has a function of a model's results for each heading."""
    print(title, end="\n\n")
    print_table(
        ["model", *columns], [[name, *(cell(own) for cell in columns.values())] for name, own in results.items()]
    )


def ratio(key, contender, over="baseline", digits=1):
    return lambda own: f"{speedup(own[key], contender, over):.{digits}f}" if {contender, over} <= set(own[key]) else ""


def by_batch(cell_of):
    return lambda own: " / ".join(filter(None, (cell_of(rows)(own) for rows in BATCHES)))


def heading(threads, rows):
    return f"{rows:,} row{'s' * (rows > 1)}{', 2 threads' * (threads > 1)}"


def print_tables(results):
    def microseconds(contender):
        return by_batch(lambda rows: lambda own: f"{own[1, rows][contender]:.3g}" if contender in own[1, rows] else "")

    def listed(key, show):
        return lambda own: " / ".join(
            show(own[key][each]) for each in ("accelerated", "default", "baseline") if each in own[key]
        )

    accelerator = {
        **{f"10,000 rows, {each}": ratio((1, LARGE), each) for each in INSTRUCTION_SETS},
        **{heading(1, rows): ratio((1, rows), "accelerated") for rows in (100, 1)},
        "2 threads over 1": lambda own: f"{own['second thread']:.2f}",
    }
    print_results("The accelerator's speed-up over the baseline:", results, accelerator)
    rivals = {each: by_batch(lambda rows, each=each: ratio((1, rows), "accelerated", each)) for each in RIVALS}
    rivals['without the library, over `trees="operator"`'] = by_batch(
        lambda rows: ratio((1, rows), "without the library", "operator")
    )
    print_results("Its speed-up over the others, for 1 / 100 / 10,000 rows:", results, rivals)
    default = {
        **{heading(*run): ratio(run, "default", digits=2) for run in ((t, rows) for t in THREADS for rows in BATCHES)},
        "file size": ratio("bytes", "default", digits=2),
        "conversion": ratio("seconds", "default", digits=2),
    }
    print_results("The baseline's time or size divided by that of the default export:", results, default)
    times = {each: microseconds(each) for each in ("accelerated", "default", "baseline")}
    print_results("Microseconds per row on one thread, for 1 / 100 / 10,000 rows:", results, times)
    files = {
        "file, MB": listed("bytes", lambda size: f"{size / 1e6:.2f}"),
        "conversion, s (default / baseline)": listed("seconds", "{:.2f}".format),
        "rows of 10,000 that differ from Python": listed("differ", str),
    }
    print_results("Accelerated / default / baseline:", results, files)


def plot(results, path):
    contenders = {
        "accelerated": ("with the accelerator", "o", "tab:red"),
        "default": ("default export", "o", "tab:blue"),
        "predict": ("the library's predict", "x", "black"),
        "lleaves": ("lleaves", "^", "tab:green"),
        "daal4py": ("daal4py", "s", "tab:gray"),
    }
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    panels = figure.subplots(1, len(BATCHES), sharey=True)
    for axes, rows in zip(panels, BATCHES, strict=True):
        for contender, (label, marker, color) in contenders.items():
            times = [own[1, rows] for own in results.values()]
            speedups = [speedup(each, contender) if contender in each else np.nan for each in times]
            axes.scatter(speedups, list(results), label=label, marker=marker, color=color, zorder=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", title=f"{heading(1, rows)} per call")
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.grid(alpha=0.3)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(contenders))
    figure.supxlabel("Speed-up over onnxmltools 1.16 (CatBoost: its own export), one thread")
    figure.savefig(path, dpi=100)
