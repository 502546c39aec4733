"""Writes docs/benchmarks.md from the results and page.md, its plot, and the table between the README's markers."""

import json
import re
from pathlib import Path
from string import Template

HERE = Path(__file__).resolve().parent
RESULTS, PAGE, README = HERE / "results.json", HERE.parent / "docs" / "benchmarks.md", HERE.parent / "README.md"
START, END = "<!-- benchmarks:start -->", "<!-- benchmarks:end -->"
BATCHES = {"one": "1 row", "hundred": "100 rows", "all": "10,000 rows"}
PLOT = PAGE.with_name("benchmarks.svg")
WAYS = {"ours": "skl2onnx_ext", "onnxmltools": "onnxmltools", "lleaves": "lleaves", "daal4py": "daal4py"}


def number(value, digits=2):
    """With that many significant digits, or as many as it has before the point."""
    rounded = f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - int(rounded.partition('e')[2]))}f}"


def speedup(times, contender, over="baseline"):
    return f"{number(times[over] / times[contender])}x" if over in times and contender in times else ""


def table(first_heading, rows, cells_of):
    """`cells_of` takes a row's figures, and gives its text under each heading. An empty column is left out."""
    cells = {name: cells_of(figures) for name, figures in rows.items()}
    headings = [each for each in next(iter(cells.values())) if any(row[each] for row in cells.values())]
    lines = [[first_heading, *headings], ["---"] * (len(headings) + 1)]
    lines += [[name, *(row[each] for each in headings)] for name, row in cells.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def default_cells(row):
    return {
        **{heading: speedup(row[batch], "default") for batch, heading in BATCHES.items()},
        "10,000 rows, 2 threads": speedup(row["two_threads"], "default"),
        "baseline, µs for 1 row": number(row["one"]["baseline"]),
        "baseline, µs per row of 10,000": number(row["all"]["baseline"]),
    }


def accelerator_cells(row, instruction_sets):
    return {
        **{heading: speedup(row[batch], instruction_sets[0]) for batch, heading in BATCHES.items()},
        **{f"10,000 rows, {each}": speedup(row["all"], each) for each in instruction_sets[1:]},
    }


def job_cells(times):
    return {
        "`predict`, µs a row": number(times["predict"]),
        **{label: speedup(times, way, over="predict") for way, label in WAYS.items()},
    }


def job_batch_cells(row):
    differing = [f"{WAYS[way]} {count:,}" for way, count in row["differ"].items() if way in WAYS and count]
    return job_cells(row["all"]) | {"rows that differ": ", ".join(differing) or "none"}


def job_row_cells(row):
    one = row["one"]
    return job_cells(one) | {
        "skl2onnx_ext on a dict": speedup(one, "record", over="predict"),
        "its µs": number(one["record"]),
    }


def job_variant_cells(row):
    labels = {"ours": "pandas", "arrow": "Arrow", "polars": "polars", "plain": "pandas, `accelerate=False`"}
    return {
        **{label: speedup(row["all"], way, over="predict") for way, label in labels.items()},
        "2 threads over 1": speedup(row["all"], "two_threads", over="ours"),
        "`load`, s": number(row["load_seconds"], 1),
    }


def runs_table(runs):
    def cells(setup):
        return {
            "date": setup["date"],
            "machine": f"{setup['cores']} cores of an {setup['cpu']}, with {setup['instruction_sets'][0]}",
            "libraries": ", ".join(f"{name} {version}" for name, version in setup["versions"].items()),
        }

    return table("sections", {", ".join(f"`{each}`" for each in run["sections"]): run["setup"] for run in runs}, cells)


def instruction_sets(results, section):
    return next(run["setup"]["instruction_sets"] for run in results["runs"] if section in run["sections"])


def other_model_cells(row, widest):
    return {
        f"{label}, {BATCHES[batch]}": speedup(row[batch], contender)
        for label, contender in {"default": "default", "accelerated": widest}.items()
        for batch in ("one", "all")
    } | differing_cell(row)


def differing_cell(row):
    return {"rows that differ": " / ".join(str(row["differ"][each]) for each in ("default", "accelerated", "baseline"))}


def export_cells(row):
    return {
        "export, s": " / ".join(number(row["export_seconds"][each]) for each in ("default", "baseline")),
        "file, MB": " / ".join(number(row["bytes"][each] / 1e6) for each in ("default", "baseline")),
        **differing_cell(row),
        "memory for a million rows, MB": f"{row['megabytes']:.0f}",
    }


def start_cells(row):
    return {
        "seconds": number(row["file"]["seconds"]),
        "speed-up over the pickle": speedup({each: cost["seconds"] for each, cost in row.items()}, "file", "pickle"),
        "peak MB, file / pickle": " / ".join(f"{row[each]['megabytes']:.0f}" for each in ("file", "pickle")),
    }


def service_cells(row):
    return {
        "requests a second": number(row["requests_a_second"]),
        "99th percentile, ms": number(row["p99_milliseconds"]),
        "start-up, s": number(row["start_seconds"]),
        "MB before / after": " / ".join(f"{each:.1f}" for each in row["megabytes"].values()),
        "answers by status": ", ".join(f"{status}: {count:,}" for status, count in row["statuses"].items()),
    }


def layout_cells(row, default):
    return {
        '`session.run`, speed-up over `"columns"`': f"{number(default['run'] / row['run'])}x",
        "`predict` of a record, µs": number(row["predict"]),
        "its time over that of `session.run`": number(row["predict"] / row["run"]),
    }


def guard_cells(row):
    one, batch = row["one"], row["all"]
    return {
        "10,000 rows, µs a row without guards": number(batch["plain"]),
        "with them": f"{batch['guarded'] / batch['plain'] - 1:+.1%}",
        "one row, µs without guards": number(one["plain"]),
        "µs added": number(one["guarded"] - one["plain"]),
    }


def without_trees_cells(row):
    def time_ratio(kind, batch):
        times = row.get(kind, {}).get(batch, {})
        return f"{times['ours'] / times['plain']:.2f}" if "plain" in times else "-"

    return {
        "batch, float32": time_ratio("float32", "all"),
        "batch, float64": time_ratio("float64", "all"),
        "one row, float32": time_ratio("float32", "one"),
        "µs per row of a batch": number(row["float32"]["all"]["ours"], 3),
    }


def contribution_rows(section):
    batches = {"one": "1 row", "thousand": "1,000 rows", "all": "100,000 rows"}
    return {f"{name}, {label}": row[batch] for name, row in section.items() for batch, label in batches.items()}


def contribution_cells(times):
    ours, rivals = next(iter(times)), {"own": "its own", "shap": "shap", "woodelf": "Woodelf"}
    return {"µs a row": number(times[ours]), **{label: speedup(times, ours, way) for way, label in rivals.items()}}


def contribution_kernel_cells(row):
    ways = [way for way in row["all"] if way not in ("own", "shap", "woodelf")]
    return {
        **{way: speedup(row["all"], way, over="shap") for way in ways},
        "file, MB": number(row["bytes"] / 1e6),
        "load, s": number(row["load_seconds"], 1),
        "error": f"{max(row['errors'][way] for way in ways):.0e}",
    }


def python_cells(row):
    return {
        **{BATCHES[batch]: speedup(row[batch], "file", over="python") for batch in ("one", "all")},
        "µs for 1 row": number(row["one"]["file"]),
        "export, s": number(row["export_seconds"]),
        "rows that differ": str(row["differ"]),
    }


def function_cells(row):
    return {
        "the function, µs": number(row["one"]["python"]),
        "the predictor, µs": number(row["one"]["file"]),
        "speed-up": speedup(row["one"], "file", over="python"),
        "export, s": number(row["export_seconds"]),
        "records that differ": str(row["differ"]),
    }


def growth_cells(row):
    return {
        "number": " / ".join(f"{each['count']:,}" for each in row.values()),
        "export, s": " / ".join(number(each["seconds"]) for each in row.values()),
        "memory, MB": " / ".join(f"{each['megabytes']:.0f}" for each in row.values()),
    }


def streaming_cells(row):
    return {
        **{f"peak MB, {each['rows']:,} rows": f"{each['megabytes']:.0f}" for each in row.values()},
        "rows a second": thousands(row["large"]["rows"] / row["large"]["seconds"]),
    }


def thousands(rate):
    return f"{round(rate, -3):,.0f}"


def spark_cells(row):
    return {
        "`transform`, rows a second": thousands(row["transform"]),
        "predictor": f"{number(row['default'] / row['transform'])}x",
        "with `accelerate=False`": f"{number(row['plain'] / row['transform'])}x",
        "export, s": number(row["export_seconds"]),
    }


def mutation_cells(row):
    return {
        "splits reached": f"{row['splits_reached']} of {row['splits']}",
        "seconds": number(row["seconds"], 1),
        "mutations that a row shows": str(row["shown"]),
        "found": str(row["found"]),
        "largest change missed, in std(y)": f"{row['largest_missed']:.1e}" if row["largest_missed"] else "",
    }


def page(results):
    sections, sets = results["sections"], instruction_sets(results, "speed")
    speed, spark, widest = sections["speed"], sections["spark"], instruction_sets(results, "other_models")[0]
    layouts = {f'`"{name}"`': row for name, row in sections["layouts"].items()}
    exports = {name: row | sections["million_rows"][name] for name, row in speed.items()}
    return Template((HERE / "page.md").read_text(encoding="utf-8")).substitute(
        runs=runs_table(results["runs"]),
        job_batches=table("job", sections["jobs"], job_batch_cells),
        job_variants=table("job", sections["jobs"], job_variant_cells),
        job_rows=table("job", sections["jobs"], job_row_cells),
        widest=sets[0],
        default=table("model", speed, default_cells),
        accelerator=table("model", speed, lambda row: accelerator_cells(row, sets)),
        exports=table("model", exports, export_cells),
        other_models=table("model", sections["other_models"], lambda row: other_model_cells(row, widest)),
        start=table("model", sections["start"], start_cells),
        layouts=table("`inputs`", layouts, lambda row: layout_cells(row, sections["layouts"]["columns"])),
        service=table("service on the", sections["service"], service_cells),
        guards=table("model", sections["guards"], guard_cells),
        without_trees=table("model", sections["without_trees"], without_trees_cells),
        contributions=table("model and batch", contribution_rows(sections["contributions"]), contribution_cells),
        contribution_kernels=table("model", sections["contributions"], contribution_kernel_cells),
        feature_code=table("feature code", sections["feature_code"], python_cells),
        functions=table("function", sections["functions"], function_cells),
        libraries=table("model", sections["libraries"], python_cells),
        growth=table("what grows", sections["growth"], growth_cells),
        streaming=table("input", sections["streaming"], streaming_cells),
        spark=table("model", spark["models"], spark_cells),
        spark_rows=f"{spark['rows']:,}",
        spark_limit=thousands(spark["no_model"]),
        mutations=table("model", sections["mutations"], mutation_cells),
    )


def headline(results):
    """The README's table, with its markers."""

    def cells(row):
        return job_cells(row["all"]) | {"skl2onnx_ext, one row as a dict": speedup(row["one"], "record", "predict")}

    return f"{START}\n{table('job', results['sections']['jobs'], cells)}\n{END}"


def draw_plot(results):
    from plot import draw

    batches = {name: row["all"] for name, row in results["sections"]["jobs"].items()}
    speedups = {name: {way: own["predict"] / own[way] for way in WAYS if way in own} for name, own in batches.items()}
    draw(speedups, WAYS, PLOT)


if __name__ == "__main__":
    results = json.loads(RESULTS.read_text(encoding="utf-8"))
    try:
        text = page(results)
    except KeyError as error:
        raise SystemExit(f"The results lack {error}. Run `python benchmarks/run.py --resume`.") from None
    readme, count = re.subn(f"(?s){START}.*{END}", lambda _: headline(results), README.read_text(encoding="utf-8"))
    if not count:
        raise SystemExit(f"README.md lacks the markers {START} and {END}.")
    PAGE.write_text(text, encoding="utf-8")
    README.write_text(readme, encoding="utf-8")
    draw_plot(results)
