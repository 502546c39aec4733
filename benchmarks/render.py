"""Writes docs/benchmarks.md from the results and page.md, and the table between the README's markers."""

import json
import re
from pathlib import Path
from string import Template

HERE = Path(__file__).resolve().parent
RESULTS, PAGE, README = HERE / "results.json", HERE.parent / "docs" / "benchmarks.md", HERE.parent / "README.md"
START, END = "<!-- benchmarks:start -->", "<!-- benchmarks:end -->"
BATCHES = {"one": "1 row", "hundred": "100 rows", "all": "10,000 rows"}


def number(value, digits=2):
    """With that many significant digits, or as many as it has before the point."""
    rounded = f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - int(rounded.partition('e')[2]))}f}"


def speedup(times, contender, over="baseline"):
    return f"{number(times[over] / times[contender])}x" if over in times else ""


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
        "2 threads over 1": f"{number(row['second_thread'])}x",
    }


def rival_cells(row, widest):
    return {
        f"{rival}, {BATCHES[batch]}": speedup(row[batch], widest, over=rival)
        for rival in ("predict", "daal4py", "lleaves")
        for batch in ("one", "all")
    }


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


def start_speedup(row):
    return speedup({each: cost["seconds"] for each, cost in row.items()}, "file", over="pickle")


def start_cells(row):
    return {
        "seconds": number(row["file"]["seconds"]),
        "speed-up over the pickle": start_speedup(row),
        "peak MB, file / pickle": " / ".join(f"{row[each]['megabytes']:.0f}" for each in ("file", "pickle")),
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


def contribution_cells(row):
    return {
        "1 row": speedup(row["one"], "file", over="own"),
        "500 rows": speedup(row["batch"], "file", over="own"),
        "µs per row of 500": number(row["batch"]["file"]),
        "file, MB": number(row["bytes"] / 1e6),
        "load, s": number(row["load_seconds"], 1),
        "error": f"{row['error']:.0e}",
    }


def python_cells(row):
    return {
        **{BATCHES[batch]: speedup(row[batch], "file", over="python") for batch in ("one", "all")},
        "µs for 1 row": number(row["one"]["file"]),
        "export, s": number(row["export_seconds"]),
        "rows that differ": str(row["differ"]),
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
        **{f"{each} file": f"{number(row[each] / row['transform'])}x" for each in ("default", "accelerated")},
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
    machine, sections = results["machine"], results["sections"]
    sets, speed, spark = machine["instruction_sets"], sections["speed"], sections["spark"]
    layouts = {f'`"{name}"`': row for name, row in sections["layouts"].items()}
    exports = {name: row | sections["million_rows"][name] for name, row in speed.items()}
    return Template((HERE / "page.md").read_text(encoding="utf-8")).substitute(
        date=results["date"],
        cpu=machine["cpu"],
        cores=machine["cores"],
        versions=", ".join(f"{name} {version}" for name, version in machine["versions"].items()),
        widest=sets[0],
        default=table("model", speed, default_cells),
        accelerator=table("model", speed, lambda row: accelerator_cells(row, sets)),
        rivals=table("model", speed, lambda row: rival_cells(row, sets[0])),
        exports=table("model", exports, export_cells),
        other_models=table("model", sections["other_models"], lambda row: other_model_cells(row, sets[0])),
        start=table("model", sections["start"], start_cells),
        layouts=table("`inputs`", layouts, lambda row: layout_cells(row, sections["layouts"]["columns"])),
        guards=table("model", sections["guards"], guard_cells),
        without_trees=table("model", sections["without_trees"], without_trees_cells),
        contributions=table("model", sections["contributions"], contribution_cells),
        feature_code=table("feature code", sections["feature_code"], python_cells),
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
    sections, widest = results["sections"], results["machine"]["instruction_sets"][0]
    rows = {name: row | {"start": sections["start"][name]} for name, row in sections["speed"].items()}

    def cells(row):
        return {
            "10,000 rows, with the accelerator": speedup(row["all"], widest),
            "one row, with it": speedup(row["one"], widest),
            "10,000 rows, default export": speedup(row["all"], "default"),
            "one row, default": speedup(row["one"], "default"),
            "first answer of a new process, over the pickle": start_speedup(row["start"]),
        }

    return f"{START}\n{table('model', rows, cells)}\n{END}"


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
