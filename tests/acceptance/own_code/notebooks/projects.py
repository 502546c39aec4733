"""Feature code as course and portfolio projects write it."""

import logging
import sys
from abc import ABC, abstractmethod
from copy import deepcopy
from datetime import date, timedelta
from math import asin, cos, radians, sin, sqrt

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    RobustScaler,
)
from sklearn.tree import DecisionTreeClassifier

from .common import Step, cat, fitted, job, lgbm, prep, split, table, xgb

CONFIG = {"features": {"log": ["Income", "Assets"], "drop": ["Records"]}, "limits": {"Age": (21, 65)}}
REGIONS = {"west": ["CA", "NV", "WA", "OR"], "south": ["TX", "FL", "GA"], "east": ["NY", "NJ", "MA", "PA"]}


def credit():
    return split(table("modeldata", "credit_data"), "Status", "bad")


def churn():
    return split(table("modeldata", "wa_churn"), "churn", "Yes")


def diamonds():
    return split(table("ggplot2", "diamonds"), "price")


@job
def errors_wrapped_in_a_custom_exception():
    class CustomException(Exception):
        def __init__(self, error, detail):
            super().__init__(f"{error} at line {detail.exc_info()[2].tb_lineno}")

    class FeatureEngineering(Step):
        def __init__(self):
            logging.info("feature engineering started")

        def transform_data(self, df):
            try:
                df.drop(CONFIG["features"]["drop"], axis=1, inplace=True)
                for col in CONFIG["features"]["log"]:
                    df[col] = np.log(df[col] + 1)
                for col, (low, high) in CONFIG["limits"].items():
                    df.loc[df[col] > high, col] = high
                    df.loc[df[col] < low, col] = low
                logging.info(f"columns: {df.columns.tolist()}\n{df.head().to_string()}")
                return df
            except Exception as e:
                raise CustomException(e, sys) from e

        def transform(self, X, y=None):
            return self.transform_data(X.copy())

    return fitted(credit(), FeatureEngineering(), prep(), xgb(True))


@job
def an_abstract_base_without_base_estimator():
    class Base(TransformerMixin, ABC):
        @abstractmethod
        def engineer(self, X): ...

        def fit(self, X, y=None):
            self._names = self.engineer(X).columns.tolist()
            return self

        def transform(self, X, y=None):
            return self.engineer(X)[self._names]

    class Volume(Base):
        def engineer(self, X):
            X = deepcopy(X)
            X["volume"] = X.x * X.y * X.z
            X["density"] = X.carat / X.volume.where(X.volume > 0)
            X["symmetry"] = (X.x - X.y).abs()
            return X

    return fitted(diamonds(), Volume(), prep(), lgbm())


@job
def date_parts_as_strings():
    class DateTransformer(Step):
        def transform(self, X, y=None):
            X = X.copy()
            X["year"], X["month"], X["dow"] = X.date.dt.year, X.date.dt.month, X.date.dt.dayofweek
            return X.drop("date", axis=1).astype(str)

    frame = table("modeldata", "Chicago", "ridership date temp")
    frame["date"] = pd.to_datetime(frame["date"])
    dates = make_pipeline(DateTransformer(), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((dates, ["date"]), remainder="passthrough")
    return fitted(split(frame, "ridership"), columns, RandomForestRegressor(10, max_depth=8, random_state=0))


@job
def conversion_to_dates_in_a_step_of_its_own():
    class ToDatetime(Step):
        def transform(self, X):
            return X.assign(arrival_date=pd.to_datetime(X["arrival_date"], errors="coerce", utc=True))

    class Elapsed(Step):
        def transform(self, X):
            X = X.copy()
            X["weeks"] = (X["arrival_date"] - pd.Timestamp("2016-01-01", tz="UTC")).dt.days // 7
            X["peak"] = X["arrival_date"].dt.month.between(6, 8)
            X["leaves_on"] = (X["arrival_date"] + timedelta(days=2)).dt.strftime("%a")
            return X.drop(columns=["arrival_date"])

    frame = table("modeldata", "hotel_rates", "avg_price_per_room arrival_date adults meal")
    return fitted(split(frame, "avg_price_per_room"), ToDatetime(), Elapsed(), prep(), xgb())


@job
def a_dict_of_regions():
    def region_of(state):
        for region, states in REGIONS.items():
            if state in states:
                return region
        return "other"

    def add(df):
        df = df.copy()
        df["region"] = df["addr_state"].map(region_of)
        df["verified"] = df["verification_status"].ne("Not_Verified").astype("int64")
        df["share"] = df["funded_amnt"].div(df["annual_inc"]).clip(0, 1).mul(100).round()
        return df.drop(columns=["addr_state", "verification_status"])

    frame = table("modeldata", "lending_club", "int_rate addr_state verification_status funded_amnt annual_inc")
    return fitted(
        split(frame, "int_rate"), FunctionTransformer(add), prep(), GradientBoostingRegressor(n_estimators=15)
    )


@job
def distance_row_by_row_with_math():
    def distance(lon1, lat1, lon2, lat2):
        lon1, lat1, lon2, lat2 = map(radians, [lon1, lat1, lon2, lat2])
        a = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
        return 6371 * 2 * asin(sqrt(a))

    class Distance(Step):
        def transform(self, X):
            X_ = X.copy()
            X_["km"] = X_.apply(lambda r: distance(r["longitude"], r["latitude"], -121.49, 38.58), axis=1)
            return X_[["km", "sqft", "beds"]]

    return fitted(split(table("modeldata", "Sacramento"), "price"), Distance(), RobustScaler(), xgb())


@job
def yes_and_no_to_numbers():
    class Binary(Step):
        def fit(self, X, y=None):
            self.cols = [c for c in X.columns if X[c].nunique() == 3 and "Yes" in set(X[c])]
            return self

        def transform(self, X):
            X = X.copy()
            X[self.cols] = X[self.cols].apply(lambda col: col.map(lambda v: 1 if v == "Yes" else 0))
            X["services"] = X[self.cols].sum(1)
            X["new"] = (X.tenure <= 6).astype(int)
            X["months"] = X.contract.map({"Month-to-month": 1, "One year": 12, "Two year": 24})
            X["gap"] = X.total_charges - X.tenure * X.monthly_charges
            return X

    return fitted(churn(), Binary(), prep(), AdaBoostClassifier(n_estimators=8, random_state=0))


@job
def outliers_to_missing_then_neighbours():
    class OutlierRemover(Step):
        def fit(self, X, y=None):
            q1, q3 = X.quantile(0.25), X.quantile(0.75)
            self.lower, self.upper = q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)
            return self

        def transform(self, X):
            X = X.copy()
            X[(X < self.lower) | (X > self.upper)] = np.nan
            return X

    data = split(table("MASS", "Pima.tr2"), "type", "Yes")
    return fitted(data, OutlierRemover(), SimpleImputer(add_indicator=True), lgbm(True))


@job
def scalers_and_encoders_wrapped_one_by_one():
    class Scale(Step):
        def __init__(self, names):
            self.names = names

        def fit(self, X, y=None):
            self.scaler_ = make_pipeline(SimpleImputer(), PowerTransformer(), MinMaxScaler()).fit(X[self.names])
            return self

        def transform(self, df):
            if set(self.names).issubset(df.columns):
                df = df.copy()
                df[self.names] = self.scaler_.transform(df[self.names])
                return df
            print("One or more features are not in the frame")
            return df

    class OneHot(Scale):
        def fit(self, X, y=None):
            self.encoder_ = OneHotEncoder(handle_unknown="ignore").fit(X[self.names])
            return self

        def transform(self, df):
            names = self.encoder_.get_feature_names_out(self.names)
            encoded = pd.DataFrame(self.encoder_.transform(df[self.names]).toarray(), columns=names, index=df.index)
            return pd.concat([encoded, df[[c for c in df.columns if c not in self.names]]], axis=1)

    steps = Scale(["Income", "Assets", "Debt"]), OneHot(["Home", "Marital", "Records", "Job"])
    return fitted(credit(), *steps, RandomForestClassifier(10, max_depth=6, random_state=0))


@job
def a_whole_preprocessor_inside_a_class():
    class Preprocessor(Step):
        def fit(self, X, y=None):
            self.columns_ = prep().fit(self._add(X))
            return self

        def _add(self, X):
            return X.assign(ltv=X.Amount / X.Price, young=X.Age.lt(30).astype(int))

        def transform(self, X):
            values = self.columns_.transform(self._add(X))
            frame = pd.DataFrame(values, columns=self.columns_.get_feature_names_out())
            frame.columns = [name.split("__")[-1] for name in frame.columns]
            return frame

    return fitted(credit(), Preprocessor(), cat(True))


@job
def a_model_class_with_its_own_preprocessing():
    class ChurnModel:
        FEATURES = ("tenure", "monthly_charges", "contract", "internet_service")

        def _prepare(self, df):
            df = df[list(self.FEATURES)].copy()
            for name in ("contract", "internet_service"):
                df[name] = df[name].astype("category")
            return df

        def fit(self, df, y):
            self.model = lgbm(True).fit(self._prepare(df), y)
            return self

        def predict_proba(self, df):
            return self.model.predict_proba(self._prepare(df))

        def predict(self, df):
            return np.where(self.predict_proba(df)[:, 1] > 0.4, 1, 0)

    train, test, y = churn()
    model = ChurnModel().fit(train, y)
    model.classes_ = np.array([0, 1])
    return model, test


@job
def ordinal_classes_from_a_regressor():
    class Rounded(BaseEstimator, ClassifierMixin):
        def fit(self, X, y):
            self.classes_ = np.unique(y)
            self.regressor_, self.cuts_ = lgbm().fit(X, y), [1.5, 2.4, 3.5, 4.6]
            return self

        def predict_proba(self, X):
            position = np.digitize(self.regressor_.predict(X), self.cuts_)
            return np.eye(len(self.classes_))[position]

        def predict(self, X):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]

    return fitted(split(table("modeldata", "attrition"), "JobLevel"), prep(), Rounded())


@job
def price_per_carat_model():
    class PerUnit(BaseEstimator, RegressorMixin):
        def __init__(self, model):
            self.model = model

        def fit(self, X, y):
            self.model.fit(X, y / X["carat"])
            return self

        def predict(self, X):
            return self.model.predict(X) * X["carat"].values

    train, test, y = diamonds()
    return PerUnit(make_pipeline(prep(), xgb())).fit(train, y), test


@job
def quantile_interval():
    class Interval(BaseEstimator):
        def fit(self, X, y):
            self.models_ = {q: lgbm(objective="quantile", alpha=q).fit(X, y) for q in (0.1, 0.5, 0.9)}
            return self

        def predict(self, X):
            return np.sort(pd.DataFrame({q: m.predict(X) for q, m in self.models_.items()}).values, axis=1)

    return fitted(diamonds(), prep(), Interval())


@job
def a_bounded_target():
    def to_logit(y):
        return np.log((y + 1) / (101 - y))

    def from_logit(z):
        return np.clip((101 * np.exp(z) - 1) / (1 + np.exp(z)), 0, 100)

    train, test, y = split(table("nycflights13", "weather", "humid temp dewp hour pressure"), "humid")
    return TransformedTargetRegressor(lgbm(), func=to_logit, inverse_func=from_logit).fit(train, y), test


@job
def voters_with_different_features():
    grades = {"Fair": 0, "Good": 1, "Very Good": 2, "Premium": 3, "Ideal": 4}
    first = FunctionTransformer(lambda d: d[["carat", "depth"]].assign(cut=d.cut.map(grades)))
    second = FunctionTransformer(lambda d: np.log1p(d.select_dtypes("number")).to_numpy())
    train, test, y = diamonds()
    voters = VotingRegressor([("a", make_pipeline(first, lgbm())), ("b", make_pipeline(second, xgb()))])
    return voters.fit(train, y), test


@job
def calibrated_pipeline_with_bins():
    def bands(X):
        X = X.copy()
        X["age_group"] = pd.cut(X["Age"], bins=[0, 25, 35, 50, 120], labels=["<25", "25-35", "35-50", "50+"])
        X["tenure"] = pd.cut(X["Seniority"], bins=[-1, 1, 5, float("inf")], labels=[0, 1, 2]).astype(int)
        X["cross"] = X["age_group"].astype(str) + "|" + X["Home"].astype(str)
        return X

    train, test, y = credit()
    model = make_pipeline(FunctionTransformer(bands), prep(), DecisionTreeClassifier(max_depth=5, random_state=0))
    return CalibratedClassifierCV(model, cv=2).fit(train, y), test


@job
def native_categories_with_rare_ones_grouped():
    class TopK(Step):
        def fit(self, X, y=None):
            self.keep_ = {c: X[c].value_counts().nlargest(8).index for c in ["country", "agent"]}
            return self

        def transform(self, X):
            X = X.copy()
            for c, keep in self.keep_.items():
                X.loc[~X[c].isin(keep), c] = "Other"
                X[c] = pd.Categorical(X[c], categories=[*keep, "Other"])
            return X

    frame = table("modeldata", "hotel_rates", "is_repeated_guest country agent lead_time")
    return fitted(split(frame, "is_repeated_guest"), TopK(), lgbm(True))


@job
def polynomial_and_selection_around_own_steps():
    columns = ColumnTransformer(
        [
            ("log", FunctionTransformer(lambda x: np.log(x + 0.01), validate=True), ["age", "water"]),
            ("poly", PolynomialFeatures(2, include_bias=False), ["cement", "fly_ash"]),
            ("bins", KBinsDiscretizer(4, encode="ordinal", strategy="uniform"), ["coarse_aggregate"]),
        ]
    )
    spread = FunctionTransformer(
        lambda a: np.hstack((a, a[:, :2].prod(axis=1, keepdims=True), np.sqrt(np.abs(a[:, -3:]))))
    )
    data = split(table("modeldata", "concrete"), "compressive_strength")
    return fitted(data, columns, spread, SelectKBest(f_regression, k=8), xgb())


@job
def words_and_numbers_in_a_sparse_matrix():
    class Combined(Step):
        def fit(self, X, y=None):
            self.vectorizer_ = CountVectorizer(max_features=30).fit(X["item"])
            return self

        def transform(self, X):
            numbers = sparse.csr_matrix(X[["sodium", "sugar"]].fillna(0).values)
            return sparse.hstack([self.vectorizer_.transform(X["item"].fillna("")), numbers]).tocsr()

    return fitted(split(table("openintro", "fastfood"), "calories"), Combined(), xgb())


@job
def a_text_selector_before_a_vectorizer():
    text = Pipeline(
        [
            ("pick", FunctionTransformer(lambda df: df["title"].values.astype("U"))),
            ("count", CountVectorizer(max_features=40)),
        ]
    )
    return fitted(split(table("ggplot2movies", "movies", "Short title length"), "Short"), text, xgb(True))


@job
def surnames_and_families():
    class Family(Step):
        def fit(self, X, y=None):
            self.sizes_ = X["Name"].str.split(",").str[0].value_counts()
            return self

        def transform(self, X):
            X = X.copy()
            X["Surname"] = [name.split(",")[0].strip() for name in X["Name"]]
            X["Size"] = X["Surname"].map(self.sizes_).fillna(1)
            X["Alone"] = X["Size"].map(lambda s: 1 if s == 1 else 0)
            X["Married"] = X["Name"].str.contains(r"\(").astype(int)
            X["Child"] = np.where(X["Age"].isnull(), -1, (X["Age"] < 14) * 1)
            return X.drop(labels=["Name", "Surname"], axis="columns")

    data = split(table("Stat2Data", "Titanic", "Survived Name PClass Age Sex"), "Survived")
    return fitted(data, Family(), prep(), HistGradientBoostingClassifier(max_iter=15))


@job
def imputing_each_dtype():
    class DataFrameImputer(TransformerMixin):
        def fit(self, X, y=None):
            self.fill = {c: X[c].mean() if pd.api.types.is_numeric_dtype(X[c]) else X[c].mode()[0] for c in X}
            return self

        def transform(self, X, y=None):
            X = X.copy()
            for c in X.columns:
                if X[c].isnull().sum() > 0:
                    X[c] = X[c].fillna(self.fill[c])
            return X

    encoder = make_column_transformer(
        (OrdinalEncoder(), ["Home", "Marital", "Records", "Job"]), remainder="passthrough"
    )
    return fitted(credit(), DataFrameImputer(), encoder, xgb(True))


@job
def neighbours_inside_and_a_ratio_after():
    class Impute(Step):
        def fit(self, X, y=None):
            self.columns, self.imputer = X.columns, KNNImputer(n_neighbors=3).fit(X)
            return self

        def transform(self, X):
            X = pd.DataFrame(self.imputer.transform(X), columns=self.columns)
            X["glu_per_age"] = X["glu"] / X["age"]
            X["obese"] = X["bmi"].ge(30).astype(int)
            return X

    return fitted(split(table("MASS", "Pima.tr2"), "type", "Yes"), Impute(), lgbm(True))


@job
def times_of_day():
    def period(hour):
        return ("night", "morning", "afternoon", "evening")[int(hour) // 6 % 4]

    def add(df):
        df = df.copy()
        stamp = pd.to_datetime(df["time_hour"]).dt.tz_convert("America/New_York")
        df["period"] = stamp.dt.hour.apply(period)
        df["weekend"] = stamp.dt.weekday > 4
        df["speed"] = df.distance / df.air_time * 60
        return df.drop(columns="time_hour")

    frame = table("nycflights13", "flights", "arr_delay time_hour distance air_time")
    return fitted(split(frame, "arr_delay"), FunctionTransformer(add), prep(), lgbm())


@job
def ages_from_a_reference_date():
    class Ages(Step):
        def __init__(self, variables, reference=date(2011, 1, 1)):
            self.variables, self.reference = variables, reference

        def transform(self, X):
            X = X.copy()
            for feature in self.variables:
                X[feature] = self.reference.year - X[feature]
            X["decade"] = X["Year_Built"].floordiv(10)
            X["porch"] = X.filter(regex="Porch|porch").sum(axis=1)
            X["quality"] = X["Overall_Cond"].str.replace("_", " ").str.title()
            return X

    data = split(table("modeldata", "ames", rows=600), "Sale_Price")
    return fitted(data, Ages(["Year_Built", "Year_Remod_Add"]), prep(), lgbm())


@job
def pairwise_differences_of_row_statistics():
    def statistics(df):
        ratings = df[[f"r{i}" for i in range(1, 11)]]
        out = ratings.agg(["mean", "std", "max"], axis=1)
        out["weighted"] = ratings.values.dot(np.arange(1, 11)) / 100
        out["zeros"] = (ratings == 0).astype(int).sum(axis=1)
        out["genres"] = df.loc[:, "Action":"Short"].sum(axis=1)
        return out

    return fitted(split(table("ggplot2movies", "movies"), "length"), FunctionTransformer(statistics), lgbm())


@job
def frequency_encoding_with_a_merge():
    class Frequencies(Step):
        def fit(self, X, y=None):
            self.tables_ = {c: X.groupby(c).size().rename(f"{c}_count").reset_index() for c in ["company", "dow"]}
            return self

        def transform(self, X):
            index = X.index
            for c, counts in self.tables_.items():
                X = pd.merge(X, counts, on=c, how="left").drop(c, axis=1)
            X.index = index
            X["month"] = pd.to_datetime(X["month"], format="%b").dt.month
            X["local"] = (X["local"] == "yes").astype(bool)
            return X.fillna(0)

    return fitted(split(table("modeldata", "taxi"), "tip", "yes"), Frequencies(), xgb(True))


@job
def cleaning_cells_of_any_type():
    def clean(value):
        if isinstance(value, str):
            value = value.strip().lower()
            return np.nan if value in ("", "unknown", "none", "n/a") else value
        return value

    def tidy(df):
        df = df.drop(columns="name").apply(lambda column: column.map(clean))
        df["tall"] = df.height.gt(190) & df.species.eq("human")
        df["first_colour"] = df.hair_color.str.split(",", expand=True)[0]
        return df

    return fitted(split(table("dplyr", "starwars"), "mass"), FunctionTransformer(tidy), prep(), xgb())


@job
def numpy_only_standardisation():
    class Standardise:
        def fit(self, X, y=None):
            self.mu, self.sigma = np.nanmean(X, 0), np.nanstd(X, 0)
            return self

        def transform(self, X):
            X = np.asarray(X).astype(np.float32)
            mask = np.isnan(X)
            X = np.where(mask, self.mu, X)
            n, d = X.shape
            out = np.empty((n, 2 * d + 1))
            out[:, :d] = np.tanh((X - self.mu) / self.sigma)
            out[:, d:-1] = mask
            out[:, -1] = np.linalg.norm(out[:, :d], axis=1)
            return out

    return fitted(split(table("MASS", "Pima.tr2"), "type", "Yes"), Standardise(), xgb(True))
