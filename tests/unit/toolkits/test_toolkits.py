import ast
from importlib import import_module
from pathlib import Path

import pytest

import skl2onnx_ext
from skl2onnx_ext.registry.table import toolkits

PACKAGE = Path(skl2onnx_ext.__file__).parent
#: By folder. scikit-learn is left out, because every layer builds on its API.
SPELLINGS = {
    **{name: (name,) for name in ("catboost", "category_encoders", "flaml", "ngboost", "skrub", "spark")},
    "coreml": ("coreml", "core ml"),
    "feature_engine": ("feature_engine", "feature-engine"),
    "h2o": ("h2o", "mojo"),
    "interpret": ("interpret.", "ebm"),
    "libsvm": ("libsvm",),
    "keras": ("keras", "tensorflow"),
    "lightgbm": ("lightgbm", "lgbm"),
    "xgboost": ("xgb",),
    "ydf": ("ydf", "yggdrasil"),
}
#: One of H2O's algorithms is XGBoost.
EMBEDDED_IN = {"xgboost": "toolkits/h2o/"}


def code_of(path):
    """In lower case, without comments and docstrings."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree).lower()


def test_each_folder_is_one_toolkit():
    folders = {path.parent.name for path in PACKAGE.glob("toolkits/*/__init__.py")}
    assert folders == {*SPELLINGS, "sklearn"}
    assert set(toolkits()) == {import_module(f"skl2onnx_ext.toolkits.{name}").TOOLKIT for name in folders}


def test_no_code_outside_its_folder_names_a_toolkit():
    codes = {path.relative_to(PACKAGE): code_of(path) for path in PACKAGE.rglob("*.py")}
    mentions = [
        (folder, path.as_posix())
        for folder, spellings in SPELLINGS.items()
        for path, code in codes.items()
        if Path("toolkits", folder) not in path.parents and any(spelling in code for spelling in spellings)
    ]
    assert [each for each in mentions if not each[1].startswith(EMBEDDED_IN.get(each[0], ()))] == []


@pytest.mark.parametrize(
    "toolkit", [each for each in toolkits() if each.registered_classes], ids=lambda each: each.name
)
def test_the_classes_to_register_exist(toolkit):
    assert set(toolkit.registered_classes) <= set(dir(import_module(toolkit.package)))
