"""Saves what users of a release may have stored, and the interface that their programs may rely on.

Run it once for each release, with that release installed and `tests` on PYTHONPATH:

    python tests/released/record_release.py
"""

import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from skl2onnx import to_onnx
from sklearn.ensemble import IsolationForest
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import CLASSIFIERS, cat, classes, forest, lgbm, numbers, run, shops, xgb

import skl2onnx_ext
from skl2onnx_ext.casts import RoundToFloat
from skl2onnx_ext.cli import main

X, Y = numbers(np.float64, targets=2)
FRAME, TARGET = shops(missing=0.1)
TEXT_FRAME = shops(text=object)[0]
CATEGORIES = {name: sorted(set(TEXT_FRAME[name])) for name in ("town", "tier")}
DATED_FRAME = TEXT_FRAME.assign(day=pd.date_range("2024-01-01", periods=len(TEXT_FRAME)))
SMALL = {"n_estimators": 2, "max_depth": 3}
N_ROWS = 8


def with_weekday(frame):
    return frame[["unit price"]].assign(day=frame["day"].dt.day_of_week, tier=frame["tier"].str.len())


def on_frame(options):
    return lambda: lgbm(**SMALL).fit(FRAME, TARGET), FRAME, options


def average():
    return skl2onnx_ext.Average([lgbm(**SMALL).fit(X, y).booster_ for y in Y.T], weights=[1, 2])


#: A function that fits the model, its data, and the options of its export.
JOBS = {
    "pipeline": (lambda: MultiOutputRegressor(make_pipeline(StandardScaler(), lgbm(**SMALL))).fit(X, Y), X, {}),
    "frame": (lambda: CLASSIFIERS["lgbm"](**SMALL).fit(FRAME, np.where(TARGET > 3, "yes", "no")), FRAME, {}),
    "categories": (
        lambda: cat(iterations=2, cat_features=list(CATEGORIES)).fit(TEXT_FRAME, TARGET),
        TEXT_FRAME,
        {"categories": CATEGORIES},
    ),
    "tensor": (lambda: xgb(**SMALL).fit(X, Y[:, 0]), X, {"trees": "tensor", "precision": "float"}),
    "double": (
        lambda: CLASSIFIERS["hgb"](max_iter=1, max_depth=2).fit(X, classes(Y[:, 0], 3)),
        X,
        {"zipmap": False, "precision": "double"},
    ),
    "leaves": (lambda: forest(**SMALL).fit(X, Y[:, 0]), X, {"decision_leaf": True, "trees": "operator"}),
    "booster": (lambda: lgbm(**SMALL).fit(X, Y[:, 0]).booster_, X, {}),
    "outliers": (lambda: IsolationForest(n_estimators=2, max_samples=8).fit(X), X, {"score_samples": True}),
    "accelerated": on_frame({"trees": "accelerated"}),
    "accelerated_symmetric": (
        lambda: cat(iterations=540, depth=3).fit(X, Y[:, 0]),
        X,
        {"trees": "accelerated", "precision": "double"},
    ),
    "contributions": on_frame({"contributions": True}),
    "matrix": on_frame({"inputs": "matrix"}),
    "flat": on_frame({"inputs": "flat"}),
    "dates": (
        lambda: make_pipeline(FunctionTransformer(with_weekday), xgb(**SMALL)).fit(DATED_FRAME, TARGET),
        DATED_FRAME,
        {},
    ),
    "average": (average, X, {}),
}


def export(name):
    fit, data, options = JOBS[name]
    return to_onnx(fit(), data[:1], options=options)


def outputs_of(onx, name):
    """As lists, with the rows of a ZipMap in the order of its classes."""
    outputs = run(onx, JOBS[name][1][:N_ROWS])
    return [[list(row.values()) for row in each] if isinstance(each, list) else each.tolist() for each in outputs]


def stored_objects():
    """One of each class of ours that the manual says can be pickled."""
    return {
        "cast": RoundToFloat(),
        "average": average(),
        "multi_output": skl2onnx_ext.MultiOutput({"first": lgbm(**SMALL).fit(X, Y[:, 0]).booster_}),
        "predictor": skl2onnx_ext.load(export("booster")),
        "accelerated_predictor": skl2onnx_ext.load(export("accelerated_symmetric"), threads=1),
    }


def results_of_checks():
    onx = export("booster")
    report = skl2onnx_ext.verify(lgbm(**SMALL).fit(X, Y[:, 1]), onx, X[:N_ROWS], made_up_rows=False)
    onx.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    return {"report": report, "diagnosis": skl2onnx_ext.diagnose(onx), "repair": skl2onnx_ext.repair(onx)}


def _field_paths(value, path):
    if isinstance(value, dict):
        return {
            each for key, inner in value.items() for each in (f"{path}.{key}", *_field_paths(inner, f"{path}.{key}"))
        }
    return {each for inner in value for each in _field_paths(inner, path)} if isinstance(value, list) else set()


def interface():
    """The public names, parameters, base classes, flags, attributes and JSON fields, one line for each."""
    lines = {*skl2onnx_ext.__all__}
    for name in skl2onnx_ext.__all__:
        value = getattr(skl2onnx_ext, name)
        if inspect.isfunction(value):
            for position, each in enumerate(inspect.signature(value).parameters.values()):
                place = "keyword" if each.kind is each.KEYWORD_ONLY else f"position {position}"
                lines.add(f"{name}({each.replace(annotation=each.empty)}), {place}")
        elif inspect.isclass(value):
            public = [base for base in value.__mro__[1:] if "._" not in f"{base.__module__}.{base.__name__}"]
            lines |= {f"{name} extends {base.__name__}" for base in public}
    for name, command in main.commands.items():
        lines |= {f"skl2onnx-ext {name} {flag}" for parameter in command.params for flag in parameter.opts}
    results = results_of_checks()
    for name, value in {**results, "finding": results["diagnosis"].findings[0]}.items():
        lines |= {f"{name}.{attribute}" for attribute in dir(value) if not attribute.startswith("_")}
    for name in ("report", "diagnosis"):
        lines |= _field_paths(results[name].to_dict(), f"JSON of {name}")
    for name in ("categories", "contributions", "matrix", "dates"):
        lines |= _field_paths(json.loads(export(name).metadata_props[0].value), "metadata")
    return lines


if __name__ == "__main__":
    folder = Path(__file__).parent / skl2onnx_ext.__version__
    folder.mkdir()
    files, objects = {name: export(name) for name in JOBS}, stored_objects()
    for name, onx in files.items():
        onnx.save(onx, folder / f"{name}.onnx")
    JOBS["booster"][0]().save_model(folder / "booster.txt")
    (folder / "objects.pickle").write_bytes(pickle.dumps(objects))
    expected = {
        "outputs": {name: outputs_of(onx, name) for name, onx in files.items()},
        "objects": {name: each.predict(X[:N_ROWS]).tolist() for name, each in objects.items() if name != "cast"},
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
    (folder / "interface.txt").write_text("".join(f"{line}\n" for line in sorted(interface())), encoding="utf-8")
