"""A use of every rule of the tracer. Each takes the frame of `own_code_support.orders`."""

import copy
import logging
import math
import re
import time
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy import sparse, special, stats
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.preprocessing import MultiLabelBinarizer, normalize
from sklearn.utils import check_array

RATES = {"Oslo": 1.5, "Rome": 2, "São Paulo": 0.25}
RANKS = {"basic": 1, "plus": 2}
BY_PAIR = {("Oslo", "basic"): 3.5, ("Rome", "plus"): -1.0}
MEANS = pd.Series(RATES)
TOWNS = pd.DataFrame({"town": ["Oslo", "Rome"], "people": [7, 28], "land": ["NO", "IT"]})
BY_TOWN = TOWNS.set_index("town")
TOP = pd.Index(["Rome", "Straße"])
PAIRS = pd.Series(BY_PAIR, name="bonus").rename_axis(["town", "tier"])
CENTERS = np.array([[1.0, 2.0], [30.0, -4.0]])
LIMITS = pd.Series({"price": 20.0, "delta": 0.5})
DUMMIES = ["town_Oslo", "town_Rome", "tier_plus", "price"]
TITLE = re.compile(r" ([A-Za-z]+)\.")
TAGS = MultiLabelBinarizer().fit([["Braund", "Lucy", "lucy", "dr.\tk.", "søren", "ROME", "YORK", "STRASSE", "plus"]])
NUMBERS = ["price", "delta", "count"]

EXACT = {}
#: These use functions that no two libraries round alike, or sums in an order that numpy does not promise.
WITHIN_ROUNDING = {}


def exact(function):
    EXACT[function.__name__] = function
    return function


EXACT |= {
    "arithmetic": lambda X: [X.price + X.delta, X.price - 1, 2 * X["count"], X.price / X.delta, 1 / X.delta * X.price],
    "the sign of a zero divisor": lambda X: [X.price / (-X.delta).where(X.member, 1), 1 / X.delta.round()],
    "unary operators": lambda X: [-X.price, +X.delta, abs(X.delta), X.delta.abs(), ~X.member, ~X["count"]],
    "floor division": lambda X: [X.price // X.delta, X.price % X.delta, X.price // 0.1, X.delta % 0.3, X.delta % -2],
    "integer division": lambda X: [X["count"] // 3, X["count"] % -3, X.small // X["count"], X.small % X["count"]],
    "integer division in numpy": lambda X: [X.small.values // X["count"].values, np.fmod(X["count"].values, 3)],
    "powers": lambda X: [X.delta**2, X["count"] ** 3, X.price**0.5, X.delta**-1, 2 ** X["count"].clip(0, 9)],
    "narrow integers wrap": lambda X: [X.small * 9, X.small + X.small, X["count"].astype("int8"), X.small * 0.5],
    "float32": lambda X: [X.single * 0.1, X.single / X.single.abs().add(1), X.single + X.price, X.single > 0.1],
    "bits": lambda X: [X["count"] & 5, X["count"] | X.small, X["count"] ^ 1, X["count"] & X.member],
    "operator methods": lambda X: [
        X.price.add(X.delta, fill_value=0),
        X.price.rsub(1).mul(2).div(3).floordiv(2).mod(5).pow(2),
        X[NUMBERS].divide(X.price, axis=0),
        X[["price", "delta"]] - LIMITS,
        X[["price", "delta"]].gt([1, 0]),
    ],
    "comparisons": lambda X: [X.price > 20, X.price <= X.delta, X["count"] == 2, X.delta != 0, X.price.between(5, 25)],
    "masks": lambda X: [(X.price > 9) & X.member, (X.delta < 0) | ~X.member, X.member ^ (X.delta > 0), X.member + True],
    "numpy logic": lambda X: [
        np.logical_and(X.price > 9, X.delta),
        np.logical_or.reduce([X.member, X.delta > 1]),
        np.logical_not(X.delta),
        np.isnan(X.price),
        np.isinf(1 / X.delta),
        np.isfinite(X.price / X.delta),
        np.isclose(X.delta, 0.5),
    ],
    "rounding": lambda X: [X.price.round(1), round(X.price), np.round(X.price, -1), X[NUMBERS].round({"price": 1})],
    "whole parts": lambda X: [f(X.delta * 3) for f in (np.floor, np.ceil, np.trunc, np.rint, np.sign, np.fabs)],
    "extremes": lambda X: [f(X.price, X.delta * 30) for f in (np.maximum, np.minimum, np.fmax, np.fmin)],
    "roots and angles": lambda X: [np.sqrt(X.price), np.sqrt(X.single), np.radians(X.price), np.degrees(X.delta)],
    "cyclic encodings": lambda X: [
        np.sin(2 * np.pi * X.day.dt.hour / 24),
        np.cos(X.day.dt.dayofyear * (2 * np.pi / 365)),
    ],
    "where": lambda X: [
        np.where(X.price > 20, X.delta, 0),
        np.where(X.member, "yes", "no"),
        np.where(X.town.isna(), X.tier, X.town),
        np.where(X.member, "yes", None),
        X.price.where(X.member, -1),
        X["count"].mask(X.delta > 0),
        X[NUMBERS].where(X[NUMBERS] > 1, 0),
    ],
    "select": lambda X: [
        np.select([X.price < 9, X.price < 25], [1, X.delta]),
        np.select([X.member, X.delta > 0], ["a", "b"], default="c"),
        X.price.case_when([(X.member, 0.0), (X.delta > 0, X.delta)]),
    ],
    "clip": lambda X: [
        X.price.clip(5, 30),
        X["count"].clip(lower=0.5),
        X.price.clip(upper=X.delta * 50),
        np.clip(X.delta, -1, None),
        X[["price", "delta"]].clip(upper=LIMITS, axis=1),
        X[NUMBERS].values.clip(0, [9, 1, 2]),
    ],
    "missing values": lambda X: [X.isna(), X.town.notnull(), pd.isnull(X.price), pd.notna(X.day)],
    "fillna": lambda X: [
        X.price.fillna(0),
        X.price.fillna(X.delta),
        X.price.combine_first(X.delta),
        X.town.fillna("nowhere"),
        X.town.fillna(X.tier),
        X[["price", "town"]].fillna({"price": -1, "town": ""}),
        X[NUMBERS].fillna(LIMITS),
        np.nan_to_num(X.price / X.delta, nan=-1, posinf=9, neginf=-9),
    ],
    "replace": lambda X: [
        X.delta.replace(0, np.nan),
        X["count"].replace({1: 2, 2: 1}),
        X.town.replace(["Oslo", "Rome"], "Europe"),
        X.town.replace({"Oslo": np.nan, np.nan: "?"}),
        X[["tier", "count"]].replace({"count": {0: 9}}),
        X[NUMBERS].replace({"delta": 0, "count": 1}, 7),
        X.town.replace(r"^\s*$", np.nan, regex=True),
        X.amount.replace({r"\$": "", ",": ""}, regex=True),
    ],
    "text replaced by numbers": lambda X: pd.to_numeric(X.tier.astype(object).replace(RANKS), errors="coerce"),
    "isin": lambda X: [X.town.isin(RATES), X["count"].isin([1, 3]), X.price.isin([np.nan]), np.isin(X.tier, ["plus"])],
    "astype": lambda X: [
        X.price.fillna(0).astype(int),
        X.price.astype("float32"),
        X.delta.astype(bool),
        X[["member", "count"]].astype({"member": "int8"}),
        X[NUMBERS].astype(object).infer_objects(),
        np.float32(X.price.values),
    ],
    "numbers as text": lambda X: [
        X["count"].astype(str),
        X.member.astype(str),
        X.delta.round(1).astype(str),
        X.delta.round().astype(str) + "_" + X.tier,
        X["count"].astype(str).str.zfill(3).str[:2],
    ],
    "text as numbers": lambda X: [
        pd.to_numeric(X.amount, errors="coerce"),
        pd.to_numeric(X.amount.str.replace("[$,]", "", regex=True), errors="coerce"),
        X.code.str.extract(r"(\d+)", expand=False).astype(float),
    ],
    "nullable dtypes": lambda X: [
        X.visits * 2,
        (X.visits > 2).fillna(False),
        ((X.visits > 2) | X.member).astype(float),
        ((X.visits > 2) & X.member).astype(float),
        X.price.round().astype("Int64"),
    ],
    "map": lambda X: [
        X.town.map(RATES),
        X.town.map(MEANS).fillna(1),
        X.tier.map({"basic": "low", "plus": "high"}),
        X["count"].map({0: 0.5, 2: 3, 3: 4}),
        X.member.map({True: "y", False: "n"}),
        X.town.map(defaultdict(float, RATES)),
        X.town.map(Counter(["Oslo", "Oslo"])),
        X.town.map(RATES.get),
        X.tier.map(RANKS) * X.price,
        X.day.dt.normalize().isin(pd.to_datetime(["2024-02-29"])),
    ],
    "fitted series and arrays": lambda X: [
        MEANS.reindex(X.town).to_numpy(),
        np.take([3, 4], X.member.astype(int).values),
        np.array([5.0, 7.0])[X.member.astype(int).values],
        X.set_index(["town", "tier"]).index.map(BY_PAIR),
        pd.MultiIndex.from_frame(X[["town", "tier"]]).map(PAIRS),
    ],
    "merge": lambda X: [
        X[["town"]].merge(TOWNS, on="town", how="left"),
        pd.merge(X[["town", "tier"]], PAIRS.reset_index(), how="left"),
        X[["town"]].join(TOWNS.set_index("town"), on="town"),
        X[["price"]].join(X[["price", "tier"]], rsuffix="_again"),
    ],
    "cut": lambda X: [
        pd.cut(X.price, [0, 10, 20, np.inf], labels=["low", "mid", "high"]),
        pd.cut(X.price, [0, 10, 20], labels=False, include_lowest=True),
        pd.cut(X["count"], [-1, 1, 6], right=False).astype(str),
        pd.cut(X.price, [0, 10, 20], labels=[1, 5]).astype(float),
        pd.cut(X.price, [0, 10, 20]).cat.codes,
        pd.cut(X.price, [0, 10, 20], labels=["a", "b"]).cat.add_categories("none").fillna("none"),
        pd.cut(X.price, [0, 10, 20, 30], labels=list("xyz")) >= "y",
    ],
    "bins in numpy": lambda X: [
        np.digitize(X.price, [5, 20]),
        np.searchsorted([-np.inf, 0, 0, 1], X.delta.values, "right"),
    ],
    "categoricals": lambda X: [
        pd.Categorical(X.town, categories=["Rome", "Oslo"]).codes,
        X.tier.astype(pd.CategoricalDtype(["plus", "basic"])).cat.codes,
        X.tier.astype("category").cat.set_categories(["plus"]),
        X.size_class.map({"S": 1, "M": 2, "L": 3}).astype(float),
        X.size_class == "M",
    ],
    "dummies": lambda X: [
        pd.get_dummies(X[["price", "town", "tier"]], dtype=int).reindex(columns=DUMMIES, fill_value=0),
        pd.get_dummies(pd.Categorical(X.tier, ["basic", "plus"]), prefix="is", drop_first=True),
        pd.get_dummies(X["count"], prefix="n").reindex(["n_1", "n_2"], axis=1, fill_value=False),
    ],
    "sums along a row": lambda X: [getattr(X[NUMBERS], name)(axis=1) for name in ("sum", "mean", "prod", "count")],
    "order along a row": lambda X: [getattr(X[NUMBERS], name)(axis=1) for name in ("min", "max", "median", "idxmax")],
    "tests along a row": lambda X: [
        (X[NUMBERS] > 1).any(axis=1),
        X[NUMBERS].all(axis=1),
        X.isna().sum(axis=1),
        X[["town", "tier"]].nunique(axis=1),
        X[NUMBERS].sum(axis=1, skipna=False),
        X[["price", "delta"]].sum(axis=1, min_count=1),
    ],
    "reductions in numpy": lambda X: [
        *(f(X[NUMBERS].values, axis=1) for f in (np.sum, np.nanmean, np.max, np.nanmin, np.argmax, np.count_nonzero)),
        np.mean([X.price, X.delta], axis=0),
        np.average(X[NUMBERS], axis=1, weights=[1, 2, 3]),
        X[NUMBERS].values / X[NUMBERS].values.sum(axis=1, keepdims=True),
    ],
    "sequences along a row": lambda X: [
        *(f(X[NUMBERS].values, axis=1) for f in (np.sort, np.diff, np.cumsum, np.ptp, np.nanmedian)),
        np.percentile(X[NUMBERS], 30, axis=1),
        X[NUMBERS].quantile(0.75, axis=1),
        X[NUMBERS].diff(axis=1),
        X[NUMBERS].agg(["min", "sum"], axis=1),
        np.apply_along_axis(lambda row: row[0] - row[1], 1, X[NUMBERS].values),
        np.tile(X[NUMBERS].values, 2),
    ],
    "composed functions": lambda X: [*divmod(X.price, 7), np.heaviside(X.delta, 0.5), np.polyval([2, 0, 1], X.delta)],
    "fitted frames": lambda X: [
        TOWNS.set_index("town").people.pipe(X.town.map),
        BY_TOWN.reindex(X.town).people.values,
        X.town.apply(lambda s: BY_TOWN.loc[s, "people"] if s in RATES and s != "São Paulo" else 0),
    ],
    "other ways to cut text": lambda X: [
        X.name.str.partition(", "),
        X.name.str.rsplit(" ", n=1).str[0],
        X.name.str.rsplit(" ", n=1).str[-1],
        X.name.str.findall(r"[A-Z]\w+").str.len(),
        X.code.str.findall(r"\d+").str[0],
        X.name.str.get_dummies(", ").reindex(columns=["Braund", "Lucy"], fill_value=0),
    ],
    "periods and offsets": lambda X: [
        X.day.dt.to_period("Q").astype(str),
        pd.to_datetime(X.day.where(X.day.dt.year > 1950), utc=True).dt.tz_convert("Europe/Oslo").dt.hour,
        (X.day + pd.DateOffset(days=3)).dt.day,
        X.day.fillna(pd.Timestamp(0)).map(pd.Timestamp.toordinal),
    ],
    "filling along a row": lambda X: [
        X[["town", "tier"]].bfill(axis=1),
        X[NUMBERS].ffill(axis=1),
        X[NUMBERS].cumsum(axis=1),
    ],
    "rows by position": lambda X: [
        X[NUMBERS].apply(lambda row: row.iloc[0] - row.values[1], axis=1),
        X[NUMBERS].apply(lambda row: row[0] + row[-1], axis=1, raw=True),
        X[NUMBERS].apply(lambda row: row.idxmax(), axis=1),
    ],
    "the categories of an input": lambda X: [
        X.size_class.cat.codes,
        pd.get_dummies(X[["size_class"]]),
        X.size_class.cat.as_ordered() > "S",
        X.size_class.cat.rename_categories([1, 2, 3]).astype(float),
        pd.cut(X.price, [0, 10, 100]),
    ],
    "selecting columns": lambda X: [
        X.loc[:, "price":"count"],
        X.iloc[:, [0, 2]],
        X.select_dtypes("number").drop(columns="visits"),
        X.filter(regex="^t"),
        X.get("absent", X.get("price")),
        X[[name for name, dtype in X.dtypes.items() if dtype.kind == "f"]],
        X[["tier", "price"]].sort_index(axis=1).add_prefix("a").rename(columns=str.upper).set_axis([1, 2], axis=1),
        X[["price"]].squeeze().rename("p").to_frame(),
    ],
    "new frames": lambda X: [
        pd.DataFrame({"one": 1, "price": X.price, "twice": X.price.values * 2}),
        pd.DataFrame(X[NUMBERS].to_numpy(float), columns=NUMBERS, index=X.index).delta,
        pd.Series(np.where(X.member, 1, 2), index=X.index),
        pd.concat([X.price, X[["tier"]]], axis=1),
        X.assign(a=1, b=lambda t: t.a + t.price).pipe(lambda t: t.b),
        X.eval("price / (count + 1)"),
        copy.deepcopy(X[NUMBERS]).reset_index(drop=True),
    ],
    "arrays": lambda X: [
        np.c_[X.price, X[NUMBERS].values[:, 1:]],
        np.hstack([np.ones((len(X), 1)), X.price.values.reshape(-1, 1)]),
        np.column_stack([np.zeros_like(X.price), np.full(X.shape[0], 2), X.delta]),
        np.vstack([X.price, X.delta]).T,
        np.array([X.price, X.delta]).transpose()[:, ::-1],
        np.delete(np.asarray(X[NUMBERS]), 1, axis=1),
        np.append(X[NUMBERS].values, X.price.values[:, None], axis=1),
        check_array(X[["count", "small"]]),
        sparse.hstack([sparse.csr_matrix(X[["count"]].values)] * 2).toarray(),
    ],
    "case and whitespace before a lookup": lambda X: [
        X.town.str.lower(),
        X.town.str.strip().str.upper(),
        X.town.str.title().str.strip(),
        X.town.str.lstrip("O ").str.rstrip(),
        X.town.str.lower().str.strip().map({"oslo": 1, "straße": 2, "οδος": 3}),
        X.town.str.capitalize(),
    ],
    "case and whitespace as values": lambda X: [
        X.town.str.upper().str.len(),
        X.name.str.strip().str.lower().str.split(",").str[-1],
        X.town.str.title().str.split(" ").str[0],
        X.town.str.casefold().str.strip() == X.tier.str.lower(),
    ],
    "tests of text": lambda X: [
        X.name.str.contains("Mrs", na=False),
        X.name.str.contains(r"\b(?:mr|dr)\b", case=False, na=True),
        X.name.str.lower().str.contains("miss|[ø]", na=False),
        X.amount.str.contains("$", regex=False).astype(float),
        X.code.str.startswith(("A", "B"), na=False),
        X.code.str.endswith("7", na=False),
        X.code.str.match(r"[A-C]\d", na=False),
        X.code.str.fullmatch(r"\w+$", na=False),
        *(getattr(X.code.fillna("").str, name)() for name in ("isdigit", "isalpha", "isalnum", "isspace")),
        X.town == X.tier,
    ],
    "lengths and counts": lambda X: [
        X.name.str.len(),
        (X.name.fillna("") + "x" * 300).str.len(),
        X.name.str.count(","),
        X.name.str.count(r"[A-Z]"),
        X.name.str.split().str.len(),
        X.name.str.split(", ").str.len(),
        X.name.str.find("."),
    ],
    "slices": lambda X: [
        *(X.code.str[key] for key in (0, -1, 2, -2, slice(2), slice(1, 3), slice(-2, None), slice(1, None))),
        X.code.str.slice(1, -1),
        X.code.fillna("").str[:1],
        X.code.str.removeprefix("A").str.removesuffix("7"),
    ],
    "split": lambda X: [
        *(X.name.str.split(", ").str[i] for i in (0, 1, -1, -2)),
        X.name.str.split().str.get(1),
        X.name.str.split(" ", n=1, expand=True),
        X.stamp.str.split("T", expand=True)[1],
    ],
    "replacing in text": lambda X: [
        X.name.str.replace(", ", "-"),
        X.name.str.replace(r"\s+", "_", regex=True),
        X.code.str.replace(r"\D", "", regex=True),
        X.code.str.replace(r"^[A-Z]+", "", regex=True),
        X.code.str.replace(r"^[A-Z]", "#", regex=True),
        X.code.str.replace(r"\d+$", "#", regex=True),
        X.name.str.split(r"[,.]\s*").str[1],
        X.name.str.replace("mr", "", case=False),
    ],
    "extract": lambda X: [
        X.name.str.extract(r" ([A-Za-z]+)\.", expand=False),
        X.name.str.extract(r",\s*([^\.]*)\s*\."),
        X.name.str.extract(r", (.*?)\."),
        X.code.str.extract(r"(?P<letters>[A-Z]+)(?P<digits>\d+)"),
    ],
    "joined text": lambda X: [
        X.town + "/" + X.tier,
        X.town.str.lower() + X.tier,
        X.town.str.cat(X.tier, sep="-", na_rep="?"),
        X[["town", "tier"]].fillna("").agg("_".join, axis=1),
        (X.town + " " + X.tier).str.len(),
    ],
    "date fields": lambda X: [
        getattr(X.day.dt, name)
        for name in (
            *("year", "month", "day", "hour", "minute", "second", "dayofweek", "dayofyear", "quarter", "days_in_month"),
            *("is_leap_year", "is_month_start", "is_month_end", "is_quarter_start", "is_quarter_end", "is_year_start"),
            "is_year_end",
        )
    ],
    "date methods": lambda X: [
        X.day.dt.isocalendar().astype(float),
        X.day.dt.day_name(),
        X.day.dt.month_name(),
        X.day.dt.strftime("%Y-%m %a"),
        X.day.dt.floor("6h").dt.hour,
        X.day.dt.tz_localize(None).astype("int64") // 10**9,
        pd.DatetimeIndex(X.day).month,
    ],
    "date arithmetic": lambda X: [
        (X.day - pd.to_datetime(X.iso)).dt.days,
        (pd.Timestamp("2030-01-01") - X.day).dt.total_seconds(),
        (X.day - datetime(2020, 1, 1)) / np.timedelta64(1, "D"),
        (X.day + pd.to_timedelta(X["count"], unit="D")).dt.weekday,
        (X.day - X.day.dt.normalize()).dt.seconds,
        X.day > "2021-06-01",
    ],
    "parsing dates": lambda X: [
        pd.to_datetime(X.iso).dt.dayofyear,
        X.iso.astype("datetime64[ns]").dt.strftime("%j"),
        (pd.to_datetime(X.stamp, errors="coerce") - pd.Timestamp(0)).dt.total_seconds(),
        pd.to_datetime(X.american, format="%m/%d/%y %H:%M", errors="coerce").dt.minute,
        pd.to_datetime(X.spelled, format="%b-%Y").dt.month,
        pd.to_datetime(20_240_200 + X["count"], format="%Y%m%d", errors="coerce").dt.weekday,
        pd.to_datetime(X["count"] * 86_400, unit="s").dt.day,
        pd.to_datetime({"year": 2024, "month": X["count"], "day": 30}, errors="coerce").dt.weekday,
    ],
    "apply to values": lambda X: [
        X.price.apply(lambda x: 0 if x < 10 else x - 10 if x < 30 else np.nan),
        X["count"].map(lambda n: "few" if n in (0, 1) else "many"),
        X["count"].apply(lambda n: (n > 0) + (n > 2)),
        X.delta.apply(abs).transform("sqrt"),
        X.delta.apply(lambda x: max(min(x, 1), -1)),
        X.delta.apply(lambda x: int(x * 3) if x == x else -1),
        X.price.apply(lambda x: round(x / 8, 2)),
        X.price.apply(lambda x: 0 if math.isnan(x) else math.floor(x) + math.sqrt(x)),
        X.price.apply(partial(np.clip, a_min=1, a_max=9)),
        X.price.apply(lambda x, limit: x > limit, args=(20,)),
        X[NUMBERS].map(lambda x: x > 1),
        X[NUMBERS].apply(lambda column: column * 2),
        np.vectorize(lambda a, b: a if a > b else 0.0)(X.price, X.delta),
    ],
    "apply to text": lambda X: [
        X.town.apply(lambda s: s.strip().lower() if isinstance(s, str) else "none"),
        X.town.apply(lambda s: 1 if s is np.nan or s is None else 0),
        X.code.apply(lambda s: 0 if type(s) is float else len(s)),
        X.code.apply(lambda s: str(s)[0]),
        X.name.apply(lambda s: any(word in str(s) for word in ("Mrs", "Miss"))),
        X.name.fillna("a, b.").apply(lambda s: s.split(",")[-1].split(".")[0].strip()),
        X.name.fillna("").apply(lambda s: len(s.split()) + s.count(".") + ("Mr." in s.split(" "))),
        X.name.fillna("").apply(lambda s: " ".join(s.split())),
        X.name.fillna("").apply(lambda s: "<" + "_".join(s.split(", "))),
        X.town.map(str.upper, na_action="ignore"),
    ],
    "characters": lambda X: [
        X.name.fillna("").apply(lambda s: sum(c.isupper() + 2 * (c == ",") for c in s)),
        X.code.fillna("").apply(lambda s: any(c.isdigit() for c in s) + all(c.isalpha() for c in s)),
        X.name.str.translate(str.maketrans(",.", "  ", "()")),
        X.code.str.isupper().astype(float),
        X.code.fillna("").str.islower(),
        X.tier.apply(lambda s: ord(s[0])),
    ],
    "apply with tables": lambda X: [
        X.town.apply(lambda s: RATES.get(s, -1)),
        X.town.apply(lambda s: 2 * MEANS[s] if s in MEANS else MEANS.get(s, 0)),
        X.town.apply(lambda s: s in MEANS.index),
        X.town.apply(lambda s: s in TOP),
        TOP.get_indexer(X.town),
        X.town.apply(lambda s: s if s in {"Oslo", "Rome"} else "other"),
        X.tier.apply(lambda s: {"basic": 1, "plus": 5}.get(s, 0)),
        X["count"].apply(lambda n: ("a", "b", "c")[n % 3 - 1]),
        X["count"].apply(lambda n: DUMMIES[n % 4]),
        X.apply(lambda row: BY_PAIR.get((row.town, row.tier), row.price), axis=1),
    ],
    "apply with re": lambda X: [
        X.name.fillna("").apply(lambda s: match.group(1) if (match := TITLE.search(s)) else ""),
        X.name.fillna("").apply(lambda s: len(re.findall(r"[a-z]+", s))),
        X.code.fillna("").apply(lambda s: re.sub(r"\d+", "#", s)),
        X.code.fillna("").apply(lambda s: bool(re.match("[AB]", s))),
    ],
    "apply to rows": lambda X: [
        X.apply(lambda row: row["price"] / row["delta"] if row["delta"] else 0, axis=1),
        X[NUMBERS].apply(lambda row: row.price / row.delta, axis=1),
        X.apply(lambda row: f"{row.tier}-{row['count']}", axis=1),
        X[NUMBERS].apply(lambda row: row[["price", "delta"]].max() + row.isna().sum(), axis=1),
        X.apply(lambda row: pd.Series({"a": row.price + 1, "b": row.member}), axis=1).astype(float),
        X.apply(lambda row: (row.price, row["count"] % 2), axis=1, result_type="expand"),
        X.day.apply(lambda day: -1 if pd.isna(day) else day.year + day.weekday()),
    ],
    "loops over rows": lambda X: [
        np.array([1 if x > 20 else 0 for x in X.price]),
        pd.Series([a * b for a, b in zip(X.price, X.delta, strict=True)], index=X.index),
        np.array([row.price for row in X.itertuples()]),
        pd.DataFrame([{"a": row["delta"] * 2} for _, row in X.iterrows()]),
    ],
}

WITHIN_ROUNDING |= {
    "logarithms": lambda X: [f(X.price) for f in (np.log, np.log1p, np.log2, np.log10, np.cbrt, math_log)],
    "exponentials": lambda X: [f(X.delta) for f in (np.exp, np.expm1, np.exp2, special.expit)] + [X.price**X.delta],
    "trigonometry": lambda X: [f(X.delta * 50) for f in (np.sin, np.cos, np.tan, np.arctan)],
    "inverse trigonometry": lambda X: [np.arcsin(X.delta), np.arccos(X.delta), np.arctan2(X.delta, X["count"])],
    "hyperbolic": lambda X: [f(X.delta) for f in (np.sinh, np.cosh, np.tanh, np.arcsinh, np.arctanh)],
    "Box-Cox": lambda X: [special.boxcox1p(X.price, 0.15), special.inv_boxcox(X.price, 0.5), np.hypot(X.price, 2)],
    "spread along a row": lambda X: [X[NUMBERS].std(axis=1), np.var(X[NUMBERS].values, axis=1)],
    "moments along a row": lambda X: [
        X[[*NUMBERS, "small"]].skew(axis=1),
        X[[*NUMBERS, "small"]].kurtosis(axis=1),
        special.softmax(X[NUMBERS].values, axis=1),
        stats.yeojohnson(X.delta.fillna(0), 0.5),
        normalize(X[NUMBERS].fillna(0)),
        stats.boxcox(X.price.fillna(1), 0.3),
    ],
    "products and distances": lambda X: [
        X[["price", "delta"]].values @ CENTERS,
        X[["price", "delta"]].dot(LIMITS),
        np.linalg.norm(X[["price", "delta"]].values[:, None, :] - CENTERS, axis=2),
        euclidean_distances(X[["count", "small"]], CENTERS + 0.5),
        rbf_kernel(X[["count", "small"]], CENTERS, gamma=1e-3),
        np.interp(X.price, [0, 10, 30], [0, 1, 5]),
    ],
}


EXACT |= {
    "text cut where a search points": lambda X: [
        X.name.fillna("").apply(lambda text: text[: text.find(",")] + "|" + text[text.rfind(" ") + 1 :]),
        X.code.fillna("").apply(lambda text: text[text.index("/") - 1] if "/" in text else text[len(text) // 2 :]),
        X.name.str.rfind(", "),
    ],
    "text parts joined": lambda X: [X.name.str.split().str.join("_"), X.code.fillna("").str.split("/").map("-".join)],
    "floats as text": lambda X: [X[["price", "delta"]].astype(str).apply(lambda column: column.str.len())],
    "lists of text for a binarizer": lambda X: [
        TAGS.transform(X.name.fillna("").str.split(", ")),
        TAGS.transform(X.name.apply(lambda s: [p.strip().lower() for p in s.split(",")] if isinstance(s, str) else [])),
        TAGS.transform(X.town.fillna("").apply(lambda s: [p.upper() for p in s.split() if p.strip()])),
        TAGS.transform(X.tier.apply(lambda tier: [tier, "ROME"])),
    ],
    "types in a column of text and numbers": lambda X: [
        X.town.astype(object).fillna("?").replace(RANKS | {"Oslo": 7}).apply(lambda v: v if type(v) is int else -1),
        X.code.astype(object).fillna(0.5).apply(lambda v: len(v) if isinstance(v, str) else v),
    ],
    "dates in UTC": lambda X: [
        pd.to_datetime(X.logged).dt.tz_convert("+09:00").dt.hour,
        pd.to_datetime(X.logged, errors="coerce").dt.day,
        pd.to_datetime(X.logged, format="%Y-%m-%d %H:%M:%S %Z").dt.minute,
        pd.to_datetime(X.logged, format="%Y-%m-%d %H:%M:%S UTC").dt.second,
    ],
    "dates cast to coarser units": lambda X: [
        ((X.day - pd.Timestamp("2001-01-01")) / 7).astype("timedelta64[s]").dt.total_seconds(),
        (X.day - pd.Timestamp("2001-01-01")).fillna(pd.Timedelta(0)).values.astype("timedelta64[D]").astype(int),
        X.day.astype("datetime64[s]").dt.second,
    ],
    "single dates": lambda X: [
        X.stamp.fillna("?").apply(partial(or_zero, lambda text: datetime.fromisoformat(text).hour)),
        X.iso.fillna("?").apply(partial(or_zero, lambda text: (date.fromisoformat(text) - date(2000, 1, 1)).days)),
        X.stamp.fillna("?").apply(partial(or_zero, lambda text: pd.Timestamp(text).dayofweek)),
        X.iso.fillna("?").apply(partial(or_zero, lambda text: pd.to_datetime(text).month)),
        X.small.apply(partial(or_zero, lambda day: datetime(2023, 2, day, 5).weekday())),
        X.small.apply(partial(or_zero, lambda n: pd.Timestamp(year=2024, month=n, day=31).dayofyear)),
        X.small.apply(lambda n: (date(2024, 1, 1) + timedelta(days=n, hours=0)).month),
        X.small.apply(lambda n: (pd.Timestamp("2024-01-01") + pd.Timedelta(hours=n)).day),
    ],
    "argsort": lambda X: [
        order := np.argsort(X[NUMBERS].to_numpy(), axis=1, kind="stable"),
        np.take_along_axis(X[NUMBERS].to_numpy(), order[:, ::-1][:, :2], axis=1),
        X[NUMBERS].to_numpy()[np.arange(len(X)), order[:, 0] - 3],
        X[NUMBERS].to_numpy()[np.arange(len(X))[:, None], order[:, 1:]],
    ],
    "quantiles of many values": lambda X: [
        np.percentile(many := np.column_stack([X.price, *(X.delta * i % 1 for i in range(40))]), [5, 50], axis=1).T,
        np.nanquantile(np.c_[many, np.ones(len(X))], 0.3, axis=1),
    ],
}


@exact
def an_index_made_of_a_column(X):
    first, second = X.set_index("day"), X.copy()
    first["hour"], first["is_weekend"] = first.index.hour, first.index.dayofweek >= 5
    second.set_index("iso", inplace=True)
    second.index = pd.to_datetime(second.index)
    second["week"] = second.index.isocalendar().week
    assert isinstance(second.index, pd.DatetimeIndex)
    return [
        first[["hour", "is_weekend"]],
        second.week,
        second.reset_index().iso.dt.year,
        X.set_index("town").index.map(RATES),
    ]


def or_zero(function, value):
    try:
        return function(value)
    except ValueError:
        return 0


@exact
def a_turn_for_each_group(X):
    first, second, third = pd.Series(np.nan, X.index), np.zeros(len(X)), np.zeros(len(X))
    for town, part in X.groupby("town"):
        first.loc[part.index] = part.price * RATES.get(town, -1)
    for key, positions in X.groupby(["town", "tier"]).indices.items():
        second[positions] = BY_PAIR.get(key, 9)
    for tier in sorted(X.tier.unique()):
        third[X.tier == tier] = X.delta[X.tier == tier] + RANKS.get(tier, 0)
    parts = []
    for tier, part in X.groupby("tier"):
        parts.append(part.price * RANKS.get(tier, 3))
    return [first, second, third, pd.concat(parts).sort_index(), pd.concat(parts).reindex(X.index)]


def math_log(column):
    return column.apply(lambda x: math.log(x, 3) if x > 0 else 0)


@exact
def assignments(X):
    X["a"], X[["b", "c"]] = 1, X[["price", "delta"]] * 2
    X.loc[X.member, "b"] = 0
    X.loc[X.price > 20, ["b", "c"]] = X[["b", "c"]] + 1
    X.loc[X.delta < 0, "new"] = X.loc[X.delta < 0, "price"] * 2
    X.loc[X[X.town.isna()].index, "town"] = "nowhere"
    X.loc[:, "a"] += X["count"]
    X["part"] = X.price[X.member]
    X.iloc[:, 0] = X.iloc[:, 0].fillna(3)
    X.insert(0, "first", X.pop("delta"))
    del X["tier"]
    X.drop(columns=["name"], inplace=True)
    X.fillna({"c": 0}, inplace=True)
    return X[["first", "price", "a", "b", "c", "new", "town", "part"]]


@exact
def changes_to_a_column_of_the_input(X):
    X["price"].fillna(0, inplace=True)  # it reaches X only before pandas 3
    column = X["delta"].copy()
    column[column < 0] = 0
    column *= 2
    return [X.price, column]


@exact
def writes_into_an_array(X):
    values = X[NUMBERS].to_numpy(float, copy=True)
    values[np.isnan(values)] = -1
    view = values[:, 0]
    view[view > 20] = 20
    values[values[:, 1] < 0, 2] = 7
    values[:, [1, 2]] += 1
    ratio = np.divide(values[:, 0], values[:, 2], out=np.zeros(len(values)), where=values[:, 2] != 0)
    return [values, ratio]


@exact
def guards(X):
    X = X.copy() if isinstance(X, pd.DataFrame) and hasattr(X, "columns") and not sparse.issparse(X) else None
    if len(X) == 0 or X.empty or not pd.api.types.is_numeric_dtype(X["price"]):
        raise ValueError("no data")
    if X["price"].isna().any():
        X["price"] = X["price"].fillna(0)
    logging.getLogger(__name__).debug(f"{len(X)} rows, {X.price.mean():.1f}, {X.isna().sum()}, {time.time()}", X.head())
    return reduce(lambda a, b: a + b, (X[name] for name in X if name in NUMBERS))


@exact
def errors_that_a_function_catches(X):
    def parsed(text):
        try:
            return 1 / float(text)
        except (ValueError, ZeroDivisionError):
            return -1.0

    def side(code):
        try:
            _, result = code.split("/")
        except (ValueError, AttributeError):
            return "none"
        return result

    return [X.amount.apply(parsed), X.code.apply(side)]


@exact
def loops_that_index_the_current_row(X):
    halves = np.zeros(len(X))
    for i in range(len(X)):
        halves[i] = X["price"].iloc[i] / 2 if X.iloc[i]["member"] else X.delta.values[i]
    for label, row in X.iterrows():
        if row["price"] > 20:
            X.at[label, "price"] = 20 + X.loc[label, "delta"]
    return [halves, X.price]


@exact
def columns_of_a_split(X):
    X[["left", "right"]] = (X.tier + "/" + X.town).str.split("/", expand=True)
    return X[["left", "right"]]
