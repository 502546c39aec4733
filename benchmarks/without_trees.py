"""Linear models, support vector machines and networks, against the file of plain skl2onnx for the same input."""

import numpy as np
import pandas as pd
import timing
from sizes import size
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC

import skl2onnx_ext

N_COLUMNS, N_TRAINING_ROWS, N_ROWS, N_ROWS_OF_KERNELS = 20, 1000, 10_000, 1000
IN_DOUBLE = "fitted on float64"
#: Each with its number of classes, or 0 for a regressor.
MODELS = {
    "Ridge": (Ridge(), 0),
    "LogisticRegression, 2 classes": (LogisticRegression(), 2),
    "LogisticRegression, 5 classes": (LogisticRegression(), 5),
    "StandardScaler and LogisticRegression": (make_pipeline(StandardScaler(), LogisticRegression()), 2),
    "LinearSVC": (LinearSVC(), 2),
    "SVR": (SVR(), 0),
    "SVC, 2 classes": (SVC(), 2),
    "SVC, 5 classes with probabilities": (SVC(probability=True, random_state=0), 5),
    "MLPRegressor": (MLPRegressor(max_iter=5, random_state=0), 0),
    "MLPClassifier, 2 classes": (MLPClassifier(max_iter=5, random_state=0), 2),
    "MLPClassifier, 5 classes": (MLPClassifier(max_iter=5, random_state=0), 5),
}


def _classes(y, count):
    return np.searchsorted(np.quantile(y, np.arange(1, count) / count), y) if count else y


def _cases():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, N_COLUMNS))
    y = X @ rng.normal(size=N_COLUMNS) + rng.normal(size=N_ROWS)
    for name, (model, count) in MODELS.items():
        rows = N_ROWS_OF_KERNELS if isinstance(model, SVC | SVR) else N_ROWS
        for dtype in ("float32", "float64"):
            yield name, dtype, model, X[:rows].astype(dtype), _classes(y[:rows], count)
    for name in ("Ridge", "MLPRegressor"):
        yield f"{name}, {IN_DOUBLE}", "float32", MODELS[name][0], X.astype("float32"), y
    towns = {f"town_{count}": rng.integers(count, size=N_ROWS).astype(str).astype(object) for count in (3, 20, 200)}
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], **towns}).astype({"a": "float32", "b": "float32"})
    encoder = OneHotEncoder(handle_unknown="ignore"), list(frame.columns[2:])
    one_hot = make_pipeline(make_column_transformer(encoder, remainder="passthrough"), LogisticRegression())
    yield "one-hot and LogisticRegression", "float32", one_hot, frame, _classes(y, 2)
    texts = np.array([" ".join(f"w{word}" for word in rng.zipf(1.2, 30) % 20_000) for _ in range(1000)], object)
    tfidf = make_pipeline(TfidfVectorizer(), LogisticRegression())
    yield "TF-IDF and LogisticRegression", "float32", tfidf, texts, _classes(y[:1000], 2)


def _files(model, X):
    """Without a ZipMap, which would take most of the time. Leaves out a file of skl2onnx that does not load."""
    last = model[-1] if hasattr(model, "steps") else model
    options = {id(last): {"zipmap": False}} if isinstance(last, LogisticRegression | SVC | MLPClassifier) else {}
    files = {"ours": to_onnx(model, X[:1], options=options)}
    skl2onnx_ext.uninstall()
    try:
        plain = to_onnx(model, X[:1], options={**options, TfidfVectorizer: {"locale": "C.UTF-8"}})
        timing.session(plain)
    except Exception:  # onnxruntime has no SVMRegressor for doubles
        return files
    finally:
        skl2onnx_ext.install()
    return {**files, "plain": plain}


def measure():
    """Microseconds per row."""
    results = {}
    for name, kind, model, X, y in _cases():
        n_rows = max(size(N_TRAINING_ROWS), 100)
        training = X[:n_rows].astype(float) if name.endswith(IN_DOUBLE) else X[:n_rows]
        files = _files(model.fit(training, y[:n_rows]), X)
        rounds = [timing.of_files_by_batch(files, X, [1, len(X)], threads=1) for _ in range(size(20) // 10 + 1)]
        results.setdefault(name, {})[kind] = {
            label: {file: min(each[rows][file] for each in rounds) for file in files}
            for label, rows in (("one", 1), ("all", len(X)))
        }
    return results
