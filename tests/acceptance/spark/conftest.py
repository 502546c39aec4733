import pytest


@pytest.fixture(scope="session", autouse=True)
def session():
    """Spark's classes cannot be constructed without one."""
    from spark_support import spark  # skips where there is no pyspark or no Java

    return spark()
