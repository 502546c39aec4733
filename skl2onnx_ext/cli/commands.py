"""The commands and their arguments. Each imports what it needs, so that `predict` starts without the compiler."""

import contextlib
import functools
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

import click
import rich.progress
from rich.console import Console, RenderableType
from rich.text import Text

from ..errors import ExportError, InputError, SlimInstallError, needing_full_install
from ..onnx_utils.files import read_onnx, write_onnx
from ..onnx_utils.metadata import TAKES
from ..utils.versions import VERSION, installed_versions

if TYPE_CHECKING:
    from .tables.sources import Source

EXIT_OK, EXIT_FAULT, EXIT_BAD_INPUT, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 0, 1, 2, 130, 141

_COUNT = click.IntRange(1)
_FILE = click.Path(dir_okay=False, path_type=Path)
_MODEL = _DATA = click.Path(path_type=Path)
_FORMATS = (
    "DATA is CSV, JSON Lines, JSON or Parquet, a folder of Parquet parts, or - for standard input. "
    "A name that ends in .gz, .bz2, .xz, .zst or .zip is decompressed."
)
_PICKLES = (
    "MODEL is a library's own file or folder, a joblib or pickle file, the folder of an MLflow model, or a scoring "
    "function as module:function or file.py:function. All but the first run their code: use only those you trust."
)
_decimal = click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark of a CSV, where it is ambiguous."
)
_keep = click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy this column, such as an id. May be repeated."
)
_offset = click.option(
    "--offset", multiple=True, metavar="COLUMN", help="The column of the offset. Once for each output."
)
_on_invalid = click.option(
    "--on-invalid",
    type=click.Choice(["error", "nan"]),
    help="What a row that the model rejects does: fail the run, or get no answer.  [default: error]",
)
_tolerance = click.option(
    "--tolerance", type=click.FloatRange(0), help="The error allowed, relative to the largest prediction."
)

Progress = Callable[[RenderableType], None]


@dataclass(frozen=True)
class Outcome:
    ok: bool
    fields: dict[str, Any]
    shown: RenderableType


class _CompilerChoice(click.Choice[str]):
    """The values of an option of the compiler, which is imported when they are first needed."""

    case_sensitive = True

    def __init__(self, option: str) -> None:
        self._option = option

    @functools.cached_property
    def choices(self) -> Sequence[str]:  # type: ignore[override]
        from ..frontend.options import LAYOUTS, TREES_VALUES
        from ..ir.precision import Precision

        return {"precision": [each.value for each in Precision], "trees": TREES_VALUES, "inputs": LAYOUTS}[self._option]


def exit_with_error(message: str, as_json: bool, err: bool = False) -> NoReturn:
    if as_json:
        click.echo(json.dumps({"ok": False, "error": message}), err=err)
    click.echo(f"Error: {message}", err=True)
    sys.exit(EXIT_BAD_INPUT)


def _with_reporting(command: Callable[..., Outcome]) -> Callable[..., None]:
    """Gives a command --json, its exit status, its progress, and one plain line in place of a traceback."""

    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @functools.wraps(command)
    def run(as_json: bool, **arguments: Any) -> None:
        err = not isinstance(arguments.get("output"), Path | None)  # standard output then holds the table
        try:
            # Boosters print to stdout, which must hold the result alone.
            with (
                Console(stderr=True).status("") as status,
                contextlib.redirect_stdout(sys.stderr),
                warnings.catch_warnings(),
                needing_full_install("This command"),
            ):
                warnings.simplefilter("ignore")
                outcome = command(
                    lambda doing: status.update(Text(doing) if isinstance(doing, str) else doing), **arguments
                )
        except KeyboardInterrupt:
            sys.exit(EXIT_INTERRUPTED)
        except BrokenPipeError:  # its reader has had enough, as `head` does
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(EXIT_BROKEN_PIPE)
        except Exception as error:
            message = " ".join(str(error).split())
            is_ours = isinstance(error, ExportError | SlimInstallError)
            exit_with_error(message if is_ours else f"Unexpected {type(error).__name__}: {message}", as_json, err)
        if as_json:
            click.echo(json.dumps({**outcome.fields, "ok": outcome.ok}, indent=2), err=err)
        elif isinstance(outcome.shown, str):
            click.echo(outcome.shown, err=err)
        else:
            Console(markup=False, emoji=False, highlight=False).print(outcome.shown)
        sys.exit(EXIT_OK if outcome.ok else EXIT_FAULT)

    return run


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="skl2onnx-ext")
def main() -> None:
    """Export tree models to ONNX, check that a file matches its model, predict with it, and find why it fails.

    The exit status is 0 if all is well, 1 if a fault was found, 2 if the input cannot be used, and 130 after Ctrl-C.
    """


@main.command(epilog=f"{_PICKLES}\n\n{_FORMATS}")
@click.argument("model", type=_MODEL)
@click.option("--sample", type=_DATA, metavar="DATA", help="Rows that the model takes. May also be .npy.")
@click.option("--takes", type=click.Choice(TAKES), help="What a function is called with.  [default: found by a call]")
@click.option("-o", "--output", type=_FILE, required=True, metavar="OUT", help="The ONNX file to write.")
@click.option("--precision", type=_CompilerChoice("precision"), default="auto", show_default=True)
@click.option("--trees", type=_CompilerChoice("trees"), help="How the trees are evaluated.  [default: auto]")
@click.option("--inputs", type=_CompilerChoice("inputs"), help="The layout of the file's inputs.  [default: columns]")
@click.option("--contributions", is_flag=True, help="Add an output with the SHAP values of each column.")
@click.option("--reasons", type=_COUNT, metavar="N", help="Add outputs with the N largest contributions, by name.")
@click.option("--reasons-for", metavar="CLASS", help="Keep only reasons toward this class, or 'higher' or 'lower'.")
@click.option("--explain", metavar="STEP", help="The step that those explain, if the model has no one score.")
@click.option("--offset", is_flag=True, help="Add an input for the offset with which the booster was trained.")
@click.option("--opset", type=int, help="The highest main opset.")
@click.option("--ml-opset", type=int, help="The highest ai.onnx.ml opset.")
@click.option(
    "--categories", type=_FILE, help="A JSON file that lists the categories of columns: {column: categories}."
)
@_on_invalid
@_decimal
@_tolerance
@_with_reporting
def convert(progress: Progress, model: Path, sample: Path | None, output: Path, **flags: Any) -> Outcome:
    """Export MODEL, verify the result on the sample, and only then write it.

    With --trees accelerated, MODEL may be an ONNX file of any converter. The sample is then optional.
    """
    _check_output(output, *filter(None, (model, sample)))
    if model.suffix.lower() == ".onnx":
        return _convert_onnx(progress, model, sample, output, flags)
    if sample is None:
        raise InputError("Give --sample, with some rows that the model takes.")
    from .exporting import convert_model

    name, onx, report = convert_model(model, _opened(sample), flags, progress)
    if not report.ok:
        return Outcome(False, {**report.to_dict(), "output": None}, f"{report}\nNothing was written.")
    write_onnx(onx, output)
    ending = f"Wrote {output}: {name}, {onx.ByteSize():,} bytes."
    return Outcome(True, {**report.to_dict(), "output": str(output)}, f"{report}\n{ending}")


def _convert_onnx(progress: Progress, file: Path, sample: Path | None, output: Path, flags: dict[str, Any]) -> Outcome:
    from .rewriting import accelerate_file

    if flags["trees"] != "accelerated":
        raise InputError(
            f"{file} is an ONNX file already. With --trees accelerated it is rewritten for the accelerator."
        )
    for name in (name for name, value in flags.items() if value not in (None, False, "auto")):
        if name not in ("trees", "tolerance", "decimal"):
            raise InputError(
                f"--{name.replace('_', '-')} needs the Python model. Convert that, or leave the option out."
            )
    progress(f"Rewriting {file}")
    onx, found = accelerate_file(file, _opened(sample) if sample else None, flags["decimal"], flags["tolerance"])
    if not found.ok:
        return Outcome(False, {**asdict(found), "output": None}, f"{found}\nNothing was written.")
    write_onnx(onx, output)
    return Outcome(
        True, {**asdict(found), "output": str(output)}, f"{found}\nWrote {output}: {onx.ByteSize():,} bytes."
    )


@main.command("verify", epilog=f"{_PICKLES}\n\n{_FORMATS}")
@click.argument("model", type=_MODEL)
@click.argument("file", type=_FILE)
@click.argument("data", type=_DATA)
@click.option("--expected", multiple=True, metavar="COLUMN", help="A column of predictions to match. May be repeated.")
@_decimal
@_tolerance
@_with_reporting
def verify_file(progress: Progress, model: Path, file: Path, data: Path, **flags: Any) -> Outcome:
    """Compare the ONNX FILE with MODEL, on the rows of DATA, which may also be .npy, and on synthetic ones."""
    from .exporting import verify_model

    report = verify_model(model, file, _opened(data), flags, progress)
    return Outcome(report.ok, report.to_dict(), str(report))


@main.command(epilog=_FORMATS)
@click.argument("file", type=_FILE)
@click.argument("data", type=_DATA)
@click.option(
    "-o",
    "--output",
    type=_FILE,
    default="-",
    metavar="OUT",
    callback=lambda context, option, path: sys.stdout.buffer if path == Path("-") else path,
    help="The .csv, .csv.gz or .parquet file to write.  [default: CSV on standard output]",
)
@_keep
@click.option("--unescaped", is_flag=True, help="Leave kept text as it is, even if a spreadsheet would run it.")
@_offset
@click.option("--contributions", is_flag=True, help="Add each feature's contribution, if the file has them.")
@click.option("--reasons", type=_COUNT, metavar="N", help="Add the first N reasons, if the file has them.")
@click.option("--rejects", type=_FILE, metavar="CSV", help="List the bad rows there, and score the others.")
@_on_invalid
@_decimal
@_with_reporting
def predict(progress: Progress, file: Path, data: Path, output: Path | BinaryIO, **flags: Any) -> Outcome:
    """Run the ONNX FILE on the rows of DATA, which may be larger than memory."""
    from .predicting.stream import predict_table

    rejects, written = flags["rejects"], str(output) if isinstance(output, Path) else None
    for each in (each for each in (output, rejects) if isinstance(each, Path)):
        _check_output(each, file, data)
    if rejects and (rejects.suffix.lower() != ".csv" or (written and rejects.resolve() == Path(written).resolve())):
        raise InputError("--rejects must name a .csv file of its own.")
    if rejects and flags["on_invalid"] == "error":
        raise InputError("--rejects scores the other rows, and --on-invalid error does not. Give only one.")
    progress(f"Reading {file} and {data}")
    bar = rich.progress.Progress()
    task = bar.add_task("", total=1)

    def show(n_rows: int, share: float) -> None:
        bar.update(task, description=f"{n_rows:,} rows", completed=share)
        progress(bar)

    summary = predict_table(file, _opened(data), output, **flags, on_progress=show)
    ending = f"Wrote {written or 'to standard output'}. Rows: {summary.rows:,}. Columns: {len(summary.columns):,}."
    ending += f" Rows in {rejects}: {summary.rows_without_answer:,}." if rejects else ""
    lines = [*(f"note: {note}" for note in summary.notes), ending]
    return Outcome(True, {**asdict(summary), "output": written, "rejects": rejects and str(rejects)}, "\n".join(lines))


@main.command(epilog=_FORMATS)
@click.argument("old", type=_FILE)
@click.argument("new", type=_FILE)
@click.argument("data", type=_DATA, required=False)
@_keep
@_offset
@click.option("--plot", type=_FILE, metavar="PICTURE", help="Draw the moves into this .png, .svg or .pdf file.")
@_decimal
@_with_reporting
def diff(progress: Progress, old: Path, new: Path, data: Path | None, plot: Path | None, **flags: Any) -> Outcome:
    """List what changes if the ONNX file NEW replaces OLD, and how the predictions for DATA move.

    The exit status is 1 if a caller of OLD would fail with NEW, or silently get another meaning.
    """
    from .diffing import report
    from .diffing.plot import check_plot, draw

    if data is None and (plot or any(flags.values())):
        raise InputError("--plot, --keep, --offset and --decimal are about the predictions for some rows. Give DATA.")
    if plot and data:
        check_plot(plot)
        _check_output(plot, old, new, data)
    fields, comparison = report.compare_files(old, new, _opened(data) if data else None, progress, **flags)
    fields["plot"] = None
    if plot and comparison and len(comparison.rows):
        draw(comparison, fields["data"], f"From {old} to {new}", plot)
        fields["plot"] = str(plot)
    if plot:
        fields["notes"].append(f"Wrote {plot}." if fields["plot"] else "No row was compared, so nothing was drawn.")
    return Outcome(not report.breaks(fields), fields, report.render(fields))


@main.command()
@click.argument("file", type=_FILE)
@click.option("--fix", type=_FILE, metavar="OUT", help="Write a repaired copy, if the repair succeeds.")
@click.option("--runtime", metavar="VERSION", help="The onnxruntime that will serve it, such as 1.18.")
@_with_reporting
def doctor(progress: Progress, file: Path, fix: Path | None, runtime: str | None) -> Outcome:
    """Find why the ONNX FILE does not load, or may mislead."""
    from ..doctor import diagnose, repair
    from ..registry.table import toolkits

    if fix is not None:
        _check_output(fix, file)
    progress(f"Examining {file}")
    onx = read_onnx(file)
    versions = installed_versions(name for toolkit in toolkits() for name in toolkit.distributions)
    diagnosis = diagnose(onx, runtime)
    fields, blocks, ok = {**diagnosis.to_dict(), "versions": versions}, [str(diagnosis)], diagnosis.ok
    if fix is not None:
        progress("Repairing")
        repaired = repair(onx, runtime)
        if ok := repaired.ok:
            write_onnx(repaired.model, fix)
        written = str(fix) if ok else None
        fields["repair"] = {**repaired.diagnosis.to_dict(), "changes": list(repaired.changes), "output": written}
        lines = [*(f"changed: {change}" for change in repaired.changes), f"Wrote {fix}, which loads."]
        blocks.append("\n".join(lines) if ok else "It cannot be repaired here. Nothing was written.")
    blocks.append("Versions: " + ", ".join(f"{name} {version}" for name, version in versions.items()))
    return Outcome(ok, fields, "\n\n".join(blocks))


@main.command()
@click.argument("file", type=_FILE)
@click.option("--schema", is_flag=True, help="Print only the JSON Schemas of a request and of a response.")
@_with_reporting
def inspect(progress: Progress, file: Path, schema: bool) -> Outcome:
    """Show the inputs and outputs of the ONNX FILE with their C++ and JavaScript types, its classes and its plans."""
    from ..serving import load
    from . import inspection

    if schema:
        schemas = load(file, accelerate=False).json_schema
        return Outcome(True, schemas, json.dumps(schemas, indent=2))
    fields = inspection.summary_of(read_onnx(file))
    return Outcome(True, fields, inspection.render(fields))


def _opened(data: Path) -> "Source":
    """Until the command ends."""
    from .tables.sources import open_source

    return click.get_current_context().with_resource(open_source(data))


def _check_output(output: Path, model: Path, *others: Path) -> None:
    if not output.parent.is_dir():
        raise InputError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    if output.exists() and any(each.exists() and output.samefile(each) for each in (model, *others)):
        raise InputError(f"{output} is also an input. Give the output a different name.")
    for folder in (each for each in others if each.is_dir() and each.resolve() in output.resolve().parents):
        raise InputError(f"{output} lies in {folder}, and would be read as a part of it. Write it elsewhere.")
