"""Passengers, customers, patients and borrowers."""

import logging
import re
import string

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, LabelEncoder, OneHotEncoder, StandardScaler
from sklearn.utils.validation import check_is_fitted

from .common import Step, cat, fitted, job, lgbm, prep, split, table, xgb

logger = logging.getLogger(__name__)


def titanic():
    return split(table("Stat2Data", "Titanic", "Survived Name PClass Age Sex"), "Survived")


@job
def titanic_titles_and_age_bands():
    def engineer(df):
        df = df.copy()
        df["Title"] = df.Name.str.extract(r", ([A-Za-z]+)", expand=False)
        df["Title"] = df["Title"].replace(["Lady", "Countess", "Captain", "Colonel", "Dr", "Major", "Rev"], "Rare")
        df["Title"] = df["Title"].replace("Mlle", "Miss")
        df["Title"] = df["Title"].map({"Mr": 1, "Miss": 2, "Mrs": 3, "Master": 4, "Rare": 5}).fillna(0)
        df["Sex"] = df["Sex"].map({"female": 1, "male": 0}).astype(int)
        df["Age"] = df["Age"].fillna(28)
        df.loc[df["Age"] <= 16, "Age"] = 0
        df.loc[(df["Age"] > 16) & (df["Age"] <= 32), "Age"] = 1
        df.loc[(df["Age"] > 32) & (df["Age"] <= 48), "Age"] = 2
        df.loc[df["Age"] > 48, "Age"] = 3
        df["Class"] = df["PClass"].str[0].replace("*", "3").astype(int)
        df["Age*Class"] = df.Age * df.Class
        df["Name_length"] = df["Name"].apply(len)
        return df.drop(["Name", "PClass"], axis=1)

    return fitted(titanic(), FunctionTransformer(engineer), RandomForestClassifier(15, max_depth=6, random_state=0))


@job
def titanic_age_by_class_and_title():
    def get_title(name):
        found = re.search(", ([A-Za-z]+) ", name)
        if found:
            return found.group(1)
        return ""

    class AgeImputer(Step):
        def fit(self, X, y=None):
            self.medians_ = X.groupby(["Sex", "PClass"])["Age"].median()
            return self

        def transform(self, X):
            X = X.copy()
            X["Age"] = X.apply(
                lambda row: self.medians_.loc[row["Sex"], row["PClass"]] if pd.isnull(row["Age"]) else row["Age"],
                axis=1,
            )
            X["Title"] = X["Name"].apply(get_title)
            X["Person"] = X[["Age", "Sex"]].apply(self.person, axis=1)
            return X.drop(columns="Name")

        @staticmethod
        def person(passenger):
            age, sex = passenger
            return "child" if age < 16 else sex

    train, test, y = titanic()
    return fitted((train, test[test.PClass != "*"], y), AgeImputer(), prep(), xgb(True))


@job
def selectors_in_a_feature_union():
    class DataFrameSelector(Step):
        def __init__(self, attribute_names):
            self.attribute_names = attribute_names

        def transform(self, X):
            return X[self.attribute_names]

    class MostFrequentImputer(Step):
        def fit(self, X, y=None):
            self.most_frequent_ = pd.Series([X[c].value_counts().index[0] for c in X], index=X.columns)
            return self

        def transform(self, X, y=None):
            return X.fillna(self.most_frequent_)

    numbers = Pipeline([("select", DataFrameSelector(["Age"])), ("imputer", SimpleImputer(strategy="median"))])
    texts = Pipeline(
        [
            ("select", DataFrameSelector(["PClass", "Sex"])),
            ("imputer", MostFrequentImputer()),
            ("encoder", OneHotEncoder(sparse_output=False, handle_unknown="ignore")),
        ]
    )
    union = FeatureUnion([("num", numbers), ("cat", texts)])
    return fitted(titanic(), union, GradientBoostingClassifier(n_estimators=20, random_state=0))


@job
def label_encoder_for_each_column():
    class MultiColumnLabelEncoder(Step):
        def fit(self, X, y=None):
            self.encoders_ = {c: LabelEncoder().fit(X[c]) for c in X.select_dtypes(exclude="number").columns}
            return self

        def transform(self, X):
            output = X.copy()
            for col, encoder in self.encoders_.items():
                output[col] = encoder.transform(output[col])
            return output

    return fitted(split(table("modeldata", "attrition"), "Attrition", "Yes"), MultiColumnLabelEncoder(), xgb(True))


@job
def telco_cleaning():
    class Cleaner(Step):
        def transform(self, X):
            df = X.copy()
            logger.info("Cleaning %d rows", len(df))
            df.columns = df.columns.str.lower().str.replace(" ", "_")
            for col in list(df.select_dtypes(include=["object", "string"]).columns):
                df[col] = df[col].str.lower().str.replace(" ", "_")
            df = df.replace({"no_internet_service": "no", "no_phone_service": "no"})
            df["total_charges"] = pd.to_numeric(df["total_charges"], errors="coerce").fillna(0)
            labels = [f"{i} - {i + 11}" for i in range(1, 72, 12)]
            df["tenure_group"] = pd.cut(df.tenure, range(1, 80, 12), right=False, labels=labels)
            df["avg_charge"] = np.where(df.tenure > 0, df.total_charges / df.tenure, df.monthly_charges)
            df["automatic"] = df["payment_method"].apply(lambda x: 1 if "automatic" in x else 0)
            return df

    return fitted(split(table("modeldata", "wa_churn"), "churn", "Yes"), Cleaner(), prep(), lgbm(True))


@job
def rare_labels_and_frequencies():
    class RareLabelEncoder(Step):
        def __init__(self, variables, tol=0.02):
            self.variables, self.tol = variables, tol

        def fit(self, X, y=None):
            self.encoder_dict_ = {}
            for var in self.variables:
                t = pd.Series(X[var].value_counts() / float(len(X)))
                self.encoder_dict_[var] = list(t[t >= self.tol].index)
            return self

        def transform(self, X):
            X = X.copy()
            for feature in self.variables:
                X[feature] = np.where(X[feature].isin(self.encoder_dict_[feature]), X[feature], "Rare")
            return X

    class OrderedEncoder(Step):
        def __init__(self, variables):
            self.variables = variables

        def fit(self, X, y):
            self.encoder_dict_ = {
                var: {k: i for i, k in enumerate(y.groupby(X[var]).mean().sort_values().index)}
                for var in self.variables
            }
            return self

        def transform(self, X):
            X = X.copy()
            for feature in self.variables:
                X[feature] = X[feature].map(self.encoder_dict_[feature])
            if X[self.variables].isnull().any().any():
                null_counts = X[self.variables].isnull().any()
                names = {key: value for key, value in null_counts.items() if value is True}
                raise ValueError(f"The encoder has introduced NaN in {names.keys()}")
            return X

    names = ["addr_state", "sub_grade", "emp_length"]
    data = split(table("modeldata", "lending_club", "Class annual_inc revol_util " + " ".join(names)), "Class", "bad")
    return fitted(data, RareLabelEncoder(names), OrderedEncoder(names), StandardScaler(), lgbm(True))


@job
def loan_terms_from_text():
    def parse(df):
        out = df.copy()
        out["term"] = out["term"].str.replace("term_", "").astype(int)
        out["emp_length"] = out["emp_length"].str.extract(r"(\d+)").astype(float)
        out["grade"] = out["sub_grade"].apply(lambda g: ord(g[0]) - ord("A"))
        out["step"] = out["sub_grade"].str[1:].astype(int)
        r = out["int_rate"] / 1200
        out["installment"] = out["funded_amnt"] * r * (1 + r) ** out["term"] / ((1 + r) ** out["term"] - 1)
        out["burden"] = (out["installment"] * 12 / out["annual_inc"]).replace([np.inf, -np.inf], 0).round(3)
        return out.drop(columns=["sub_grade"])

    frame = table("modeldata", "lending_club", "Class term emp_length sub_grade int_rate funded_amnt annual_inc")
    return fitted(split(frame, "Class", "bad"), FunctionTransformer(parse), xgb(True))


@job
def weight_of_evidence():
    class WoE(Step):
        def fit(self, X, y):
            self.bins_, self.woe_ = {}, {}
            for col in X.columns:
                _, edges = pd.qcut(X[col], 5, retbins=True, duplicates="drop")
                edges[0], edges[-1] = -np.inf, np.inf
                rate = y.groupby(pd.cut(X[col], edges), observed=False).mean().clip(0.01, 0.99)
                self.bins_[col], self.woe_[col] = edges, np.log(rate / (1 - rate)).to_dict()
            return self

        def transform(self, X):
            check_is_fitted(self, "woe_")
            result = pd.DataFrame(index=X.index)
            for col in X.columns:
                result[col + "_woe"] = pd.cut(X[col], self.bins_[col]).map(self.woe_[col]).astype(float).fillna(0)
            return result

    return fitted(split(table("MASS", "Pima.tr2"), "type", "Yes"), WoE(), lgbm(True))


@job
def diabetes_categories():
    def set_bmi(row):
        if row["bmi"] < 18.5:
            return "Under"
        elif row["bmi"] >= 18.5 and row["bmi"] <= 24.9:
            return "Healthy"
        elif row["bmi"] >= 25 and row["bmi"] <= 29.9:
            return "Over"
        elif row["bmi"] >= 30:
            return "Obese"

    def features(df):
        df = df.copy()
        df[["glu", "bp", "skin", "bmi"]] = df[["glu", "bp", "skin", "bmi"]].replace(0, np.nan)
        df = df.assign(bmi_class=df.apply(set_bmi, axis=1))
        df.loc[(df["age"] >= 21) & (df["age"] < 50), "age_class"] = "mature"
        df.loc[(df["age"] >= 50), "age_class"] = "senior"
        df.loc[:, "n1"] = 0
        df.loc[(df["age"] <= 30) & (df["glu"] <= 120), "n1"] = 1
        df["n_missing"] = df.isnull().sum(axis=1)
        df["class_pair"] = df["bmi_class"].fillna("none") + df["age_class"]
        return df.drop(columns="bmi_class")

    return fitted(split(table("MASS", "Pima.tr2"), "type", "Yes"), FunctionTransformer(features), prep(), cat(True))


@job
def dummies_with_missing_columns_added():
    class Dummies(Step):
        def fit(self, X, y=None):
            self.columns_ = pd.get_dummies(X).columns.tolist()
            return self

        def transform(self, X):
            X = pd.get_dummies(X)
            for c in set(self.columns_) - set(X.columns):
                X[c] = 0
            return X[self.columns_].astype(float)

    return fitted(split(table("AER", "CPS1985"), "wage"), Dummies(), xgb())


@job
def call_totals_and_memory_reduction():
    def totals(df):
        df = df.copy()
        for kind in ["minutes", "calls", "charge"]:
            df[f"all_{kind}"] = df[[c for c in df.columns if c.startswith("total") and c.endswith(kind)]].sum(axis=1)
        df["per_call"] = df["all_minutes"].div(df["all_calls"].replace(0, 1))
        df["area_code"] = df["area_code"].str[-3:]
        for col in ["international_plan", "voice_mail_plan"]:
            df[col] = df[col].eq("yes").mul(1)
        for col in df.columns:
            col_type = df[col].dtype
            if str(col_type)[:3] == "int":
                df[col] = df[col].astype(np.int32)
            elif str(col_type)[:5] == "float":
                df[col] = df[col].astype(np.float32)
            else:
                df[col] = df[col].astype("category")
        return df

    return fitted(split(table("modeldata", "mlc_churn"), "churn", "yes"), FunctionTransformer(totals), lgbm(True))


@job
def job_titles():
    class Titles(Step):
        def simplify(self, title):
            title = str(title).lower().translate(str.maketrans("", "", string.punctuation))
            for key in ("manager", "engineer", "teacher", "nurse", "driver"):
                if key in title:
                    return key
            return "other"

        def transform(self, X):
            X = X.copy()
            X["role"] = X["emp_title"].map(self.simplify)
            X["senior"] = X["emp_title"].str.contains("senior|sr|lead", case=False).fillna(False).astype(int)
            X["words"] = X["emp_title"].fillna("").apply(lambda x: len(x.split()))
            X["income"] = X["annual_income_joint"].combine_first(X["annual_income"]).apply(np.log1p)
            return X.drop(columns=["emp_title", "annual_income_joint"])

    frame = table("openintro", "loans_full_schema", "interest_rate emp_title annual_income annual_income_joint term")
    return fitted(split(frame, "interest_rate"), Titles(), prep(), lgbm())


@job
def folds_with_a_tuned_threshold():
    class FoldEnsemble(BaseEstimator, ClassifierMixin):
        def __init__(self, model, threshold=0.3):
            self.model, self.threshold = model, threshold

        def fit(self, X, y):
            self.classes_ = np.unique(y)
            self.models_ = [clone(self.model).fit(X[i], y.iloc[i]) for i, _ in StratifiedKFold(3).split(X, y)]
            return self

        def predict_proba(self, X):
            total = np.zeros((X.shape[0], 2))
            for model in self.models_:
                total += model.predict_proba(X) / len(self.models_)
            return total

        def predict(self, X):
            return (self.predict_proba(X)[:, 1] >= self.threshold).astype(int)

    return fitted(split(table("modeldata", "taxi"), "tip", "no"), prep(), FoldEnsemble(lgbm(True)))


@job
def blend_of_classifiers_with_text_labels():
    class Blend(BaseEstimator, ClassifierMixin):
        def fit(self, X, y):
            self.encoder_ = LabelEncoder().fit(y)
            self.classes_, codes = self.encoder_.classes_, self.encoder_.transform(y)
            self.models_ = {
                "xgb": xgb(True).fit(X, codes),
                "hgb": HistGradientBoostingClassifier(max_iter=10).fit(X, codes),
                "lr": LogisticRegression(max_iter=300).fit(X, codes),
            }
            return self

        def predict_proba(self, X):
            return np.average([m.predict_proba(X) for m in self.models_.values()], axis=0, weights=[0.5, 0.3, 0.2])

        def predict(self, X):
            return self.encoder_.inverse_transform(np.argmax(self.predict_proba(X), axis=1))

    return fitted(split(table("AER", "CPS1985"), "sector"), prep(), StandardScaler(), Blend())


@job
def features_after_a_pandas_column_transformer():
    def interactions(df):
        df["num__load"] = df["num__MonthlyIncome"] / (df["num__YearsAtCompany"] + 1)
        df["single_overtime"] = df["cat__MaritalStatus_Single"] * df["cat__OverTime_Yes"]
        return df

    columns = ColumnTransformer(
        [
            ("num", SimpleImputer(), ["MonthlyIncome", "YearsAtCompany", "Age"]),
            ("cat", OneHotEncoder(sparse_output=False), ["MaritalStatus", "OverTime"]),
        ]
    ).set_output(transform="pandas")
    data = split(table("modeldata", "attrition"), "Attrition", "Yes")
    return fitted(data, columns, FunctionTransformer(interactions), xgb(True))
