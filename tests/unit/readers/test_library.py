from importlib import import_module
from pathlib import Path

import pytest

import skl2onnx_ext
from skl2onnx_ext.registry.lookup import LIBRARIES

PACKAGE = Path(skl2onnx_ext.__file__).parent
SPELLINGS = {"lightgbm": ("lightgbm", "lgbm"), "xgboost": ("xgb",), "catboost": ("catboost",)}


def test_each_folder_of_readers_is_one_library():
    folders = {path.parent.name for path in PACKAGE.glob("readers/*/__init__.py")}
    assert folders == {library.package for library in LIBRARIES} == {*SPELLINGS, "sklearn", "pyspark"}


@pytest.mark.parametrize("package", SPELLINGS)
def test_only_one_line_outside_its_folder_names_a_booster(package):
    mentions = [
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if path.parent != PACKAGE / "readers" / package
        for line in path.read_text(encoding="utf-8").lower().splitlines()
        if any(spelling in line for spelling in SPELLINGS[package])
    ]
    assert mentions == ["readers/__init__.py"]


@pytest.mark.parametrize("library", [each for each in LIBRARIES if each.registered_classes], ids=lambda each: each.name)
def test_the_classes_to_register_exist(library):
    assert set(library.registered_classes) <= set(dir(import_module(library.package)))
