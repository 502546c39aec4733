"""Writes the small MOJOs of `acceptance/toolkits/mojos/`, and H2O's predictions for some rows. Needs H2O and Java."""

import tempfile
import zipfile
from pathlib import Path

from h2o_support import FEATURES, cluster, customers, fitted, predictions, stacked, uploaded

FOLDER = Path(__file__).parent / "acceptance/toolkits/mojos"
MODELS = {
    "gbm": lambda f: fitted("GradientBoosting", f, "churn", ntrees=3, offset_column="years"),
    "drf": lambda f: fitted("RandomForest", f, "stars", ntrees=2, max_depth=3),
    "xgboost": lambda f: fitted("XGBoost", f, "amount", ntrees=3),
    "glm": lambda f: fitted("GeneralizedLinear", f, "amount", x=["age", "visits"]),
    "deep": lambda f: fitted("DeepLearning", f, "grade", hidden=[2, 2]),
    "isolation": lambda f: fitted("IsolationForest", f, ntrees=3, contamination=0.2),
    "stack": lambda f: stacked(f, "churn", ["XGBoost", "GeneralizedLinear"]),
}


def save(model, path):
    """Without `experimental/`, which describes the machine."""
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(model.download_mojo(folder)) as whole:
        entries = {name: whole.read(name) for name in whole.namelist() if "experimental/" not in name}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as kept:
        for name, content in entries.items():
            kept.writestr(name, content)


if __name__ == "__main__":
    with cluster():
        training, (frame, rows) = uploaded(customers(400))[0], uploaded(customers(40, 1))
        rows = rows[[*FEATURES, "years"]]
        for name, fit in MODELS.items():
            save(model := fit(training), FOLDER / f"{name}.zip")
            rows = rows.join(predictions(model, frame).add_prefix(f"{name}:"))
        rows.to_csv(FOLDER / "rows.csv", index=False, lineterminator="\n")
