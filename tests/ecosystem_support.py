"""A table with every kind of column, held-out rows with unseen and missing values, and the manual's lists."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from support import assert_same, keep_for_replay, run

TEXT, NUMBERS = ["town", "tier"], ["price", "share", "staff"]


def orders(rows=300, seed=0, missing=0.0, unseen=0.0, text="str"):
    """The town "lone" occurs once, which some encoders treat specially."""
    rng = np.random.default_rng(seed)
    town, tier = rng.choice(9, rows, p=np.arange(9, 0, -1) / 45), rng.integers(3, size=rows)
    X = pd.DataFrame(
        {
            "price": (1 + rng.gamma(2, 10, rows)).round(2),
            "town": np.array([f"town {i}" for i in range(9)], object)[town],
            "share": rng.uniform(0.05, 0.6, rows),
            "staff": rng.integers(1, 12, rows),
            "tier": np.array(["Ältere", "basic", "新"], object)[tier],
        }
    ).astype(dict.fromkeys(TEXT, object))
    y = np.log(X.price) + np.sin(town * 7) + X.staff / 6 * (tier - 1) + 3 * X.share + rng.normal(size=rows) / 2
    X.loc[1, "town"] = "lone"
    for name in TEXT:
        X.loc[rng.random(rows) < unseen, name] = f"a new {name}"
    for name in ("price", "town"):
        X.loc[rng.random(rows) < missing, name] = np.nan
    return X.infer_objects() if text == "str" else X.astype(dict.fromkeys(TEXT, text)), y.to_numpy()


def with_dates(X, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    sent = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(10**8, size=len(X)), "s")
    due = (sent + pd.to_timedelta(rng.integers(90, size=len(X)), "D")).normalize()
    return X.assign(sent=sent.where(rng.random(len(X)) >= missing), due=due)


def accepted_rows(predict, X, clean):
    """The rows of `X` that Python takes. `clean` lists the values of training."""
    is_missing = X.isna().any(axis=1)
    is_unseen = (~X.isin({name: set(clean[name]) for name in TEXT if name in X}) & X.notna()).filter(TEXT).any(axis=1)
    for rejected in (is_missing & False, is_missing, is_unseen, is_missing | is_unseen):
        try:
            predict(X[~rejected].copy())
        except ValueError:
            continue
        return X[~rejected]
    raise AssertionError("Python rejects the held-out rows")


def assert_predicts_alike(model, X, **arguments):
    onx = to_onnx(model, X[:1], **arguments)
    assert_same(model, onx, X)
    keep_for_replay(onx, X)
    return onx


def assert_transforms_alike(step, X, rtol=1e-12):
    """Every column of the result, also those that no tree would split on."""
    (got,) = run(onx := to_onnx(step, X[:1], options={"precision": "double"}), X)
    keep_for_replay(onx, X)
    want = pd.DataFrame(step.transform(X.copy())).apply(pd.to_numeric).to_numpy(float, na_value=np.nan)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol)


def listed_in_manual(library):
    """The classes that docs/models.md lists for a library: those that are exported, and those that are refused."""
    manual = (Path(__file__).parents[1] / "docs" / "models.md").read_text(encoding="utf-8")
    section = manual.split(f"### {library}\n")[1].split("\n#")[0]
    found = {True: set(), False: set()}
    for kind, names in re.findall(r"^\| (.+?) \| (`.+?) \|", section, re.MULTILINE):
        found[not kind.startswith("refused")] |= set(re.findall(r"`([A-Z]\w+)`", names))
    if counts := re.search(r"(\d+) of its (\d+) transformers", section):
        assert tuple(map(int, counts.groups())) == (len(found[True]), len(found[True] | found[False]))
    return found[True], found[False]
