"""H2O on 127.0.0.1, models of each kind that it can save as a MOJO, and its own predictions."""

import io
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

FEATURES = ["unit price", "town", "age", "visits", "member", "shop", "tier"]
_CATEGORICAL = ("town", "member", "shop", "tier", "churn", "grade", "stars")


def customers(rows, seed=0):
    """Rows from another seed than 0 have towns and shops that training has not seen."""
    rng = np.random.default_rng(seed)
    town, tier = np.minimum(rng.geometric(0.06, rows), 50), rng.integers(3, size=rows)
    X = pd.DataFrame(
        {
            "unit price": rng.lognormal(3, 1, rows).round(2),
            "town": np.array([f"town {i}" for i in range(51)], object)[town],
            "age": rng.integers(18, 80, rows).astype(float),
            "visits": rng.poisson(0.7, rows).astype(float),
            "member": rng.random(rows) < 0.4,
            "shop": rng.choice([3, 7, 11, 12][: 3 + bool(seed)], rows),
            "tier": np.array(["Ältere", "a\\b", "新"], object)[tier],
            "years": rng.random(rows).round(2),
            "weight": rng.integers(1, 4, rows).astype(float),
        }
    )
    is_gone = rng.random(rows) < 0.1
    y = np.log(X["unit price"]) + np.sin(town * 7) + X.age / 40 + X.member + (tier == 1) + X.shop / 9 + 2 * is_gone
    y += rng.normal(size=rows)
    X.loc[is_gone, "unit price"] = np.nan
    X.loc[rng.random(rows) < 0.1, "town"] = np.nan
    X.loc[1 : 8 * bool(seed), "town"] = "elsewhere" if seed else np.nan
    grade = np.digitize(y, np.quantile(y, [0.3, 0.7]))
    targets = {"churn": np.where(grade == 2, "yes", "no"), "grade": np.array(["low", "mid", "top"])[grade]}
    return X.assign(amount=y.clip(0.5).round(2), count=y.clip(0).round(), stars=grade * 5 + 2, share=y / 20, **targets)


@contextmanager
def cluster():
    """It listens on the loopback interface only, and looks for no other node and no newer release."""
    h2o = import_module("h2o")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = min(probe.getsockname()[1], 65_000)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nodes").write_text(f"127.0.0.1:{port}\n")
        jar = Path(h2o.__file__).parent / "backend/bin/h2o.jar"
        java = f"java -Xmx2g -XX:TieredStopAtLevel=1 -Dfile.encoding=UTF-8 -Djava.io.tmpdir={folder} -jar".split()
        flags = f"-ip 127.0.0.1 -web_ip 127.0.0.1 -port {port} -flatfile nodes -no_latest_check -name".split()
        server = subprocess.Popen([*java, jar, *flags, uuid.uuid4().hex], cwd=folder, stdout=subprocess.DEVNULL)
        try:
            while server.poll() is None:
                try:
                    h2o.connect(url=f"http://127.0.0.1:{port}", verbose=False)
                    break
                except (h2o.exceptions.H2OConnectionError, h2o.exceptions.H2OServerError):
                    time.sleep(0.3)
            h2o.no_progress()
            yield h2o
            h2o.connection().close()
        finally:
            server.kill()
            server.wait()


def uploaded(X):
    """With the rows as H2O holds them. Its parser may move a double by a bit."""
    types = {name: "enum" if name in _CATEGORICAL else "numeric" for name in X}
    with tempfile.TemporaryDirectory() as folder:
        X.to_csv(path := Path(folder, "rows.csv"), index=False)
        frame = import_module("h2o").upload_file(str(path), header=1, col_types=types)
    numbers = downloaded(frame).select_dtypes("number")
    return frame, X.assign(**{name: numbers[name].astype(float) for name in X if name not in _CATEGORICAL})


def downloaded(frame):
    return pd.read_csv(io.StringIO(frame.get_frame_data()), float_precision="round_trip")


def fitted(kind, frame, y=None, x=FEATURES, **settings):
    usual = {
        "GradientBoosting": {"ntrees": 5, "max_depth": 4, "min_rows": 3},
        "RandomForest": {"ntrees": 5, "max_depth": 7},
        "IsolationForest": {"ntrees": 6},
        "XGBoost": {"ntrees": 5, "max_depth": 3, "nthread": 1},
        "GeneralizedLinear": {"lambda_": 0.001},
        "DeepLearning": {"hidden": [5, 3], "epochs": 3, "reproducible": True},
    }
    model = getattr(import_module("h2o.estimators"), f"H2O{kind}Estimator")(seed=1, **usual.get(kind, {}) | settings)
    model.train(x=x, y=y, training_frame=frame)
    return model


def stacked(frame, y, kinds=("GradientBoosting", "XGBoost", "GeneralizedLinear"), shared=None, **settings):
    folds = {"nfolds": 2, "fold_assignment": "Modulo", "keep_cross_validation_predictions": True}
    members = [fitted(kind, frame, y, **folds, **shared or {}) for kind in kinds]
    return fitted("StackedEnsemble", frame, y, base_models=members, **shared or {}, **settings)


def predictions(model, frame):
    """`predict`, and then the scores that the file gives: the calibrated ones, if there are any."""
    found = downloaded(model.predict(frame)).drop(columns=["mean_length", "StdErr"], errors="ignore")
    calibrated = found.filter(regex="^cal_")
    return found if calibrated.empty else pd.concat([found["predict"], calibrated], axis=1)
