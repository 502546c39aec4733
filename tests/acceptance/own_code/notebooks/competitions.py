"""Feature code as competition notebooks write it, ahead of many kinds of steps and models."""

import gc

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import config_context, preprocessing
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectFromModel, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    QuantileTransformer,
    StandardScaler,
)
from support import since

from .common import Step, cat, fitted, job, lgbm, prep, split, table, xgb


def loans():
    return split(table("modeldata", "lending_club"), "Class", "bad")


def bookings():
    return split(table("modeldata", "hotel_rates"), "avg_price_per_room")


def employees():
    return split(table("modeldata", "attrition"), "Attrition", "Yes")


def needs_sklearn(version):
    if not since(sklearn, version):
        pytest.skip(f"needs scikit-learn {version}")


@job
def ratios_and_digits():
    def engineer(df):
        df = df.copy()
        df["inc_to_loan"] = df.annual_inc / df.funded_amnt
        df["cents"] = ((df.int_rate - df.int_rate.astype(int)) * 100).round().astype(int)
        df["round_income"] = (df.annual_inc % 1000 == 0).astype("int8")
        df["first_digit"] = df.funded_amnt.astype(str).str[0].astype(int)
        df["util_bin"] = (df.revol_util // 10).clip(upper=9).astype("category")
        for c in df.select_dtypes(exclude=["number", "category"]):
            df[c] = df[c].astype("category")
        gc.collect()
        return df

    return fitted(loans(), FunctionTransformer(engineer), lgbm(True))


@job
def catboost_with_missing_text_filled():
    names = ["Home", "Marital", "Job", "Records"]

    def fill(df):
        df = df.copy()
        df[names] = df[names].fillna("missing").astype(str)
        df["left"] = df.Income.fillna(0) - df.Expenses
        return df

    train, test, y = split(table("modeldata", "credit_data"), "Status", "bad")
    return *fitted((train, test, y), FunctionTransformer(fill), cat(True, cat_features=names)), train


@job
def catboost_on_binned_numbers():
    def bins(df):
        return pd.DataFrame(
            {
                "age": pd.cut(df.Age, [0, 30, 45, 99], labels=["young", "mid", "old"]).astype(str),
                "level": (df.MonthlyIncome // 4000).astype(int),
                "far": np.where(df.DistanceFromHome > 10, "far", "near"),
                "years": df.YearsAtCompany,
            }
        )

    return fitted(employees(), FunctionTransformer(bins), cat(True, cat_features=["age", "level", "far"]))


@job
def histogram_boosting_on_categories():
    needs_sklearn("1.4")

    def categories(df):
        out = df[["lead_time", "adults"]].copy()
        out["room"] = df.reserved_room_type.str.upper().astype("category")
        out["month"] = pd.to_datetime(df.arrival_date).dt.month_name().astype("category")
        return out

    model = HistGradientBoostingRegressor(max_iter=15, categorical_features="from_dtype")
    return fitted(bookings(), FunctionTransformer(categories), model)


@job
def target_encoding_of_crosses():
    needs_sklearn("1.3")

    def crosses(df):
        pairs = [("meal", "customer_type"), ("market_segment", "adults"), ("country", "is_repeated_guest")]
        return pd.concat({f"{a}_{b}": df[a].astype(str) + "_" + df[b].astype(str) for a, b in pairs}, axis=1)

    encoder = preprocessing.TargetEncoder(target_type="continuous")
    return fitted(bookings(), FunctionTransformer(crosses), encoder, xgb())


@job
def pandas_output_everywhere():
    class Ratios(Step):
        def transform(self, X):
            return X.assign(per_year=X["MonthlyIncome"] / (X["TotalWorkingYears"] + 1))

        def get_feature_names_out(self, input_features=None):
            return np.array([*input_features, "per_year"]) if input_features is not None else self.names_

        def fit(self, X, y=None):
            self.names_ = np.array([*X.columns, "per_year"])
            return self

    columns = ColumnTransformer(
        [("cat", OrdinalEncoder(), make_column_selector(dtype_exclude="number"))],
        remainder=SimpleImputer(),
        verbose_feature_names_out=False,
    )
    train, test, y = employees()
    model = make_pipeline(columns, Ratios(), VarianceThreshold(), StandardScaler(), lgbm(True))
    return model.set_output(transform="pandas").fit(train, y), test


@job
def members_of_a_column_transformer_that_return_frames():
    class Log(Step):
        def transform(self, X):
            return np.log1p(X).add_prefix("log_")

    class Flag(Step):
        def transform(self, X):
            return X.eq("Yes").astype(int)

    columns = make_column_transformer(
        (Log(), ["MonthlyIncome", "DailyRate"]), (Flag(), ["OverTime"]), ("passthrough", ["Age"])
    )
    return fitted(employees(), columns, QuantileTransformer(n_quantiles=30), ExtraTreesClassifier(8, random_state=0))


@job
def stacking_with_features_in_each_branch():
    numbers = FunctionTransformer(lambda df: df.select_dtypes("number").clip(lower=0).pow(0.5).fillna(0))
    everything = FunctionTransformer(lambda df: df.assign(high=df.int_rate.gt(15) & df.term.eq("term_60")))
    members = [
        ("forest", make_pipeline(numbers, RandomForestClassifier(8, max_depth=5, random_state=0))),
        ("boost", make_pipeline(everything, prep(), xgb(True))),
    ]
    train, test, y = loans()
    return StackingClassifier(members, LogisticRegression(), cv=2).fit(train, y), test


@job
def soft_voting_after_shared_features():
    def shared(df):
        tenure = df["YearsAtCompany"].replace(0, 0.5)
        return df.select_dtypes("number").assign(
            stagnation=df.YearsSinceLastPromotion / tenure, hops=df.NumCompaniesWorked / (df.Age - 17)
        )

    voters = VotingClassifier([("a", lgbm(True)), ("b", xgb(True)), ("c", cat(True))], voting="soft", weights=[2, 1, 1])
    return fitted(employees(), FunctionTransformer(shared), voters)


@job
def components_appended_to_the_features():
    class WithComponents(Step):
        def fit(self, X, y=None):
            self.scaler_ = StandardScaler().fit(X)
            self.pca_ = PCA(2).fit(self.scaler_.transform(X))
            return self

        def transform(self, X):
            components = self.pca_.transform(self.scaler_.transform(X))
            extra = pd.DataFrame(components, columns=[f"pc{i}" for i in range(2)], index=X.index)
            return X.join(extra)

    return fitted(split(table("modeldata", "concrete"), "compressive_strength"), WithComponents(), lgbm())


@job
def text_through_svd_beside_numbers():
    text = make_pipeline(
        FunctionTransformer(lambda df: df["medium"].fillna("unknown")), TfidfVectorizer(), TruncatedSVD(3)
    )
    sizes = FunctionTransformer(lambda df: df["title"].str.len().to_frame())
    data = split(table("modeldata", "tate_text"), "year")
    return fitted(data, FeatureUnion([("text", text), ("sizes", sizes)]), lgbm())


@job
def selection_between_two_own_steps():
    first = FunctionTransformer(lambda df: df.select_dtypes("number").astype("float32").to_numpy())
    second = FunctionTransformer(lambda a: np.column_stack([a, a.max(1) - a.min(1)]))
    select = SelectFromModel(RandomForestClassifier(5, random_state=0), max_features=6)
    return fitted(employees(), first, select, second, xgb(True))


@job
def folds_averaged_on_the_log_scale():
    class Folds(BaseEstimator, RegressorMixin):
        def fit(self, X, y):
            self.models_ = [xgb().fit(X[i], np.log1p(y.iloc[i])) for i, _ in KFold(3).split(X)]
            return self

        def predict(self, X):
            return np.expm1(sum(m.predict(X) for m in self.models_) / len(self.models_))

    return fitted(bookings(), prep(), Folds())


@job
def median_of_seeds():
    class Seeds(BaseEstimator, RegressorMixin):
        def fit(self, X, y):
            self.models_ = [lgbm(random_state=s, colsample_bytree=0.5).fit(X, y) for s in range(3)]
            return self

        def predict(self, X):
            predictions = np.zeros((len(X), len(self.models_)))
            for i, model in enumerate(self.models_):
                predictions[:, i] = model.predict(X)
            return np.median(predictions, axis=1)

    return fitted(bookings(), prep(), Seeds())


@job
def probabilities_corrected_for_undersampling():
    class Corrected(BaseEstimator, ClassifierMixin):
        def __init__(self, base, beta=0.3):
            self.base, self.beta = base, beta

        def fit(self, X, y):
            self.base_ = clone(self.base).fit(X, y)
            self.classes_ = self.base_.classes_
            return self

        def predict_proba(self, X):
            p = self.base_.predict_proba(X)[:, 1]
            p = self.beta * p / (self.beta * p - p + 1)
            return np.vstack([1 - p, p]).T

        def predict(self, X):
            return self.classes_[np.argmax(self.predict_proba(X), axis=1)]

    return fitted(loans(), prep(), Corrected(xgb(True)))


@job
def isotonic_calibration_by_hand():
    class Calibrated(BaseEstimator, ClassifierMixin):
        def fit(self, X, y):
            self.model_, self.classes_ = lgbm(True).fit(X[:500], y[:500]), np.unique(y)
            scores = self.model_.predict_proba(X[500:])[:, 1]
            self.isotonic_ = IsotonicRegression(out_of_bounds="clip").fit(scores, y[500:])
            return self

        def predict_proba(self, X):
            p = self.isotonic_.predict(self.model_.predict_proba(X)[:, 1])
            return np.c_[1 - p, p]

        def predict(self, X):
            return self.predict_proba(X).argmax(1)

    return fitted(employees(), prep(), Calibrated())


@job
def a_classifier_subclass_with_a_threshold():
    class Thresholded(RandomForestClassifier):
        def predict(self, X):
            return (self.predict_proba(X)[:, 1] > 0.27).astype(int)

    return fitted(employees(), prep(), Thresholded(9, max_depth=5, random_state=0))


@job
def rules_that_override_the_model():
    class WithRules(BaseEstimator, RegressorMixin):
        def fit(self, X, y):
            self.model_ = make_pipeline(prep(), lgbm()).fit(X, y)
            return self

        def predict(self, X):
            prediction = self.model_.predict(X)
            prediction[X["adults"] == 0] = 0
            prediction[prediction < 30] = 30
            return np.where(X["market_segment"].str.startswith("corp"), prediction * 0.95, prediction)

    train, test, y = bookings()
    return WithRules().fit(train, y), test


@job
def a_prediction_as_a_feature():
    class AgeModel(Step):
        def fit(self, X, y=None):
            known = X[X.Age.notna()]
            self.model_ = RandomForestRegressor(5, random_state=0).fit(known[["SexCode", "Class"]], known.Age)
            return self

        def transform(self, X):
            X = X.copy()
            missing = X.Age.isnull()
            if missing.any():
                X.loc[missing, "Age"] = self.model_.predict(X.loc[missing, ["SexCode", "Class"]])
            return X

    to_class = FunctionTransformer(
        lambda df: df.assign(Class=df.PClass.map({"1st": 1, "2nd": 2}).fillna(3)).drop(columns="PClass")
    )
    return fitted(
        split(table("Stat2Data", "Titanic", "Survived PClass Age SexCode"), "Survived"),
        to_class,
        AgeModel(),
        lgbm(True),
    )


@job
def a_target_in_thousands_with_features():
    features = FunctionTransformer(lambda df: df[["sqft", "beds"]].assign(zip=df.zip.str.lstrip("z").astype(int)))
    model = TransformedTargetRegressor(xgb(), func=lambda y: y / 1000, inverse_func=lambda y: y * 1000)
    return fitted(split(table("modeldata", "Sacramento"), "price"), features, model)


@job
def several_labels():
    genres = ["Comedy", "Drama", "Short"]
    movies = table("ggplot2movies", "movies")

    def features(df):
        return np.c_[df.length.clip(upper=200), np.log10(df.votes), df.mpaa.isin(["R", "NC-17"]), df.budget.notna()]

    model = make_pipeline(FunctionTransformer(features), MultiOutputClassifier(lgbm(True)))
    return model.fit(movies.drop(columns=genres)[:800], movies[genres][:800]), movies.drop(columns=genres)[800:]


@job
def group_aggregates_mapped_back():
    class Aggregates(Step):
        def fit(self, X, y=None):
            self.stats_ = X.groupby(["addr_state", "term"])["funded_amnt"].agg(["mean", "std"])
            return self

        def transform(self, X):
            X = X.join(self.stats_.add_prefix("amnt_"), on=["addr_state", "term"])
            X["amnt_z"] = ((X.funded_amnt - X.amnt_mean) / X.amnt_std).replace([np.inf, -np.inf], np.nan)
            return X._get_numeric_data()

    return fitted(loans(), Aggregates(), xgb(True))


@job
def codes_from_a_stored_factorization():
    class Factorize(Step):
        def fit(self, X, y=None):
            self.uniques_ = {c: pd.factorize(X[c])[1] for c in X.select_dtypes(exclude="number")}
            return self

        def transform(self, X):
            X = X.copy()
            for c, uniques in self.uniques_.items():
                X[c] = uniques.get_indexer(X[c])
            return X

    return fitted(loans(), Factorize(), lgbm(True))


@job
def a_label_encoder_that_allows_unseen_values():
    class SafeLabels(Step):
        def fit(self, X, y=None):
            self.encoders_ = {
                c: preprocessing.LabelEncoder().fit([*X[c].astype(str).fillna("nan"), "<unk>"])
                for c in ["agent", "country"]
            }
            return self

        def transform(self, X):
            X = X.select_dtypes("number").join(X[["agent", "country"]])
            for c, le in self.encoders_.items():
                X[c] = le.transform(X[c].map(lambda s: s if s in le.classes_ else "<unk>"))
            return X

    return fitted(bookings(), SafeLabels(), xgb())


@job
def one_hot_of_the_top_values():
    class TopOneHot(Step):
        def fit(self, X, y=None):
            self.top_ = {c: X[c].value_counts().head(4).index.tolist() for c in ["country", "meal"]}
            return self

        def transform(self, X):
            columns = [(X[c] == v).astype(np.uint8).rename(f"{c}={v}") for c, top in self.top_.items() for v in top]
            return pd.concat([X[["lead_time"]], *columns], axis=1)

    return fitted(bookings(), TopOneHot(), RandomForestRegressor(8, max_depth=6, random_state=0))


@job
def rare_categories_left_to_the_encoder():
    def routes(df):
        return pd.DataFrame({"route": df.origin.str.cat(df.dest, sep="_"), "maker": df.tailnum.str.slice(-2)})

    encoder = OneHotEncoder(min_frequency=10, handle_unknown="infrequent_if_exist", drop="if_binary")
    frame = table("nycflights13", "flights", "distance origin dest tailnum")
    return fitted(split(frame, "distance"), FunctionTransformer(routes), encoder, xgb())


@job
def fourier_terms():
    def fourier(df, order=3):
        day = pd.to_datetime(df["date"])
        t = (day - pd.Timestamp("2001-01-01")) / pd.Timedelta("1D")
        terms = {
            f"{f.__name__}{k}": f(2 * np.pi * k * t / 365.25) for k in range(1, order + 1) for f in (np.sin, np.cos)
        }
        week = {f"day_{d}": day.dt.dayofweek == d for d in range(7)}
        return pd.DataFrame({"t": t, **terms, **week})

    return fitted(
        split(table("modeldata", "Chicago", "ridership date"), "ridership"), FunctionTransformer(fourier), lgbm()
    )


@job
def clock_times_stored_as_numbers():
    def minutes(hhmm):
        hours, mins = divmod(hhmm, 100)
        return hours * 60 + mins

    def schedule(df):
        df = df.copy()
        df["planned"] = (minutes(df.sched_arr_time) - minutes(df.sched_dep_time)) % 1440
        df["late"] = (minutes(df.dep_time) - minutes(df.sched_dep_time) + 720) % 1440 - 720
        df["slot"] = df.dep_time.apply(lambda t: -1 if pd.isna(t) else int(t) // 100)
        return df

    frame = table("nycflights13", "flights", "arr_delay dep_time sched_dep_time sched_arr_time")
    return fitted(split(frame, "arr_delay"), FunctionTransformer(schedule), xgb())


@job
def nullable_columns_from_parquet():
    def features(df):
        df = df.assign(owes=(df.Debt > 0).fillna(False), net=df.Assets - df.Debt, owner=df.Home.eq("owner"))
        return df[["owes", "net", "owner", "Age", "Income"]].astype("float64")

    train, test, y = split(table("modeldata", "credit_data").convert_dtypes(), "Status", "bad")
    return fitted((train, test, y), FunctionTransformer(features), lgbm(True))


@job
def fitted_under_a_global_pandas_output():
    def spread(df):
        df["range"] = df.max(axis=1) - df.min(axis=1)
        return df.drop(columns=df.columns[:2])

    train, test, y = split(table("modeldata", "concrete"), "compressive_strength")
    scaler = StandardScaler().set_output(transform="pandas")
    with config_context(assume_finite=True):
        return make_pipeline(scaler, FunctionTransformer(spread), cat()).fit(train, y), test
