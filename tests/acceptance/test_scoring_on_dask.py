import re
import subprocess
import sys
import uuid
from pathlib import Path

import pandas as pd
import pytest
from skl2onnx import to_onnx
from support import lgbm, numbers

from skl2onnx_ext import load

dataframe, distributed = pytest.importorskip("dask.dataframe"), pytest.importorskip("dask.distributed")


def test_the_dask_example():
    script = Path(__file__).parents[2] / "examples" / "dask_scoring.py"
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    (error,) = re.findall(r"Scored 2000 rows\. .* is (\S+)\.", output)
    assert float(error) < 1e-6


@pytest.mark.slow
def test_the_tasks_of_a_dask_worker_share_one_session_with_one_thread(monkeypatch):
    X, y = numbers()
    monkeypatch.delenv("OMP_NUM_THREADS")
    predictor = load(to_onnx(lgbm().fit(X, y), X[:1]))

    def describe(partition, predictor):
        mark = vars(predictor._session).setdefault("mark", str(uuid.uuid4()))
        return pd.DataFrame({"session": [mark], "threads": predictor.threads})

    with distributed.Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        rows = dataframe.from_pandas(pd.DataFrame(X), npartitions=6)
        described = rows.map_partitions(describe, predictor, meta={"session": object, "threads": int})
        found = pd.concat([described.compute(), described.compute()])
    assert (len(found), found.session.nunique(), set(found.threads)) == (12, 1, {1})
