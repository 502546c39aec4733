"""The manual's code runs, and its tables say what the code does."""

import re
import runpy
from dataclasses import fields
from pathlib import Path

import catboost
import lightgbm
import pytest
import xgboost
from sklearn.utils import all_estimators
from test_refusals import REFUSED

from skl2onnx_ext.ir.plan import LargeBatch, Plan, Strategy
from skl2onnx_ext.registry.table import toolkits
from skl2onnx_ext.registry.toolkit import TreeToolkit
from skl2onnx_ext.toolkits import ngboost, spark
from skl2onnx_ext.toolkits.catboost import reader as catboost_reader
from skl2onnx_ext.toolkits.lightgbm import reader as lightgbm_reader
from skl2onnx_ext.toolkits.spark.pipeline import FEATURE_STAGES
from skl2onnx_ext.toolkits.xgboost import reader as xgboost_reader
from skl2onnx_ext.tracing.registry import RULES
from skl2onnx_ext.utils.class_names import find_base

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODELS = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")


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


def test_the_listed_tree_models_are_those_that_are_read():
    boosters = {name: kind for module in (lightgbm, xgboost, catboost) for name, kind in vars(module).items()}
    every = {**{name: kind for name, kind in boosters.items() if isinstance(kind, type)}, **dict(all_estimators())}
    bases = [name for each in toolkits() if isinstance(each, TreeToolkit) for name in each.model_classes]
    read = {name for name, kind in every.items() if find_base(kind, bases) and not name.startswith("Dask")}
    assert quoted(section("Tree models")) & set(every) == read - {"LGBMModel", "XGBModel"}


def test_the_listed_objectives_are_those_that_have_a_link():
    rows = section("Tree models").split("| library | objectives |")[1].splitlines()[2:5]
    built_in = {name for name in catboost_reader.CLASSIFIER_LINKS if "User" not in name}
    assert [quoted(row) for row in rows] == [set(lightgbm_reader.LINKS), set(xgboost_reader.LINKS), built_in]


def test_the_listed_steps_and_meta_estimators_are_those_with_a_converter():
    listed = quoted(section("Preprocessing steps") + section("Meta-estimators"))
    converted = {
        name.split(".")[1]
        for name, entry in {name: entry for each in toolkits() for name, entry in each.entries.items()}.items()
        if (entry.transform or entry.predict or entry.unwrap)
        and not entry.is_registered
        and not name.startswith("pyspark.")
    }
    assert {name for name in listed if re.fullmatch("[A-Z][A-Za-z]+", name)} == converted - {
        "BaseEstimator",  # FLAML's wrapper of a learner
        "RoundToFloat",
        "_ConstantPredictor",
    }


def test_the_listed_classes_of_spark_are_those_that_are_exported():
    rows = re.findall(
        r"^\|.*", (ROOT / "docs" / "spark.md").read_text(encoding="utf-8").split("\n## ")[1], re.MULTILINE
    )
    exported = {*FEATURE_STAGES, *spark.TOOLKIT.entries, *spark.TOOLKIT.model_classes}
    assert {f"pyspark.{name}" for name in quoted("".join(rows)) - {"thresholds"}} == exported


def test_the_listed_distributions_of_ngboost_are_those_with_a_mean():
    assert quoted(MODELS.split("The distributions are ")[1].split("\n\n")[0]) == set(ngboost._MEANS)


def test_every_strategy_and_field_of_a_plan_is_described():
    described = quoted((ROOT / "docs" / "plans.md").read_text(encoding="utf-8").replace("```", ""))
    assert {strategy.value for strategy in Strategy} <= described
    assert {field.name for record in (Plan, LargeBatch) for field in fields(record)} <= described


def traced_names():
    """By the first cell of their row in the manual."""
    found = {}
    for name in RULES:
        owner, _, own = name.partition(".") if "." in name else ("builtins", "", name)
        if not (own.startswith("_") or name.endswith("__") or (own.startswith("set_") and own.endswith("_"))):
            found.setdefault(owner, set()).add(own)
    both = found["Series"] & found["DataFrame"]
    return {
        "frames and series": both,
        "frames": found["DataFrame"] - both,
        "series": found["Series"] - both,
        "a row in `apply`": found["row"],
        "`.str`, and one text": found["str"],
        "`.dt`, and one date": found["dt"],
        "`.cat`": found["cat"],
        "arrays": found["ndarray"],
        "sparse matrices": found["sparse"],
        **{name: found[name] for name in ("pandas", "numpy", "scipy", "sklearn", "math", "re", "datetime", "builtins")},
    }


def test_the_listed_constructs_are_those_with_a_rule():
    table = (ROOT / "docs" / "own-code.md").read_text(encoding="utf-8").split("| on | names |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| (.+?) \| (.+) \|$", table, re.MULTILINE)[1:]
    assert {owner: quoted(names) for owner, names in rows} == traced_names()


def test_each_listed_refusal_has_its_test():
    rows = re.findall(r"^\| (.+?) \|", section("Refused"), re.MULTILINE)[2:]
    assert all(name in row for name, row in zip(REFUSED, rows, strict=True))
