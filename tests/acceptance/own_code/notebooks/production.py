"""Feature code as teams keep it: configured, validated, logged, and split over helpers and base classes."""

import bisect
import functools
import itertools
import logging
import time
import warnings
from dataclasses import dataclass, field
from enum import Enum

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, RegressorMixin, clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, IsolationForest, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils.validation import check_array, check_is_fitted

from .common import Step, cat, fitted, job, lgbm, prep, split, table, xgb

log = logging.getLogger(__name__)


def hotels(columns=None):
    return split(table("modeldata", "hotel_rates", columns), "avg_price_per_room")


def weather():
    return split(table("nycflights13", "weather", "temp origin month hour humid wind_speed pressure visib"), "temp")


@job
def configured_by_a_dataclass():
    class Operation(Enum):
        RATIO = "ratio"
        DIFFERENCE = "difference"

    @dataclass
    class Config:
        pairs: list = field(default_factory=lambda: [("adults", "lead_time", Operation.RATIO)])
        epsilon: float = 1e-6

    class Builder(Step):
        def __init__(self, config):
            self.config = config

        @property
        def required(self):
            return {name for a, b, _ in self.config.pairs for name in (a, b)}

        def transform(self, X: pd.DataFrame) -> pd.DataFrame:
            if not isinstance(X, pd.DataFrame):
                raise TypeError(f"expected a DataFrame, got {type(X).__name__}")
            missing = self.required.difference(X.columns)
            assert not missing, f"missing columns: {missing}"
            new = {}
            for a, b, op in self.config.pairs:
                new[f"{a}_{op.value}_{b}"] = (
                    X[a] / (X[b] + self.config.epsilon) if op is Operation.RATIO else X[a] - X[b]
                )
            log.debug(f"added {list(new)} to a frame of shape {X.shape}")
            return pd.concat([X, pd.DataFrame(new, index=X.index)], axis=1)

    return fitted(hotels(), Builder(Config()), prep(), lgbm())


@job
def piped_functions_with_a_decorator():
    def log_step(function):
        @functools.wraps(function)
        def wrapper(df, *args, **kwargs):
            started = time.time()
            result = function(df, *args, **kwargs)
            log.info(f"{function.__name__} shape={result.shape} took {time.time() - started:.2f}s")
            return result

        return wrapper

    @log_step
    def nights(df):
        return df.assign(nights=lambda d: d.stays_in_weekend_nights + d.stays_in_week_nights)

    @log_step
    def top(df, column, keep):
        return df.assign(**{column: df[column].where(df[column].isin(keep), "other")})

    step = FunctionTransformer(lambda df: df.pipe(nights).pipe(top, "country", keep=("prt", "gbr", "esp")))
    return fitted(
        hotels("avg_price_per_room country stays_in_weekend_nights stays_in_week_nights"), step, prep(), xgb()
    )


@job
def a_step_that_follows_the_estimator_api():
    class Clipper(OneToOneFeatureMixin, Step):
        def fit(self, X, y=None):
            self.feature_names_in_, self.n_features_in_ = np.array(X.columns, object), X.shape[1]
            self.bounds_ = np.nanquantile(check_array(X.fillna(0)), [0.05, 0.95], axis=0)
            return self

        def transform(self, X):
            check_is_fitted(self)
            X = check_array(X, dtype=[np.float64, np.float32], copy=True)
            if X.shape[1] != self.n_features_in_:
                raise ValueError("wrong number of columns")
            np.clip(X, self.bounds_[0], self.bounds_[1], out=X)
            return X

    ratio = FunctionTransformer(lambda df: df.assign(binder=df["water"] / (df["cement"] + df["fly_ash"])))
    data = split(table("modeldata", "concrete"), "compressive_strength")
    return fitted(data, Clipper().set_output(transform="pandas"), ratio, GradientBoostingRegressor(n_estimators=20))


@job
def subclasses_that_keep_frames():
    class FrameImputer(SimpleImputer):
        def transform(self, X):
            return pd.DataFrame(super().transform(X), columns=X.columns, index=X.index)

    class FrameScaler(StandardScaler):
        def transform(self, X, copy=None):
            scaled = super().transform(X)
            return pd.DataFrame(scaled, columns=self.get_feature_names_out(), index=X.index).round(2)

    train, test, y = weather()
    return fitted((train.drop(columns="origin"), test.drop(columns="origin"), y), FrameImputer(), FrameScaler(), xgb())


@job
def a_booster_subclass_with_a_log_target():
    class LogTarget(lightgbm.LGBMRegressor):
        def fit(self, X, y, **kwargs):
            return super().fit(X, np.log1p(y), **kwargs)

        def predict(self, X, **kwargs):
            return np.maximum(np.expm1(super().predict(X, **kwargs)), 0)

    return fitted(hotels(), prep(), LogTarget(n_estimators=20, verbose=-1, n_jobs=1))


@job
def native_boosters_in_a_wrapper():
    class Native(BaseEstimator, RegressorMixin):
        def fit(self, X, y):
            self.features = ["month", "hour", "humid", "pressure"]
            self.lgb = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X[self.features], y), 15)
            self.xgb = xgboost.train({"nthread": 1}, xgboost.DMatrix(X[self.features], y), 15)
            return self

        def predict(self, X):
            first = self.lgb.predict(X[self.features], num_iteration=self.lgb.best_iteration)
            return 0.6 * first + 0.4 * self.xgb.predict(xgboost.DMatrix(X[self.features]))

    train, test, y = weather()
    return Native().fit(train, y), test


@job
def stacking_of_averaged_folds():
    class StackingAveragedModels(BaseEstimator, RegressorMixin):
        def __init__(self, base_models, meta_model):
            self.base_models, self.meta_model = base_models, meta_model

        def fit(self, X, y):
            self.base_models_ = [[] for _ in self.base_models]
            out_of_fold = np.zeros((X.shape[0], len(self.base_models)))
            for i, model in enumerate(self.base_models):
                for train, holdout in KFold(3).split(X, y):
                    self.base_models_[i].append(clone(model).fit(X[train], y.iloc[train]))
                    out_of_fold[holdout, i] = self.base_models_[i][-1].predict(X[holdout])
            self.meta_model_ = clone(self.meta_model).fit(out_of_fold, y)
            return self

        def predict(self, X):
            meta_features = np.column_stack(
                [np.column_stack([model.predict(X) for model in models]).mean(axis=1) for models in self.base_models_]
            )
            return self.meta_model_.predict(meta_features)

    return fitted(weather(), prep(), StackingAveragedModels([lgbm(), ExtraTreesRegressor(5, max_depth=5)], Ridge()))


@job
def hurdle_model():
    class Hurdle(BaseEstimator, RegressorMixin):
        def fit(self, X, y):
            self.clf_, self.reg_ = lgbm(True).fit(X, y > 0), cat().fit(X[y > 0], np.log(y[y > 0]))
            return self

        def predict(self, X):
            return self.clf_.predict(X) * np.exp(self.reg_.predict(X))

    frame = table("nycflights13", "flights", "arr_delay dep_delay carrier distance hour")
    return fitted(split(frame, "arr_delay"), prep(), Hurdle())


@job
def a_target_transformer_of_its_own():
    class PerThousand(Step):
        def fit(self, y, _=None):
            self.floor_ = y.min()
            return self

        def transform(self, y):
            return np.sqrt((y - self.floor_) / 1000)

        def inverse_transform(self, y):
            return np.power(y, 2) * 1000 + self.floor_

    train, test, y = split(table("modeldata", "Sacramento"), "price")
    return TransformedTargetRegressor(make_pipeline(prep(), xgb()), transformer=PerThousand()).fit(train, y), test


@job
def searched_pipeline_with_interactions():
    class Interactions(Step):
        def __init__(self, degree=2):
            self.degree = degree

        def transform(self, X):
            X = X.copy()
            numeric = X.select_dtypes(include=np.number).columns
            for names in itertools.combinations(numeric, self.degree):
                X["*".join(names)] = X[list(names)].prod(axis=1)
            for name in numeric:
                X[name + "_na"] = X[name].isna().astype(np.int8)
            return X

    train, test, y = weather()
    pipeline = Pipeline([("new", Interactions()), ("prep", prep()), ("model", lgbm())])
    return GridSearchCV(pipeline, {"new__degree": [2, 3]}, cv=2).fit(train, y), test


@job
def several_targets():
    def apparent(df):
        wind = df["wind_speed"].fillna(0).clip(upper=60)
        return np.stack([wind**0.16, df["humid"] / 100, df["hour"].between(6, 18), df["month"].sub(7).abs()], axis=-1)

    frame = table("nycflights13", "weather").dropna(subset=["temp", "dewp"])
    X = frame[["wind_speed", "humid", "hour", "month"]]
    model = make_pipeline(FunctionTransformer(apparent), MultiOutputRegressor(xgb()))
    return model.fit(X[:800], frame[["temp", "dewp"]][:800]), X[800:]


@job
def smoothed_target_encoding():
    class TargetEncoder(Step):
        def __init__(self, cols, smoothing=10):
            self.cols, self.smoothing = cols, smoothing

        def fit(self, X, y):
            self.prior_, self.maps_ = y.mean(), {}
            for col in self.cols:
                stats = y.groupby(X[col]).agg(["count", "mean"])
                self.maps_[col] = stats.assign(w=stats["count"] / (stats["count"] + self.smoothing))
            return self

        def transform(self, X):
            X = X.copy()
            for col, stats in self.maps_.items():
                w = X[col].map(stats["w"]).fillna(0)
                X[f"{col}_te"] = w * X[col].map(stats["mean"]).fillna(0) + (1 - w) * self.prior_
                X[f"{col}_n"] = X[col].map(stats["count"]).fillna(0).astype(int)
            return X.drop(columns=self.cols).select_dtypes("number")

    return fitted(hotels(), TargetEncoder(["agent", "country", "meal"]), xgb())


@job
def group_imputer_with_a_table():
    class GroupImputer(Step):
        def __init__(self, group_cols, target):
            self.group_cols, self.target = group_cols, target

        def fit(self, X, y=None):
            self.impute_map_ = X.groupby(self.group_cols)[self.target].median().reset_index(drop=False)
            return self

        def transform(self, X, y=None):
            X = X.copy()
            for _, row in self.impute_map_.iterrows():
                ind = (X[self.group_cols] == row[self.group_cols]).all(axis=1)
                X.loc[ind, self.target] = X.loc[ind, self.target].fillna(row[self.target])
            return X

    return fitted(weather(), GroupImputer(["origin", "month"], "pressure"), prep(), lgbm())


@job
def z_scores_within_fitted_groups():
    class GroupZ(Step):
        def fit(self, X, y=None):
            self.stats_ = X.groupby("Department")["MonthlyIncome"].agg(["mean", "std"])
            self.quantiles_ = np.sort(X["Age"].sample(20, random_state=0).to_numpy())
            return self

        def transform(self, X):
            stats = self.stats_.loc[X["Department"]]
            out = X[["Age", "MonthlyIncome"]].copy()
            out["z"] = (X["MonthlyIncome"].values - stats["mean"].values) / stats["std"].values
            out["rank"] = np.searchsorted(self.quantiles_, X["Age"]) / len(self.quantiles_)
            out["band"] = X["DistanceFromHome"].apply(lambda d: bisect.bisect_left([2, 10, 20], d))
            return out

    return fitted(split(table("modeldata", "attrition"), "Attrition", "Yes"), GroupZ(), xgb(True))


@job
def ordered_categories_to_codes():
    levels = ["Low", "Medium", "High", "Very_High"]

    class Ordinal(Step):
        def fit(self, X, y=None):
            self.dtypes_ = {c: pd.CategoricalDtype(sorted(X[c].unique())) for c in ["JobRole", "Gender"]}
            return self

        def transform(self, X):
            X = X.astype(self.dtypes_)
            scores = X.filter(like="Satisfaction").apply(lambda s: pd.Categorical(s, levels, ordered=True).codes)
            X["satisfaction"] = scores.mean(axis=1)
            X["unhappy"] = (scores == 0).any(axis="columns")
            return X[["JobRole", "Gender", "satisfaction", "unhappy", "Age"]]

    data = split(table("modeldata", "attrition"), "Attrition", "Yes")
    return fitted(data, Ordinal(), xgb(True, enable_categorical=True, tree_method="hist"))


@job
def scaler_and_outlier_score_inside():
    class Scores(Step):
        def fit(self, X, y=None):
            self.cols_ = ["cement", "water", "fly_ash"]
            self.scaler_ = MinMaxScaler().fit(X[self.cols_])
            self.forest_ = IsolationForest(n_estimators=10, random_state=0).fit(X[self.cols_])
            return self

        def transform(self, X):
            X = X.copy()
            X["outlier"] = self.forest_.predict(X[self.cols_]) == -1
            X.loc[:, self.cols_] = self.scaler_.transform(X[self.cols_])
            return X.values.astype("float32")

    return fitted(split(table("modeldata", "concrete"), "compressive_strength"), Scores(), lgbm())


@job
def tags_in_a_list():
    class Colours(Step):
        def fit(self, X, y=None):
            self.tags_ = list(X["skin_color"].str.get_dummies(", ").columns[:8])
            return self

        def transform(self, X):
            tags = X["skin_color"].str.get_dummies(", ").reindex(columns=self.tags_, fill_value=0)
            counts = X["hair_color"].str.split(",").str.len().fillna(0).rename("n_hair")
            initial = X["name"].str[0].isin(list("AEIOU")).rename("vowel")
            return pd.concat([X[["height"]], tags, counts, initial], axis=1)

    return fitted(split(table("dplyr", "starwars"), "mass"), Colours(), xgb())


@job
def shopping_basket():
    def basket(df):
        items = df.loc[:, df.columns.str.startswith("item_")]
        out = df.drop(columns=items.columns)
        out["n_items"], out["distinct"] = items.sum(axis=1), items.astype(bool).sum(axis=1)
        out["top_share"] = (items.max(axis=1) / out["n_items"]).fillna(0)
        out["weekend"] = out["day"].isin({"Sat", "Sun"})
        out["slot"], out["minute"] = divmod(out["hour"] * 60, 30)
        out["rush"] = np.exp(-((out["hour"] - 18) ** 2) / 2)
        return out

    data = split(table("modeldata", "deliveries"), "time_to_delivery")
    return fitted(data, FunctionTransformer(basket), prep(), RandomForestRegressor(10, max_depth=7, random_state=0))


@job
def stay_dates_as_datetimes():
    def stays(df):
        df = df.copy()
        df["lead"] = (df["arrival"] - df["booked"]).dt.days
        df["lead_weeks"] = (df["arrival"] - df["booked"]) / pd.Timedelta(weeks=1)
        df["to_month_end"] = df["arrival"].dt.days_in_month - df["arrival"].dt.day
        df["period"] = df["arrival"].dt.to_period("M").astype(str)
        df["months"] = (df.arrival.dt.year - df.booked.dt.year) * 12 + df.arrival.dt.month - df.booked.dt.month
        df["ordinal"] = df["arrival"].map(pd.Timestamp.toordinal)
        return df.select_dtypes(exclude="datetime")

    frame = table("modeldata", "hotel_rates", "avg_price_per_room arrival_date lead_time adults")
    frame["arrival"] = pd.to_datetime(frame.pop("arrival_date"))
    frame["booked"] = frame["arrival"] - pd.to_timedelta(frame.pop("lead_time"), "D")
    return fitted(split(frame, "avg_price_per_room"), FunctionTransformer(stays), prep(), lgbm())


@job
def one_date_column_in_a_column_transformer():
    class DateFeatures(Step):
        def transform(self, X):
            dates = pd.to_datetime(X.iloc[:, 0], errors="coerce")
            parts = [dates.dt.year, dates.dt.month, dates.dt.day, dates.dt.weekday >= 5]
            return np.array(parts, dtype=float).T

    columns = make_column_transformer(
        (DateFeatures(), ["Date Egg"]),
        (FunctionTransformer(np.nan_to_num), ["Culmen Length (mm)", "Delta 15 N (o/oo)"]),
        (make_pipeline(FunctionTransformer(lambda x: x.astype(str)), OrdinalEncoder()), ["Island", "Sex"]),
    )
    return fitted(split(table("palmerpenguins", "penguins_raw"), "Body Mass (g)"), columns, xgb())


@job
def tidy_names_and_flags():
    def tidy(df):
        df = df.rename(columns=lambda c: c.split(" (")[0].strip().lower().replace(" ", "_"))
        df["species"] = df["species"].str.split().str[0].str.upper()
        df["nest"] = df["individual_id"].str.extract(r"N(\d+)A")[0].astype("Int64").astype(float)
        df["commented"] = df["comments"].notna()
        df["clutch"] = df["clutch_completion"].str.lower().eq("yes").astype(int)
        df["sex"] = df["sex"].fillna("unknown").str.title()
        return df[["species", "nest", "commented", "clutch", "sex", "culmen_length"]]

    data = split(table("palmerpenguins", "penguins_raw"), "Body Mass (g)")
    return fitted(data, FunctionTransformer(tidy), prep(), cat())


@job
def rules_that_add_up_a_score():
    def risk(row):
        score = 0
        if row.debt_to_income > 30:
            score += 2
        elif row.debt_to_income > 20:
            score += 1
        if row.homeownership == "RENT":
            score += 1
        if row.delinq_2y > 0 or not np.isnan(row.months_since_90d_late):
            score += 3
        return min(score, 5) * (1.5 if row.term == 60 else 1)

    columns = "interest_rate debt_to_income homeownership delinq_2y months_since_90d_late term"
    step = FunctionTransformer(lambda df: df.assign(risk=df.apply(risk, axis=1)))
    return fitted(split(table("openintro", "loans_full_schema", columns), "interest_rate"), step, prep(), xgb())


@job
def sparse_to_dense_and_counts():
    class DenseTransformer(Step):
        def transform(self, X, y=None):
            return X.toarray() if hasattr(X, "toarray") else X

    class RowStatistics(Step):
        def transform(self, X):
            return np.vstack([np.count_nonzero(X, axis=1), X.max(axis=1)]).T

    columns = ColumnTransformer([("hot", OneHotEncoder(handle_unknown="ignore"), ["agent", "country"])])
    union = make_union(FunctionTransformer(), RowStatistics())
    return fitted(hotels(), columns, DenseTransformer(), union, xgb())


@job
def objects_after_a_column_transformer():
    names = ["humid", "pressure", "origin"]

    def back_to_a_frame(values):
        df = pd.DataFrame(values, columns=names).astype({"humid": float, "pressure": float})
        df["low"] = np.where((df.pressure < 1010) & (df.origin == "JFK"), "storm", "calm")
        return df

    imputers = make_column_transformer(
        (SimpleImputer(), names[:2]), (SimpleImputer(strategy="most_frequent"), names[2:])
    )
    return fitted(weather(), imputers, FunctionTransformer(back_to_a_frame), prep(), lgbm())


@job
def types_restored_and_warnings_silenced():
    class Schema(Step):
        def fit(self, X, y=None):
            self.dtypes_, self.defaults_ = X.dtypes, X.median(numeric_only=True)
            return self

        def transform(self, X):
            self.n_calls_ = getattr(self, "n_calls_", 0) + 1
            X = X.reindex(columns=self.dtypes_.index).fillna(self.defaults_).astype(self.dtypes_)
            with warnings.catch_warnings(), np.errstate(divide="ignore", invalid="ignore"):
                warnings.simplefilter("ignore")
                X["log_wind"] = np.where(X.wind_speed > 0, np.log(X.wind_speed), 0)
            if (X["visib"] < 0).any():
                raise ValueError("negative visibility")
            return X

    return fitted(weather(), Schema(), prep(), lgbm())


@job
def storm_positions():
    def on_the_sphere(df):
        lat, lon = np.deg2rad(df[["lat", "long"]].to_numpy()).T
        xyz = pd.DataFrame(
            dict(x=np.cos(lat) * np.cos(lon), y=np.cos(lat) * np.sin(lon), z=np.sin(lat)), index=df.index
        )
        when = pd.to_datetime(df.year.astype(str) + "-" + df.month.astype(str) + "-" + df.day.astype(str))
        return df[["pressure"]].join(xyz).assign(season=(when.dt.month % 12 + 3) // 3, day=when.dt.dayofyear)

    return fitted(split(table("dplyr", "storms"), "wind"), FunctionTransformer(on_the_sphere), xgb())


@job
def listing_keywords():
    keywords = ["new", "wheel", "sealed", "2 wheels"]

    def listing(df):
        title = df["title"].fillna("").str.lower()
        flags = pd.DataFrame({k: title.str.contains(k, regex=False) for k in keywords})
        flags["n"] = flags.sum(axis=1)
        flags["wheels"] = title.str.count("wheel")
        flags["mean_word"] = title.str.replace(" ", "").str.len() / (title.str.count(" ") + 1)
        flags["shouting"] = df["title"].fillna("").map(str.isupper)
        flags["rate"] = pd.cut(np.log10(df.seller_rate + 1), np.arange(0, 7), labels=False)
        return flags.astype(np.float32)

    return fitted(split(table("openintro", "mariokart"), "total_pr"), FunctionTransformer(listing), xgb())


@job
def years_as_ranges():
    def years(value):
        if pd.isna(value):
            return np.nan
        if value == "some":
            return 0.5
        try:
            return float(value)
        except ValueError:
            return np.nan

    def resumes(df):
        out = df[["years_experience", "job_city"]].copy()
        out["required"] = df["job_req_min_experience"].apply(years)
        out["surplus"] = (out["years_experience"] - out["required"]).where(lambda s: s > 0, 0)
        out["school"] = df["job_req_school"].map(
            lambda s: ["none_listed", "high_school_grad", "some_college", "college"].index(s)
        )
        out["short_name"] = df.firstname.str.len().le(5)
        return out

    return fitted(
        split(table("openintro", "resume"), "received_callback"), FunctionTransformer(resumes), prep(), lgbm(True)
    )


@job
def planes_by_family():
    families = {"7[0-9]7": "boeing", "A3": "airbus", "MD|DC": "douglas", "EMB|ERJ": "embraer"}

    class Family(Step):
        def transform(self, X):
            X = X.copy()
            conditions = [X["model"].str.contains(p) for p in families]
            X["family"] = np.select(conditions, list(families.values()), default="other")
            X["variant"] = X["model"].str.split("-").str.get(1).str[:1].fillna("none")
            X["decade"] = (X["year"] // 10 * 10).fillna(-1).astype(int).astype(str) + "s"
            X["maker"] = X["manufacturer"].str.partition(" ")[0]
            X["suffix"] = X["tailnum"].str[-2:].where(X["tailnum"].str[-2:].str.isalpha(), "digits")
            return X[["family", "variant", "decade", "maker", "suffix", "engines"]]

    return fitted(split(table("nycflights13", "planes"), "seats"), Family(), prep(), xgb())


@job
def nutrition_shares():
    class Shares(Step):
        KCAL = pd.Series({"total_fat": 9, "total_carb": 4, "protein": 4})

        def transform(self, X):
            energy = X[self.KCAL.index].mul(self.KCAL)
            shares = energy.div(energy.sum(axis=1), axis=0).add_suffix("_share")
            result = shares.join(X[["sodium", "sugar"]].transform(np.sqrt))
            result["main"] = energy.idxmax(axis=1)
            result["entropy"] = -(shares * np.log(shares + 1e-9)).sum(axis=1)
            result["vitamins"] = X.loc[:, "vit_a":"calcium"].notnull().all(axis=1).map({True: "yes", False: "no"})
            return result

    return fitted(split(table("openintro", "fastfood"), "calories"), Shares(), prep(), lgbm())
