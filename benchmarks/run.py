"""Runs the sections of the benchmarks, and saves the results after each. `render.py` makes the page from them."""

import argparse
import datetime
import importlib
import json
import os
import platform
import re
import time
import warnings
from importlib import metadata
from pathlib import Path

from render import RESULTS
from sizes import TINY_VARIABLE

#: The function that measures each section. Spark comes last, because its JVM stays.
SECTIONS = {
    "jobs": "whole_jobs.measure",
    "speed": "trees.main_models",
    "other_models": "trees.other_models",
    "start": "start.measure",
    "layouts": "serving.layouts",
    "service": "service.measure",
    "guards": "guards.measure",
    "without_trees": "without_trees.measure",
    "contributions": "explaining.measure",
    "feature_code": "own_code.measure",
    "functions": "functions.measure",
    "libraries": "libraries.measure",
    "growth": "scale.growth",
    "million_rows": "scale.million_rows",
    "streaming": "streaming.measure",
    "mutations": "mutations.measure",
    "spark": "spark.measure",
}
PACKAGES = (
    *("onnxruntime", "skl2onnx", "onnxmltools", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu"),
    *("catboost", "numpy", "pandas", "pyarrow", "polars", "pyspark", "feature-engine", "skrub", "interpret-core"),
    *("scikit-learn-intelex", "lleaves", "fastapi", "uvicorn"),
    *("shap", "woodelf-explainer"),
)


def machine():
    import skl2onnx_ext_accelerator

    import skl2onnx_ext

    installed = {each.name.lower().replace("_", "-"): each.version for each in metadata.distributions()}
    cpu = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    family = f" (family {cpu['cpu family']}, model {cpu['model']})" if "cpu family" in cpu else ""
    own = {"skl2onnx-ext": skl2onnx_ext.__version__, "Python": platform.python_version()}
    return {
        "date": datetime.date.today().isoformat(),
        "cpu": cpu.get("model name", platform.machine()) + family,
        "cores": os.cpu_count(),
        "instruction_sets": list(skl2onnx_ext_accelerator.instruction_sets()),
        "versions": own | {name: installed[name] for name in PACKAGES if name in installed},
    }


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"measure these again, and keep the others: {', '.join(SECTIONS)}")
    parser.add_argument("--resume", action="store_true", help="measure only the sections that the results lack")
    parser.add_argument("--tiny", action="store_true", help="use tiny sizes, to try the scripts")
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="JSON")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}. Choose from {', '.join(SECTIONS)}.")
    if arguments.tiny and arguments.results.resolve() == RESULTS:
        parser.error("--tiny would overwrite the real results. Name another file with --results.")
    return arguments


def with_section(runs, setup, name):
    """Each run lists the sections whose figures come from it."""
    if not any(run["setup"] == setup for run in runs):
        runs = [{"setup": setup, "sections": []}, *runs]
    for run in runs:
        run["sections"] = [each for each in run["sections"] if each != name] + [name] * (run["setup"] == setup)
    return [run for run in runs if run["sections"]]


def main():
    arguments = parse_arguments()
    warnings.simplefilter("ignore")
    os.environ[TINY_VARIABLE] = "1" if arguments.tiny else ""
    path, setup = arguments.results, machine()  # imports the plugin, which scikit-learn 1.10 needs ahead of skl2onnx
    results = {"is_tiny": arguments.tiny, "runs": [], "sections": {}}
    if (arguments.sections or arguments.resume) and path.exists():
        results = json.loads(path.read_text(encoding="utf-8"))
        if results["is_tiny"] != arguments.tiny:
            raise SystemExit(f"{path} is from other sizes. Run all sections, or name another file with --results.")
    for name in arguments.sections or [each for each in SECTIONS if each not in results["sections"]]:
        os.environ.pop("SKL2ONNX_EXT_INSTRUCTION_SET", None)  # an earlier section may have set it
        module, function = SECTIONS[name].split(".")
        start = time.perf_counter()
        figures = getattr(importlib.import_module(module), function)()
        results["sections"][name] = json.loads(
            json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}")
        )
        results["runs"] = with_section(results["runs"], setup, name)
        path.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
        print(f"{name}, in {time.perf_counter() - start:.0f} s: {json.dumps(results['sections'][name])}", flush=True)


if __name__ == "__main__":
    main()
