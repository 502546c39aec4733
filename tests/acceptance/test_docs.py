"""The manual's code runs, and its tables say what the code does."""

import re
import runpy
from dataclasses import fields
from pathlib import Path

import pytest
import sklearn
from support import since
from test_refusals import REFUSED

from skl2onnx_ext.ir.plan import LargeBatch, Plan, Strategy

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODELS = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
LISTS = runpy.run_path(str(ROOT / "docs" / "fill_lists.py"))


def section(title):
    return MODELS.split(f"## {title}\n")[1].split("\n## ")[0]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def quoted(text):
    return set(re.findall(r"`([^`]+)`", text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_the_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for link, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / (link or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_main_job(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "multi_output.py"))
    assert "OK: the file matches the model." in capsys.readouterr().out


@pytest.mark.skipif(since(sklearn, "1.10"), reason="the lists have classes that this release has removed")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_generated_lists_are_current(page):
    text = page.read_text(encoding="utf-8")
    assert LISTS["filled"](text) == text, "run docs/fill_lists.py"


def test_every_module_of_converters_has_its_list():
    listed = {
        module for modules in re.findall(r"<!--(?:converted|predictors) (.+?)-->", MODELS) for module in modules.split()
    }
    assert listed == set(LISTS["converter_modules"]().values())


def test_every_strategy_and_field_of_a_plan_is_described():
    described = quoted((ROOT / "docs" / "plans.md").read_text(encoding="utf-8").replace("```", ""))
    assert {strategy.value for strategy in Strategy} <= described
    assert {field.name for record in (Plan, LargeBatch) for field in fields(record)} <= described


def test_each_listed_refusal_has_its_test():
    rows = re.findall(r"^\| (.+?) \|", section("Refused"), re.MULTILINE)[2:]
    assert all(name in row for name, row in zip(REFUSED, rows, strict=True))
