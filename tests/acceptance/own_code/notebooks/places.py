"""Houses, trips, weather and goods."""

import math
from datetime import datetime

import numpy as np
import pandas as pd
from scipy.special import boxcox1p
from scipy.stats import skew
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from .common import Step, cat, fitted, job, lgbm, prep, split, table, xgb


@job
def ames_totals_and_skew():
    class Houses(Step):
        def fit(self, X, y=None):
            numeric = X.dtypes[X.dtypes.map(pd.api.types.is_numeric_dtype)].index
            skewness = X[numeric].apply(lambda x: skew(x.dropna()))
            self.skewed_ = skewness[abs(skewness) > 0.75].index
            return self

        def transform(self, X):
            X = X.copy()
            X["TotalSF"] = X["Total_Bsmt_SF"] + X["First_Flr_SF"] + X["Second_Flr_SF"]
            X["Baths"] = X["Full_Bath"] + (0.5 * X["Half_Bath"])
            X["haspool"] = X["Pool_Area"].apply(lambda x: 1 if x > 0 else 0)
            X["Remodeled"] = (X["Year_Remod_Add"] != X["Year_Built"]) * 1
            X["Mo_Sold"] = X["Mo_Sold"].astype(str)
            X["Year_Sold"] = X["Year_Sold"].apply(str)
            X["PorchTypes"] = X[["Wood_Deck_SF", "Open_Porch_SF", "Screen_Porch"]].gt(0.0).sum(axis=1)
            X["Kind"] = X.MS_SubClass.str.split("_", n=1, expand=True)[0]
            X["Mas_Vnr_Type"] = X["Mas_Vnr_Type"].fillna("None")
            for feat in self.skewed_:
                X[feat] = boxcox1p(X[feat].abs(), 0.15)
            return X

    train, test, y = split(table("modeldata", "ames", rows=700), "Sale_Price")
    model = TransformedTargetRegressor(make_pipeline(Houses(), prep(), xgb()), func=np.log1p, inverse_func=np.expm1)
    return model.fit(train, y), test


@job
def attributes_added_by_position():
    beds_ix, baths_ix, sqft_ix = 0, 1, 2

    class CombinedAttributesAdder(Step):
        def __init__(self, add_baths_per_bed=True):
            self.add_baths_per_bed = add_baths_per_bed

        def transform(self, X):
            sqft_per_room = X[:, sqft_ix] / (X[:, beds_ix] + X[:, baths_ix])
            if self.add_baths_per_bed:
                return np.c_[X, sqft_per_room, X[:, baths_ix] / X[:, beds_ix]]
            return np.c_[X, sqft_per_room]

    def column_ratio(X):
        return X[:, [0]] / X[:, [1]]

    ratio = FunctionTransformer(column_ratio, feature_names_out=lambda step, names: ["ratio"])
    columns = ColumnTransformer(
        [
            (
                "num",
                make_pipeline(SimpleImputer(), CombinedAttributesAdder(), StandardScaler()),
                ["beds", "baths", "sqft"],
            ),
            ("ratio", make_pipeline(SimpleImputer(), ratio, StandardScaler()), ["sqft", "beds"]),
            ("cat", OneHotEncoder(handle_unknown="ignore"), ["type"]),
        ]
    )
    return fitted(split(table("modeldata", "Sacramento"), "price"), columns, RandomForestRegressor(10, random_state=0))


@job
def haversine_bearing_and_rotation():
    def haversine(lat1, lng1, lat2, lng2):
        lat1, lng1, lat2, lng2 = map(np.radians, (lat1, lng1, lat2, lng2))
        d = np.sin((lat2 - lat1) * 0.5) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lng2 - lng1) * 0.5) ** 2
        return 2 * 6371 * np.arcsin(np.sqrt(d))

    class Geo(Step):
        def fit(self, X, y=None):
            coords = X[["latitude", "longitude"]].values
            self.pca_, self.kmeans_ = PCA().fit(coords), KMeans(5, n_init=2, random_state=0).fit(coords)
            return self

        def transform(self, X):
            X = X.copy()
            coords = X[["latitude", "longitude"]].values
            X["to_capitol"] = haversine(X["latitude"].values, X["longitude"].values, 38.5766, -121.4934)
            X["bearing"] = np.degrees(np.arctan2(X.longitude + 121.4934, X.latitude - 38.5766))
            X["rot_45"] = X.latitude * math.cos(math.pi / 4) + X.longitude * math.sin(math.pi / 4)
            X["pca0"], X["pca1"] = self.pca_.transform(coords).T
            X["cluster"] = self.kmeans_.predict(coords)
            X["cell"] = X.latitude.round(1).astype(str) + "_" + X.longitude.round(1).astype(str)
            return X

    return fitted(split(table("modeldata", "Sacramento"), "price"), Geo(), prep(), lgbm())


@job
def hotel_calendar():
    def season(month):
        if month in [12, 1, 2]:
            return "winter"
        elif month in [3, 4, 5]:
            return "spring"
        elif month in [6, 7, 8]:
            return "summer"
        return "autumn"

    class Calendar(Step):
        holidays = pd.to_datetime(["2016-12-25", "2017-01-01", "2017-04-16"])

        def fit(self, X, y=None):
            self.start_ = pd.to_datetime(X["arrival_date"]).min()
            return self

        def transform(self, X):
            X = X.copy()
            X["arrival_date"] = pd.to_datetime(X["arrival_date"], format="%Y-%m-%d")
            X["week"] = X["arrival_date"].dt.isocalendar().week.astype(int)
            X["weekend"] = X["arrival_date"].dt.dayofweek.isin([5, 6]).astype(int)
            X["season"] = X["arrival_date"].dt.month.apply(season)
            X["elapsed"] = (X["arrival_date"] - self.start_).dt.days
            X["holiday"] = X["arrival_date"].isin(self.holidays).astype(int)
            X["booked_month"] = (X["arrival_date"] - pd.to_timedelta(X["lead_time"], unit="d")).dt.month
            X["moved"] = np.where(X["reserved_room_type"] == X["assigned_room_type"], 0, 1)
            X["family"] = ((X.adults > 0) & (X.children + X.babies > 0)).astype("uint8")
            return X.drop("arrival_date", axis=1)

    return fitted(split(table("modeldata", "hotel_rates"), "avg_price_per_room"), Calendar(), prep(), xgb())


@job
def date_parts_by_name():
    def add_datepart(df, fldname):
        df = df.copy()
        fld = df[fldname]
        if not pd.api.types.is_datetime64_any_dtype(fld):
            df[fldname] = fld = pd.to_datetime(fld)
        for n in ["Year", "Month", "Day", "Dayofweek", "Dayofyear", "Is_month_end", "Is_year_start", "Hour"]:
            df[n] = getattr(fld.dt, n.lower())
        df["Elapsed"] = fld.astype(np.int64) // 10**9
        df["wind_x"] = df.wind_speed * np.cos(np.deg2rad(df.wind_dir))
        df.drop(fldname, axis=1, inplace=True)
        return df

    frame = table("nycflights13", "weather", "temp time_hour wind_dir wind_speed humid pressure")
    step = FunctionTransformer(add_datepart, kw_args={"fldname": "time_hour"})
    return fitted(split(frame, "temp"), step, HistGradientBoostingRegressor(max_iter=20))


@job
def cycles_in_a_column_transformer():
    def sin_transformer(period):
        return FunctionTransformer(lambda x: np.sin(x / period * 2 * np.pi))

    def cos_transformer(period):
        return FunctionTransformer(lambda x: np.cos(x / period * 2 * np.pi))

    columns = make_column_transformer(
        (OrdinalEncoder(), ["origin"]),
        (sin_transformer(12), ["month"]),
        (cos_transformer(12), ["month"]),
        (sin_transformer(24), ["hour"]),
        (cos_transformer(24), ["hour"]),
        remainder="passthrough",
    )
    return fitted(split(table("nycflights13", "weather", "temp origin month hour humid"), "temp"), columns, lgbm())


@job
def flight_times_as_text():
    class Schedule(Step):
        def fit(self, X, y):
            self.stats_ = (
                y.groupby([X.origin, X.carrier]).agg(["mean", "std", "count"]).add_prefix("delay_").reset_index()
            )
            return self

        def transform(self, X):
            X = X.merge(self.stats_, on=["origin", "carrier"], how="left")
            clock = X["sched_dep_time"].astype(str).str.zfill(4)
            X["dep_hour"] = clock.str[:2].astype(int)
            X["part"] = pd.cut(X["dep_hour"], bins=[-1, 5, 11, 17, 23], labels=["night", "am", "pm", "eve"])
            X["date"] = pd.to_datetime(X[["year", "month", "day"]])
            X["dow"] = X["date"].dt.day_name().astype("category")
            X["route"] = (X["origin"] + "-" + X["dest"]).astype("category")
            return X.drop(columns=["date", "origin", "dest", "carrier"])

    frame = table("nycflights13", "flights", "arr_delay year month day sched_dep_time carrier origin dest distance")
    return fitted(split(frame, "arr_delay"), Schedule(), lgbm())


@job
def timestamps_parsed_one_by_one():
    def clock(df):
        df = df.copy()
        df["sent"] = df["time"].apply(lambda x: datetime.strptime(x, "%Y-%m-%dT%H:%M:%SZ"))
        df["hour"] = df["sent"].apply(lambda x: x.hour)
        df["weekday"] = [d.weekday() for d in df["sent"]]
        df["month"] = df["time"].apply(lambda x: int(x.split("-")[1]))
        df["winner"] = df["winner"].apply(lambda x: {"yes": 1, "no": 0}[x])
        return df.drop(columns=["sent", "time"])

    frame = table("openintro", "email", "spam time winner num_char line_breaks")
    return fitted(split(frame, "spam"), FunctionTransformer(clock), xgb(True))


@job
def car_brands():
    class Brand(Step):
        def transform(self, X):
            X = X.copy()
            X.insert(0, "brand", X["name"].apply(lambda x: x.split(" ")[0]))
            X.brand = X.brand.str.lower()
            X["brand"] = X["brand"].replace({"vw": "volkswagen", "toyouta": "toyota", "chevy": "chevrolet"})
            X["wagon"] = X["name"].str.endswith("(sw)")
            X["origin"] = X["origin"].map({1: "USA", 2: "Europe", 3: "Japan"})
            X["power"] = X.eval("horsepower / weight")
            X["age"] = 2020 - (1900 + X.pop("year"))
            del X["name"]
            return X

    return fitted(split(table("ISLR", "Auto"), "mpg"), Brand(), prep(), cat())


@job
def catboost_on_crossed_text():
    def crosses(df):
        df = df.copy()
        df[["gearbox", "gears"]] = df["trans"].str.rstrip(")").str.split("(", expand=True)
        df["make_class"] = df["manufacturer"].astype(str) + "__" + df["class"].astype(str)
        df["cyl"] = df["cyl"].astype(str)
        return df[["gearbox", "gears", "make_class", "cyl", "displ"]]

    train, test, y = split(table("ggplot2", "mpg"), "hwy")
    model = cat(cat_features=["gearbox", "gears", "make_class", "cyl"])
    return *fitted((train, test, y), FunctionTransformer(crosses), model), train


@job
def text_statistics_of_titles():
    def statistics(titles):
        return pd.DataFrame(
            {
                "chars": titles.str.len(),
                "words": titles.str.split().map(len),
                "capitals": titles.apply(lambda t: sum(1 for c in t if c.isupper())),
                "has_digit": titles.str.contains(r"\d").astype(int),
                "article": titles.str.endswith((", The", ", A")).astype(int),
                "marks": titles.apply(lambda t: t.count("!") + t.count("?")),
            }
        )

    columns = make_column_transformer((FunctionTransformer(statistics), "title"), remainder="passthrough")
    return fitted(split(table("ggplot2movies", "movies", "rating title year length votes"), "rating"), columns, lgbm())


@job
def cleaned_text_into_tfidf():
    class Clean(Step):
        def transform(self, X):
            text = X["title"].fillna("") + " " + X["medium"].fillna("")
            return text.str.lower().str.replace(r"[^a-z\s]", " ", regex=True).str.strip()

    frame = table("modeldata", "tate_text", "year title medium")
    return fitted(split(frame, "year"), Clean(), TfidfVectorizer(max_features=60), lgbm())


@job
def winsorized_array():
    class Winsorizer(Step):
        def fit(self, X, y=None):
            self.low_, self.high_ = np.percentile(X, [5, 95], axis=0)
            self.mean_, self.std_ = np.mean(X, axis=0), np.std(X, axis=0)
            return self

        def transform(self, X):
            X = np.array(X, dtype=np.float64)
            for i in range(X.shape[1]):
                X[X[:, i] < self.low_[i], i] = self.low_[i]
                X[:, i] = np.minimum(X[:, i], self.high_[i])
            z = (X - self.mean_) / self.std_
            return np.concatenate([z, z.std(axis=1).reshape(len(X), 1), (X[:, 3] / X[:, 0])[:, np.newaxis]], axis=1)

    train, test, y = split(table("modeldata", "concrete"), "compressive_strength")
    return fitted((train.to_numpy(), test.to_numpy(), y), Winsorizer(), xgb())


@job
def boosted_residuals_and_a_floor():
    class BoostedHybrid(BaseEstimator, RegressorMixin):
        def __init__(self, trend, rest):
            self.trend, self.rest = trend, rest

        def fit(self, X, y):
            self.trend_ = clone(self.trend).fit(X[["distance", "hour"]], y)
            self.rest_ = clone(self.rest).fit(X, y - self.trend_.predict(X[["distance", "hour"]]))
            return self

        def predict(self, X):
            prediction = pd.Series(self.trend_.predict(X[["distance", "hour"]]), index=X.index)
            prediction += self.rest_.predict(X)
            return prediction.clip(lower=15.0).to_numpy()

    train, test, y = split(table("modeldata", "deliveries"), "time_to_delivery")
    return BoostedHybrid(Ridge(), make_pipeline(prep(), xgb())).fit(train, y), test


@job
def a_model_for_each_group():
    class PerGroup(BaseEstimator, RegressorMixin):
        def fit(self, X, y):
            self.models_ = {k: lgbm().fit(g.drop(columns="origin"), y.loc[g.index]) for k, g in X.groupby("origin")}
            return self

        def predict(self, X):
            predictions = np.zeros(len(X))
            for key, model in self.models_.items():
                mask = (X["origin"] == key).values
                if mask.sum() > 0:
                    predictions[mask] = model.predict(X.loc[mask].drop(columns="origin"))
            return predictions

    train, test, y = split(table("nycflights13", "weather", "temp origin month hour humid"), "temp")
    return PerGroup().fit(train, y), test
