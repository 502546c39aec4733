"""Scores a Dask frame with an exported file."""

import dask.dataframe
import numpy as np
import pandas as pd
import skl2onnx_ext
from dask.distributed import Client
from lightgbm import LGBMRegressor
from skl2onnx import to_onnx


def score(partition, predictor):
    return pd.Series(predictor.predict(partition), partition.index, float, "estimate")


def main():
    rng = np.random.default_rng(0)
    town, area = rng.integers(3, size=2000), rng.uniform(20, 120, 2000)
    flats = pd.DataFrame({"town": pd.Categorical.from_codes(town, ["Oslo", "Rome", "Bern"]), "area": area})
    model = LGBMRegressor(verbose=-1).fit(flats, area * (9 - town))

    # Dask runs a task on each core, so each call gets one thread. The tasks of a worker share one session.
    predictor = skl2onnx_ext.load(to_onnx(model, flats[:1]), threads=1)

    # A local cluster. The workers of your own need skl2onnx_ext, but not the model's library.
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        partitions = dask.dataframe.from_pandas(flats, npartitions=4)
        scores = partitions.map_partitions(score, predictor, meta=("estimate", float)).compute()

    error = np.abs(scores / model.predict(flats) - 1).max()
    print(f"Scored {len(scores)} rows. The largest relative difference from `predict` is {error:.1e}.")


if __name__ == "__main__":
    main()
