"""The published figures are those of the committed results."""

import json
import runpy
from pathlib import Path

RENDER = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "render.py"))


def results():
    return json.loads(RENDER["RESULTS"].read_text(encoding="utf-8"))


def test_the_results_are_from_a_run_at_full_size():
    assert not results()["is_tiny"]


def test_the_page_is_what_the_results_render():
    assert RENDER["PAGE"].read_text(encoding="utf-8") == RENDER["page"](results()), "run benchmarks/render.py"


def test_the_readme_has_the_table_that_the_results_render():
    assert RENDER["headline"](results()) in RENDER["README"].read_text(encoding="utf-8"), "run benchmarks/render.py"
