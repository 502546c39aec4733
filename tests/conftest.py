import importlib.util
import os
import sys

os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

import skl2onnx_ext  # noqa: F401

importlib.import_module("skl2onnx")  # beside scikit-learn 1.10, only after the plugin

if importlib.util.find_spec("flaml"):
    # Where FLAML finds pyspark, each `fit` starts a Spark session on every interface, or fails for lack of Java.
    with pytest.MonkeyPatch.context() as hidden:
        hidden.setitem(sys.modules, "pyspark", None)
        importlib.import_module("flaml")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck), max_examples=60
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=600)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))

#: Their many short tests add up, so they are slow as a whole. CI runs them on the older libraries too.
SLOW_FILES = (
    *("test_categories", "test_constructs", "test_converting_functions", "test_margin", "test_meta_estimators"),
    *("test_native_text", "test_one_record", "test_quickscorer", "test_real_tables", "test_spark_stages", "test_steps"),
    *("test_text", "test_hostile_rows", "test_reasons", "test_scoring_functions", "test_libraries", "test_strategies"),
    *("test_serving_functions", "test_single_values", "test_wide_tables", "test_feature_engine"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem in SLOW_FILES and not item.get_closest_marker("slow"):
            item.add_marker("slow")
            item.add_marker("every_stack")


@pytest.fixture(scope="session")
def spark_session():
    """Spark's classes cannot be constructed without one."""
    from spark_support import spark  # skips where there is no pyspark or no Java

    return spark()
