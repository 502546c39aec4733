"""Writes the manual's lists of classes, objectives and traced names from the code: `python docs/fill_lists.py`.

A list stands between `<!--function arguments-->` and `<!--end-->`, where the function is one of `LISTS`.
"""

import re
from importlib import import_module
from pathlib import Path

from sklearn.utils import all_estimators

from skl2onnx_ext.registry.table import toolkits
from skl2onnx_ext.toolkits import ngboost, sklearn, spark
from skl2onnx_ext.toolkits.catboost import reader as catboost_reader
from skl2onnx_ext.toolkits.spark import pipeline
from skl2onnx_ext.tracing.registry import RULES
from skl2onnx_ext.utils.class_names import find_base, qualified_name

MARKED = re.compile(r"<!--([\w ]+)-->.*?<!--end-->")
NOT_PUBLIC = {"LGBMModel", "XGBModel", "RoundToFloat"}


def models(package):
    (toolkit,) = (each for each in toolkits() if each.package == package)
    public = dict(all_estimators()) if package == "sklearn" else vars(import_module(package))
    classes = {name: each for name, each in public.items() if isinstance(each, type) and not name.startswith("Dask")}
    return [name for name, each in classes.items() if find_base(each, toolkit.model_classes)]


def objectives(package):
    if package == "catboost":
        return [name for name in catboost_reader.CLASSIFIER_LINKS if "User" not in name]
    return import_module(f"skl2onnx_ext.toolkits.{package}.reader").LINKS


def converter_modules():
    """By class of scikit-learn: the module that holds its converter."""
    found = {name: each.predict or each.transform or each.unwrap for name, each in sklearn.TOOLKIT.entries.items()}
    return {name: module_of(each) for name, each in found.items() if each}


def module_of(converter):
    inner = [each for each in getattr(converter, "args", ()) if callable(each)]
    return (inner[0] if inner else getattr(converter, "func", converter)).__module__.rpartition(".")[2]


def converted(*modules):
    return [name.partition(".")[2] for name, module in converter_modules().items() if module in modules]


def predictors(*modules):
    """The public classes, where `converted` would name their bases."""
    known = converter_modules()
    bases = {name: find_base(cls, known) for name, cls in all_estimators()}
    return [name for name, base in bases.items() if base and known[qualified_name(base)] in modules]


def spark_classes(kind):
    names = {
        "regressors": pipeline.REGRESSORS,
        "classifiers": pipeline.CLASSIFIERS,
        "stages": pipeline.FEATURE_STAGES,
        "containers": spark.TOOLKIT.entries,
    }
    return [name.partition(".")[2] for name in names[kind]]


def traced(owner):
    """The owner "both" has what frames and series share, and those two have the rest."""
    found = {}
    for name in RULES:
        prefix, _, own = name.partition(".") if "." in name else ("builtins", "", name)
        if not (own.startswith("_") or name.endswith("__") or (own.startswith("set_") and own.endswith("_"))):
            found.setdefault(prefix, set()).add(own)
    both = found["Series"] & found["DataFrame"]
    return both if owner == "both" else found[owner] - both if owner in ("Series", "DataFrame") else found[owner]


LISTS = {
    "models": models,
    "objectives": objectives,
    "converted": converted,
    "predictors": predictors,
    "spark": spark_classes,
    "distributions": lambda: ngboost._MEANS,
    "traced": traced,
}


def filled(text):
    def fill(match):
        function, *arguments = match[1].split()
        names = sorted(set(LISTS[function](*arguments)) - NOT_PUBLIC, key=lambda name: (name.lower(), name))
        return f"<!--{match[1]}-->{', '.join(f'`{name}`' for name in names)}<!--end-->"

    return MARKED.sub(fill, text)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
