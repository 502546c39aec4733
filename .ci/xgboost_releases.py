"""Models that an older XGBoost saved must export correctly under the newest.

Usage: xgboost_releases.py save FOLDER (under the older release), then xgboost_releases.py check FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import xgboost

SETTINGS = {
    "poisson": {"objective": "count:poisson"},
    "binary": {"objective": "binary:logistic", "base_score": 0.3},
    "classes": {"objective": "multi:softprob", "num_class": 3},
    "dart": {"booster": "dart", "rate_drop": 0.3},
    "linear": {"booster": "gblinear"},
    "categories": {"tree_method": "hist"},
}
rng = np.random.default_rng(0)
X = np.c_[rng.integers(12, size=300), rng.normal(size=(300, 3))].astype(np.float32)
y = (np.sin(X[:, 0] * 2) + X[:, 1] > 0).astype(int)
X[::9, 2] = np.nan

action, folder = sys.argv[1], Path(sys.argv[2])
if action == "save":
    for name, settings in SETTINGS.items():
        kinds = {"feature_types": list("cqqq"), "enable_categorical": True} if name == "categories" else {}
        data = xgboost.DMatrix(X, y + (X[:, 3] > 1) * (name == "classes"), **kinds)
        booster, stem = xgboost.train(settings, data, 8), folder / f"{xgboost.__version__}-{name}"
        booster.save_model(f"{stem}.json")
        np.save(f"{stem}.npy", booster.predict(data).reshape(len(X), -1))
else:
    import onnxruntime
    from skl2onnx import to_onnx

    import skl2onnx_ext  # noqa: F401

    paths = sorted(folder.glob("*.json"))
    for path in paths:
        onx = to_onnx(xgboost.Booster(model_file=path), X)
        (got,) = onnxruntime.InferenceSession(onx.SerializeToString()).run(None, {"X": X})
        np.testing.assert_allclose(got, np.load(path.with_suffix(".npy")), atol=1e-5, err_msg=path.name)
    print(f"{len(paths)} models of XGBoost {', '.join(sorted({p.name.split('-')[0] for p in paths}))} read correctly.")
    sys.exit(not paths)
