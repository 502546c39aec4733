import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

import skl2onnx_ext  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck), max_examples=60
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=600)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(scope="session")
def spark_session():
    """Spark's classes cannot be constructed without one."""
    from spark_support import spark  # skips where there is no pyspark or no Java

    return spark()
