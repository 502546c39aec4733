import os
import runpy
import uuid
from pathlib import Path

import pandas as pd
import pytest
from spark_support import spark
from support import lgbm, numbers

# isort: split
from skl2onnx import to_onnx

from skl2onnx_ext import InputError, load

pytestmark = pytest.mark.usefixtures("spark_session")


def test_the_spark_example(capsys):
    found = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "spark_scoring.py"), run_name="__main__")
    assert "Scored 2000 rows" in capsys.readouterr().out
    assert found["error"] < 1e-6


def test_the_tasks_of_a_worker_share_one_session_with_one_thread():
    X, y = numbers()
    predictor = load(to_onnx(lgbm().fit(X, y), X[:1]))

    def describe(batches):
        list(batches)
        mark = vars(predictor._session).setdefault("mark", str(uuid.uuid4()))
        yield pd.DataFrame({"worker": [os.getpid()], "session": mark, "threads": predictor.threads})

    frame = spark().range(12, numPartitions=12).mapInPandas(describe, "worker long, session string, threads long")
    workers, sessions, threads = map(set, zip(*frame.collect(), strict=True))
    assert len(sessions) == len(workers) < 12
    assert threads == {1}
    with pytest.raises(InputError, match="distributed frame"):
        predictor.predict(frame)
