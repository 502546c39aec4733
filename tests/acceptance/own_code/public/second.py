"""Twenty row-wise functions as a search of public code gave them, with the others that came along."""

import json
import logging
import math
import os
import pickle
import random
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import joblib
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import LabelEncoder, OrdinalEncoder, StandardScaler

from .common import (
    ABSENT,
    YES_NO,
    HttpError,
    case,
    classes,
    dates,
    dumped,
    fit,
    holes,
    pickled,
    piped,
    records,
    same,
    scaled,
    tables,
    then_model,
)

log = logging.getLogger(__name__)


@case
def tenancy_service_dataclass_result(folder):
    """A service validates, clips and rounds each field, and returns nested frozen dataclasses."""
    optional, whole, unsigned = ("wage", "pets"), ("age", "late", "pets"), ("burden", "wage", "late", "pets")

    class Invalid(RuntimeError):
        pass

    @dataclass(frozen=True)
    class Cut:
        name: str
        level: float
        flagged: int

    @dataclass(frozen=True)
    class Outcome:
        chance: float
        band: str
        cuts: tuple
        origin: str
        metric: str
        calibration: dict
        inputs: dict

    class Wrapped:
        def __init__(self, pipeline):
            self.pipeline = pipeline

        def predict_proba(self, frame):
            return pd.Series(self.pipeline.predict_proba(frame)[:, 1], index=frame.index)

    class Service:
        def __init__(self, model, reports):
            self._model, self._reports, self.low = model, reports, 0.15

        def _report(self, name):
            if self._reports is None:
                raise RuntimeError("Load the service first.")
            return self._reports[name]

        def _loaded(self):
            if self._model is None:
                raise RuntimeError("Load the service first.")
            return self._model

        @property
        def columns(self):
            return tuple(self._report("schema")["columns"])

        @property
        def limits(self):
            return self._report("schema").get("limits", {})

        @staticmethod
        def _blank(value):
            return value is None or (isinstance(value, str) and value.strip() == "")

        def _clean(self, *, name, value, limits):
            if self._blank(value):
                if name in optional:
                    return None
                raise Invalid(f"'{name}' is needed.")
            try:
                number = float(value)
            except (TypeError, ValueError) as error:
                raise Invalid(f"'{name}' is no number.") from error
            if name == "age":
                if number < 16:
                    raise Invalid("Too young to rent.")
            elif name in unsigned and number < 0:
                raise Invalid(f"'{name}' is negative.")
            if name in whole:
                nearest = round(number)
                if abs(number - nearest) > 1e-8:
                    raise Invalid(f"'{name}' is not whole.")
                number = float(nearest)
            span = limits.get(name, {})
            least = span.get("least")
            most = span.get("most")
            if least is not None:
                number = max(number, float(least))
            if most is not None:
                number = min(number, float(most))
            if name in whole:
                return int(round(number))  # noqa: RUF046
            return number

        def frame(self, tenant):
            columns = self.columns
            limits = self.limits
            cleaned = {}
            strangers = sorted(set(tenant) - set(columns))
            if strangers:
                raise Invalid(f"Not fields: {strangers}")
            for name in columns:
                value = tenant.get(name)
                cleaned[name] = self._clean(name=name, value=value, limits=limits)
            return pd.DataFrame([cleaned], columns=list(columns))

        def _band(self, chance, *, balanced):
            if chance < self.low:
                return "Green"
            if chance < balanced:
                return "Amber"
            return "Red"

        def _calibration(self):
            report = self._report("calibration")
            before = report.get("before", {}).get("loss")
            after = report.get("after", {}).get("loss")
            better = None
            if before is not None and after is not None:
                better = float(after) < float(before)
            return {"known": True, "method": report.get("method"), "before": before, "after": after, "better": better}

        def score(self, tenant):
            model = self._loaded()
            frame = self.frame(tenant)
            chance = float(model.predict_proba(frame).iloc[0])
            balanced = self._report("balanced")["level"]
            cheapest = self._report("cheapest")["level"]
            cuts = (
                Cut(name="balanced", level=float(balanced), flagged=int(chance >= float(balanced))),
                Cut(name="cheapest", level=float(cheapest), flagged=int(chance >= float(cheapest))),
            )
            return Outcome(
                chance=chance,
                band=self._band(chance, balanced=float(balanced)),
                cuts=cuts,
                origin=str(self._report("run").get("origin", "unstated")),
                metric="recall",
                calibration=self._calibration(),
                inputs=frame.iloc[0].to_dict(),
            )

    train, rows = tables(age=(16, 80), burden=(0.0, 2.0), wage=(500.0, 9000.0), late=(0, 12), pets=(0, 4))
    reports = {
        "schema": {"columns": list(train), "limits": {"burden": {"least": 0.1, "most": 1.5}, "late": {"most": 9}}},
        "balanced": {"level": 0.55},
        "cheapest": {"level": 0.3},
        "run": {"origin": "search"},
        "calibration": {"method": "sigmoid", "before": {"loss": 0.2}, "after": {"loss": 0.18}},
    }
    return Service(Wrapped(piped("xgb", train)), reports).score, records(rows, {"wage": None}, {"pets": ABSENT})


@case
def refund_three_files_error_dict(folder):
    """Loads three files on each call inside try; an error gives a dict with one more key."""
    train, rows = tables(amount=(5.0, 900.0), refunds=(0, 9), repeat=[0, 1], days=(0, 400))
    scaler, model = scaled("forest", train.to_numpy())
    paths = [dumped(folder / f"{i}.pkl", part) for i, part in enumerate([model, scaler, list(train)])]

    def load():
        return joblib.load(paths[0]), joblib.load(paths[1]), joblib.load(paths[2])

    def review(request):
        try:
            model, scaler, names = load()
            values = [[request[name] for name in names]]
            standard = scaler.transform(values)
            verdict = model.predict(standard)[0]
            chances = model.predict_proba(standard)[0]
            abusive = chances[1] * 100
            honest = chances[0] * 100
            if abusive >= 75:
                title = "🟥 Abusive refund"
                level = "Top"
            elif abusive >= 35:
                title = "🟨 Doubtful refund"
                level = "Middle"
            else:
                title = "🟩 Honest refund"
                level = "Bottom"
            return {
                "verdict": int(verdict),
                "title": title,
                "level": level,
                "abusive": round(abusive, 2),
                "honest": round(honest, 2),
                "certainty": round(max(abusive, honest), 2),
            }
        except Exception as problem:
            return {
                "verdict": 0,
                "title": "No review",
                "level": "Unrated",
                "abusive": 0,
                "honest": 0,
                "certainty": 0,
                "problem": str(problem),
            }

    return review, records(rows, {"days": ABSENT})


@case
def recipe_list_of_ingredients(folder):
    """The record is a list of dicts of any length; a set, counts, and rules if the model fails."""
    weights = {"PEANUT": 30, "PRAWN": 25, "EGG": 15, "MILK": 12, "SOY": 8, "CELERY": 4}
    path = str(folder / "model.pkl")

    def vector(ingredients):
        names = {item["name"].upper() for item in ingredients}
        made = {
            "peanut": int("PEANUT" in names),
            "prawn": int("PRAWN" in names),
            "dairy": int("MILK" in names or "CREAM" in names),
            "egg": int("EGG" in names),
            "count": len(ingredients),
            "major": sum(1 for item in ingredients if item.get("share") == "major"),
            "minor": sum(1 for item in ingredients if item.get("share") == "minor"),
        }
        return np.array(list(made.values())).reshape(1, -1)

    def by_rules(ingredients):
        names = {item["name"].upper() for item in ingredients}
        total = 0
        for name, weight in weights.items():
            if name in names:
                total += weight
        return min(total, 100)

    def allergy(ingredients):
        try:
            import joblib

            if os.path.exists(path):
                model = joblib.load(path)
                X = vector(ingredients)
                chance = model.predict_proba(X)[0][1] * 100
            else:
                raise FileNotFoundError("No model yet")
        except Exception:
            chance = by_rules(ingredients)
        chance = round(chance, 2)
        if chance >= 70:
            level = "Severe"
            advice = "Print a warning on the menu."
            colour = "red"
        elif chance >= 30:
            level = "Notable"
            advice = "Tell the waiters."
            colour = "amber"
        else:
            level = "Slight"
            advice = "Serve as usual."
            colour = "green"
        return {"chance": chance, "level": level, "advice": advice, "colour": colour}

    rng = np.random.default_rng(1)
    pantry = ["peanut", "Prawn", "egg", "milk", "cream", "soy", "rice", "leek"]
    dishes = [
        [
            {"name": str(n), "share": str(rng.choice(["major", "minor", "trace"]))}
            for n in rng.choice(pantry, (i + 3) % 7, replace=False)
        ]
        for i in range(360)
    ]
    dumped(path, fit("forest", np.vstack([vector(d) for d in dishes[60:]])))
    return allergy, dishes[:60]


@case
def topup_cached_bundle_aliases(folder):
    """A dict cache, `get(...) or 0` with aliases, a list of top features, and rules on failure."""
    cache = {}
    channel_risk = {"card": 1, "voucher": 3, "wallet": 2, "kiosk": 5}

    def load(name):
        if name in cache:
            return cache[name]
        path = os.path.join(folder, f"{name}.pkl")
        if not os.path.exists(path):
            log.warning("Nothing at %s", path)
            return None
        with open(path, "rb") as file:
            bundle = pickle.load(file)
        cache[name] = bundle
        log.info("Loaded %s", name)
        return bundle

    def names_of(bundle):
        names = bundle.get("names")
        if names:
            return list(names)
        return []

    def matrix(bundle, row):
        names = names_of(bundle)
        X = np.array([[float(row.get(n, 0) or 0) for n in names]], dtype=float)
        scaler = bundle.get("scaler")
        if scaler is not None:
            X = scaler.transform(X)
        return X

    def derive(t):
        value = float(t.get("value", 0) or 0)
        hour = float(t.get("hour", 14) if t.get("hour") is not None else 14)
        day = float(t.get("day", 0) or 0)
        usual = float(t.get("usual_value", t.get("usual", 0)) or 0)
        ratio = value / (usual + 1e-8) if usual else 1.0
        handset = str(t.get("handset", "") or "").lower()
        strange = 1.0 if (t.get("new_sim") or handset == "unlisted") else 0.0
        return {
            "value": value,
            "hour": hour,
            "day": day,
            "weekend": 1.0 if day >= 5 else 0.0,
            "night": 1.0 if (hour < 5 or hour > 21) else 0.0,
            "ratio": ratio,
            "large": 1.0 if ratio > 2.5 else 0.0,
            "channel": float(channel_risk.get(str(t.get("channel", "") or "").lower(), 2)),
            "strange": strange,
        }

    def leading(bundle, X):
        try:
            names = bundle.get("names", [])
            model = bundle["model"]
            if hasattr(model, "feature_importances_"):
                weights = model.feature_importances_
                best = np.argsort(weights)[::-1][:3]
                return [names[i] for i in best if i < len(names)]
        except Exception:
            pass
        return []

    def level(chance):
        if chance >= 0.85:
            return "SEVERE"
        if chance >= 0.65:
            return "RAISED"
        if chance >= 0.35:
            return "GUARDED"
        return "CALM"

    def reply(chance, verdict, causes, version):
        return {
            "verdict": "STOLEN" if verdict else "OWN",
            "chance": round(chance, 4),
            "level": level(chance),
            "causes": causes,
            "version": version,
        }

    def by_rules(t):
        total, causes = 0.0, []
        if int(t.get("hour", 14)) < 4:
            total += 0.35
            causes.append("night")
        if float(t.get("value", 0)) > float(t.get("usual_value", 20)) * 4:
            total += 0.4
            causes.append("large")
        if t.get("new_sim"):
            total += 0.2
            causes.append("strange")
        chance = min(total, 0.98)
        return reply(chance, int(chance >= 0.5), causes, "rules")

    def screen(topup):
        bundle = load("topup")
        if bundle:
            try:
                X = matrix(bundle, derive(topup))
                chance = float(bundle["model"].predict_proba(X)[0][1])
                verdict = int(chance >= 0.5)
                causes = leading(bundle, X)
                return reply(chance, verdict, causes, bundle.get("version", "r1"))
            except Exception as problem:
                log.error("Scoring failed: %s", problem)
        return by_rules(topup)

    train, rows = tables(
        value=(1.0, 120.0),
        hour=(0, 23),
        day=(0, 6),
        usual_value=(5.0, 60.0),
        handset=["Android", "Unlisted", "ios"],
        new_sim=[False, False, True],
        channel=["Card", "voucher", "wallet", "kiosk"],
    )
    wide = pd.DataFrame([derive(r) for r in records(train)])
    scaler, model = scaled("forest", wide.to_numpy())
    pickled(folder / "topup.pkl", {"model": model, "scaler": scaler, "names": list(wide)})
    return screen, records(
        rows, {"hour": None}, {"usual_value": 0.0}, {"channel": None}, {"channel": "cheque"}, {"value": ABSENT}
    )


@case
def turnstile_noisy_rules_then_model(folder):
    """A noisy heuristic is computed and then overwritten by lazily loaded globals; reasons as JSON text."""
    global gate_model, gate_scaler
    gate_model = gate_scaler = None
    why = {
        "fare": ("Trajet très cher", "ok"),
        "hour": ("Passage de nuit", "ok"),
        "abroad": ("Carte étrangère", "ok"),
        "gap": ("Passages rapprochés", "ok"),
    }

    def heuristic(tap):
        total = 0.0
        fare = tap.get("fare", 0)
        hour = tap.get("hour", 13)
        abroad = tap.get("abroad", 0)
        gap = tap.get("gap", 8)
        if fare > 70:
            total += 35
        elif fare > 30:
            total += 10
        if hour < 4 or hour > 22:
            total += 20
        if abroad:
            total += 25
        if gap < 2:
            total += 15
        total += random.uniform(-2, 2)
        return min(100, max(0, round(total, 1)))

    def reasons(tap, score):
        found = []
        if tap.get("fare", 0) > 50:
            found.append(why["fare"][0])
        if tap.get("hour", 13) < 6:
            found.append(why["hour"][0])
        if tap.get("abroad", 0):
            found.append(why["abroad"][0])
        if tap.get("gap", 8) < 4:
            found.append(why["gap"][0])
        return found[:3]

    def screen(tap):
        score = heuristic(tap)
        try:
            import joblib

            global gate_model, gate_scaler
            if gate_model is None:
                gate_model = joblib.load(os.path.join(folder, "model.pkl"))
                gate_scaler = joblib.load(os.path.join(folder, "scaler.pkl"))
            values = np.array([[tap.get("fare", 0), tap.get("hour", 13), tap.get("gap", 8), tap.get("abroad", 0)]])
            standard = gate_scaler.transform(values)
            score = round(float(gate_model.predict_proba(standard)[0, 1]) * 100, 1)
        except Exception:
            pass
        cloned = score >= 60
        level = "Élevé" if score >= 60 else "Moyen" if score >= 30 else "Faible"
        found = reasons(tap, score) if cloned else []
        return {
            "score": score,
            "cloned": cloned,
            "level": level,
            "reasons": json.dumps(found, ensure_ascii=False),
            "certainty": round(max(score, 100 - score), 1),
        }

    train, rows = tables(fare=(1.0, 90.0), hour=(0, 23), gap=(0.0, 12.0), abroad=[0, 1])
    scaler, model = scaled("forest", train.to_numpy())
    dumped(folder / "model.pkl", model)
    dumped(folder / "scaler.pkl", scaler)
    return screen, records(rows, {"gap": ABSENT}, {"hour": ABSENT})


@case
def bearing_best_of_registry(folder):
    """Chooses the best of several global models by a stored metric; all inside try."""
    global bearing_models, bearing_scalers, bearing_metrics
    train, rows = tables(
        {"Hours": (0.0, 9000.0), "Load": (1.0, 900.0)}, **same([f"B{i}" for i in range(1, 9)], (-3.0, 3.0))
    )
    scaler = StandardScaler().fit(train)
    standard = pd.DataFrame(scaler.transform(train), columns=train.columns)
    bearing_models, bearing_scalers = (
        {"Linear": fit("linear", standard), "Forest": fit("forest", standard)},
        {"main": scaler},
    )
    bearing_metrics = {"overall": {"table": [{"name": "Linear", "recall": 0.8}, {"name": "Forest", "recall": 0.9}]}}

    def inspect_bearing(reading):
        global bearing_models, bearing_scalers
        try:
            names = ["Hours", "Load"] + [f"B{i}" for i in range(1, 9)]
            X = pd.DataFrame([reading], columns=names)
            for name in names:
                if name not in X.columns:
                    X[name] = 0
            X = X[names]
            if bearing_models:
                chosen = None
                if "overall" in bearing_metrics and "table" in bearing_metrics["overall"]:
                    table = bearing_metrics["overall"]["table"]
                    best = max(table, key=lambda entry: entry.get("recall", 0))
                    chosen = best["name"]
                if not chosen:
                    chosen = list(bearing_models.keys())[0]  # noqa: RUF015
                model = bearing_models[chosen]
                ready = X.copy()
                if "main" in bearing_scalers:
                    ready = pd.DataFrame(bearing_scalers["main"].transform(X), columns=X.columns)
                verdict = model.predict(ready)[0]
                if hasattr(model, "predict_proba"):
                    chances = model.predict_proba(ready)[0]
                    sound = chances[0]
                    worn = chances[1]
                else:
                    worn = 0.8 if verdict == 1 else 0.2
                    sound = 1 - worn
                is_worn = verdict == 1
                return {
                    "is_worn": is_worn,
                    "verdict": int(verdict),
                    "worn": float(worn),
                    "sound": float(sound),
                    "certainty": float(max(worn, sound)),
                    "model": chosen,
                    "drivers": ["Load", "B3", "B7"],
                }
            energy = sum([abs(reading.get(f"B{i}", 0)) for i in range(1, 9)])
            worn = min((0.4 if reading.get("Load", 0) > 600 else 0) + (0.4 if energy > 14 else 0), 0.9)
            return {
                "is_worn": worn > 0.5,
                "verdict": 1 if worn > 0.5 else 0,
                "worn": worn,
                "sound": 1 - worn,
                "certainty": max(worn, 1 - worn),
                "model": "Rules",
                "drivers": ["Load", "B3", "B7"],
            }
        except Exception as problem:
            print(f"Could not inspect: {problem}")
            return {
                "is_worn": False,
                "verdict": 0,
                "worn": 0.0,
                "sound": 1.0,
                "certainty": 0.5,
                "problem": str(problem),
            }

    return inspect_bearing, records(rows)


@case
def auction_pydantic_log_feature(folder):
    """A pydantic model is dumped and gains a logarithm; two try blocks raise HTTP errors."""
    from pydantic import BaseModel

    global bid_model, bid_names

    class Bid(BaseModel):
        price: float
        step: float
        hour: int
        bidder: str
        earlier_bids: int
        lot: str

    def shill(bid: Bid):
        global bid_model, bid_names
        if bid_model is None or bid_names is None:
            raise HttpError(status_code=503, detail="No model.")
        values = bid.model_dump()
        try:
            values["log_price"] = np.log1p(values["price"])
            X = pd.DataFrame([values])[bid_names]
        except KeyError as problem:
            raise HttpError(status_code=400, detail=f"Lacks {problem} out of {bid_names}")  # noqa: B904
        try:
            verdict = bid_model.predict(X)[0]
            chance = bid_model.predict_proba(X)[:, 1][0]
        except Exception as problem:
            print(f"Scoring failed: {problem}")
            raise HttpError(status_code=500, detail="Scoring failed.")  # noqa: B904
        return {"verdict": int(verdict), "chance": float(chance), "note": "Shill bid" if verdict == 1 else "Fair bid"}

    train, rows = tables(
        price=(1.0, 5000.0),
        step=(0.5, 50.0),
        hour=(0, 23),
        bidder=["u1", "u2"],
        earlier_bids=(0, 30),
        lot=["clock", "vase"],
    )
    bid_names = ["log_price", "step", "hour", "earlier_bids"]
    bid_model = fit("forest", train.assign(log_price=np.log1p(train["price"]))[bid_names])
    return shill, [Bid(**r) for r in records(rows)]


@case
def pydantic_attributes_to_named_columns(folder):
    """Attributes fill a nested list with other column names; a helper names the band."""
    from pydantic import BaseModel

    global donor_model, donor_columns

    class Donor(BaseModel):
        Gift_Count: float
        Days_Silent: float
        Mean_Gift: float

    def band(chance):
        if chance >= 0.75:
            return "Nearly lost"
        elif chance >= 0.45:
            return "Cooling"
        else:
            return "Loyal"

    def lapse(donor: Donor):
        frame = pd.DataFrame([[donor.Gift_Count, donor.Days_Silent, donor.Mean_Gift]], columns=donor_columns)
        chance = donor_model.predict_proba(frame)[:, 1][0]
        name = band(chance)
        return {"chance": float(chance), "band": name}

    train, rows = tables(Gift_Count=(1.0, 40.0), Days_Silent=(0.0, 700.0), Mean_Gift=(2.0, 200.0))
    donor_columns = ["Gift Count", "Days Silent", "Mean Gift"]
    donor_model = fit("lgb", train.set_axis(donor_columns, axis=1))
    return lapse, [Donor(**r) for r in records(rows)]


@case
def regatta_duck_typed_model(folder):
    """hasattr chooses how the model is called."""

    def strength(model: object, crews: pd.DataFrame, heats=None) -> np.ndarray:
        if hasattr(model, "predict_proba"):
            return model.predict_proba(crews)[:, 1]
        if hasattr(model, "predict"):
            return np.asarray(model.predict(crews), dtype=float)
        if isinstance(model, dict) and model.get("kind") == "podium":
            return model["first"].predict_proba(crews)[:, 1]
        raise RuntimeError("This object cannot score")

    train, rows = tables(lane=(1, 8), weight=(60.0, 95.0), wins=(0, 20), split=(85.0, 120.0))
    return partial(strength, piped("lgb", train)), holes(rows, "split")


@case
def trial_validated_with_warnings(folder):
    """Long validation gathers errors and warnings; a nested reply has an optional section and a status."""
    global fair_pipeline, leaky_pipeline, trial_summary
    allowed = {
        "pages": (0, 40),
        "seconds": (0.0, 800.0),
        "exit_share": (0.0, 0.3),
        "country": list(range(1, 8)),
        "month": ["Jan", "Apr", "Sept", "Nov"],
        "source": ["Advert", "Friend", "Other"],
    }

    def validate(given):
        errors, notes, clean = [], [], {}
        for name, kind in [("pages", int), ("seconds", float), ("exit_share", float), ("country", int)]:
            if name not in given:
                errors.append(f"'{name}' is absent")
                continue
            try:
                value = kind(given[name])
                clean[name] = value
                span = allowed.get(name)
                if isinstance(span, tuple):
                    least, most = span
                    if value < least or value > most:
                        notes.append(f"'{name}' is {value}, outside [{least}, {most}].")
                elif isinstance(span, list):  # noqa: SIM102
                    if value not in span:
                        notes.append(f"'{name}' is {value}, not among {span}.")
            except (ValueError, TypeError):
                errors.append(f"'{name}' must be {kind.__name__}, not {given[name]}")
        if "month" not in given:
            errors.append("'month' is absent")
        else:
            month = str(given["month"]).capitalize()
            if month.lower() == "sept":
                month = "Sept"
            if month not in allowed["month"]:
                errors.append(f"'{given['month']}' is none of {allowed['month']}")
            else:
                clean["month"] = month
        if "source" not in given:
            errors.append("'source' is absent")
        else:
            source = str(given["source"]).strip()
            if source not in allowed["source"]:
                errors.append(f"'{source}' is none of {allowed['source']}")
            else:
                clean["source"] = source
        if "mobile" not in given:
            errors.append("'mobile' is absent")
        else:
            raw = given["mobile"]
            if isinstance(raw, bool):
                clean["mobile"] = raw
            elif str(raw).lower() in ["true", "1"]:
                clean["mobile"] = True
            elif str(raw).lower() in ["false", "0"]:
                clean["mobile"] = False
            else:
                errors.append(f"'mobile' must be true or false, not {raw}")
        if "invoice" in given and given["invoice"] is not None and str(given["invoice"]).strip() != "":
            try:
                invoice = float(given["invoice"])
                clean["invoice"] = invoice
                if invoice > 0:
                    notes.append(f"An invoice of {invoice} is known only afterwards.")
            except (ValueError, TypeError):
                errors.append("'invoice' must be a number.")
        else:
            clean["invoice"] = 0.0
        return errors, notes, clean

    def converts(payload):
        errors, notes, clean = validate(payload)
        if errors:
            return {"state": "failed", "text": "Bad input.", "errors": errors}, 422
        if fair_pipeline is None:
            return {"state": "failed", "text": "No model."}, 500
        frame = pd.DataFrame([clean])
        fair = float(fair_pipeline.predict_proba(frame)[:, 1][0])
        cutoff = float(trial_summary.get("cutoff", 0.47))
        verdict = bool(fair >= cutoff)
        if fair >= 0.75:
            interest = "Keen"
            step = "Offer the yearly plan."
        elif fair >= 0.5:
            interest = "Warm"
            step = "Send a discount."
        elif fair >= 0.25:
            interest = "Idle"
            step = "Send a tutorial."
        else:
            interest = "Gone"
            step = "Do nothing."
        reply = {
            "state": "done",
            "unit": "One trial",
            "result": {
                "converts": verdict,
                "chance": round(fair, 4),
                "percent": f"{fair * 100:.2f}%",
                "cutoff": cutoff,
                "interest": interest,
                "step": step,
            },
            "audit": {"model": "Forest", "uses_invoice": False},
            "notes": notes,
        }
        has_invoice = "invoice" in payload and payload["invoice"] not in [None, 0, "0", ""]
        if has_invoice and leaky_pipeline is not None:
            leaky = float(leaky_pipeline.predict_proba(frame)[:, 1][0])
            leaky_verdict = bool(leaky >= 0.5)
            invoice = clean.get("invoice", 0.0)
            reply["leak"] = {
                "chance": round(leaky, 4),
                "percent": f"{leaky * 100:.2f}%",
                "converts": leaky_verdict,
                "invoice": invoice,
                "shift": round(leaky - fair, 4),
                "shift_percent": f"{(leaky - fair) * 100:+.2f}%",
                "text": f"An invoice of {invoice} moves {fair * 100:.1f}% to {leaky * 100:.1f}%.",
            }
        return reply, 200

    train, rows = tables(
        pages=(0, 44),
        seconds=(0.0, 850.0),
        exit_share=(0.0, 0.3),
        country=(1, 8),
        month=allowed["month"],
        source=allowed["source"],
        mobile=[True, False],
        invoice=[0.0, 0.0, 12.5, 40.0],
    )
    fair_pipeline, leaky_pipeline, trial_summary = (
        piped("forest", train.drop(columns="invoice")),
        piped("forest", train),
        {"cutoff": 0.52},
    )
    return converts, records(
        rows, {"month": "nov"}, {"month": "Feb"}, {"source": " Friend"}, {"invoice": None}, {"pages": ABSENT}
    )


@case
def dict_of_one_element_lists(folder):
    """The dict holds columns, and the first label is returned."""
    global cover_model
    train, rows = tables(breed=["tabby", "siamese", "persian"], years=(0, 18), indoor=[True, False], kilos=(2.0, 9.0))
    cover_model = piped("forest", train, classes(train, ["Cheap", "Standard", "Dear"]))

    def tariff(given):
        frame = pd.DataFrame(given)
        answer = cover_model.predict(frame)[0]
        return answer

    return tariff, [{k: [v] for k, v in r.items()} for r in records(rows)]


@case
def named_arguments_array_result(folder):
    """One line: named arguments in, the model's array of one element out."""
    global tide_model
    train, rows = tables(Swell=(0.0, 4.0), Wind=(0.0, 50.0), Tide=(-2.0, 2.0), Rain_Change=(-1.0, 1.0))
    tide_model = fit("forest", train.to_numpy())

    def sails(Swell, Wind, Tide, Rain_Change):
        return tide_model.predict([[Swell, Wind, Tide, Rain_Change]])

    return sails, records(rows)


@case
def pipeline_loaded_by_imported_name(folder):
    """`from joblib import load`, called on each request."""
    from joblib import load

    train, rows = tables(grape=["red", "white"], sugar=(0.0, 30.0), acid=(3.0, 9.0))
    path = str(dumped(folder / "pipeline.joblib", piped("boost", train)))

    def grade(wines):
        pipeline = load(path)
        return pipeline.predict(wines)

    return grade, holes(rows, "acid")


@case
def model_first_text_labels(folder):
    """The model is the first parameter, and its labels are text."""
    train, rows = tables(wing=(5.0, 30.0), beak=(0.5, 4.0), coast=["north", "south"])

    def species(model, birds: pd.DataFrame) -> str:
        names = model.predict(birds)
        return names

    return partial(species, piped("tree", train, classes(train, ["tern", "gull", "skua"]))), rows


@case
def last_message_of_a_loop(folder):
    """A nested list of one row is imputed and scaled; a loop over the answers leaves one sentence."""
    global hive_table, hive_imputer, hive_scaler, hive_model
    hive_table, rows = tables(mites=(0.0, 20.0), honey=(0.0, 40.0), frames=(2.0, 12.0))
    hive_imputer = SimpleImputer().fit(hive_table)
    hive_scaler, hive_model = scaled("linear", hive_imputer.transform(hive_table), classes(hive_table, 3))

    def winter(values):
        named = pd.DataFrame(values, columns=hive_table.columns)
        filled = hive_imputer.transform(named)
        standard = hive_scaler.transform(filled)
        verdicts = hive_model.predict(standard)
        for i, verdict in enumerate(verdicts):  # noqa: B007
            message = "This colony needs feeding now." if verdict == 1 else "This colony should last."
        return message

    return lambda row: winter([row]), holes(rows, "honey").to_numpy().tolist()


@case
def survey_encoders_pca_tfidf(folder):
    """Features: label encoders on one cell, TF-IDF, reindex, PCA and hstack."""
    global survey_encoders, survey_tfidf, survey_names, survey_scaler, survey_pca
    remarks = [
        "long shifts and poor sleep",
        "good team",
        "poor pay but good hours",
        "no breaks on long days",
        "happy here",
    ]
    train, rows = tables(
        ward=["day", "night", "theatre"], grade=["junior", "senior"], hours=(20, 60), years=(0.0, 30.0), remark=remarks
    )
    survey_encoders = {c: LabelEncoder().fit(train[c]) for c in ["ward", "grade"]}
    survey_tfidf, survey_names = TfidfVectorizer().fit(train["remark"]), ["ward", "grade", "hours", "years"]
    coded = train.assign(**{c: e.transform(train[c]) for c, e in survey_encoders.items()})[survey_names]
    survey_scaler = StandardScaler().fit(coded)
    survey_pca = PCA(3).fit(survey_scaler.transform(coded))

    def features(answers: dict):
        df = pd.DataFrame([answers])
        for name, codes in survey_encoders.items():
            if name in df:
                df[name] = codes.transform([df[name].astype(str).iloc[0]])
        if "remark" in df:
            words = survey_tfidf.transform(df["remark"])
            df = df.drop("remark", axis=1)
        else:
            words = None
        df = df.reindex(columns=survey_names, fill_value=0)
        standard = survey_scaler.transform(df)
        fewer = survey_pca.transform(standard)
        if words is not None:  # noqa: SIM108
            joined = np.hstack([fewer, words.toarray()])
        else:
            joined = fewer
        return joined

    model = fit(
        "linear",
        np.hstack(
            [survey_pca.transform(survey_scaler.transform(coded)), survey_tfidf.transform(train["remark"]).toarray()]
        ),
    )
    return lambda answers: model.predict(features(answers)), records(
        rows, {"remark": "Poor coffee, GOOD view"}, {"years": ABSENT}
    )


@case
def tractor_scalars_with_index(folder):
    """Features: DataFrame(dict, index=[0]), and two pickles opened on each call."""
    train, rows = tables(
        {"power": (20.0, 300.0), "mass": (900, 9000), "build year": (1990, 2024), "fuel_diesel": [0, 1]}
    )
    scaler, model = scaled("linear_r", train)
    model_path, scaler_path = pickled(folder / "model.pkl", model), pickled(folder / "scaler.pkl", scaler)

    def load():
        with open(model_path, "rb") as file:
            model = pickle.load(file)
        with open(scaler_path, "rb") as file:
            scaler = pickle.load(file)
        return model, scaler

    def features(tractor):
        tractor = pd.DataFrame(tractor, index=[0])
        wanted = ["power", "mass", "build year", "fuel_diesel"]
        tractor = tractor[wanted]
        _, scaler = load()
        standard = pd.DataFrame(scaler.transform(tractor))
        return standard

    return lambda tractor: model.predict(features(tractor)), records(rows)


@case
def lost_property_date_gap(folder):
    """Features: strptime, pd.cut of a list, target maps and one-row dummies; a Booster and decoded labels."""
    global lost_rates, lost_scaler, lost_ordinal

    def delay_band(claimed, lost):
        try:
            claimed = datetime.strptime(claimed, "%Y-%m-%d")
            lost = datetime.strptime(lost, "%Y-%m-%d")
            if lost > claimed:
                raise ValueError("Claimed before it was lost.")
            days = (claimed - lost).days
            edges = [0, 30, 120, 300, float("inf")]
            names = ["Prompt", "Slow", "Late", "Very late"]
            band = pd.cut([days], bins=edges, labels=names, right=False, include_lowest=True)
            return band[0]
        except Exception as problem:
            raise ValueError(f"Bad dates: {str(problem)}")  # noqa: B904, RUF010

    def features(claim):
        df = pd.DataFrame([claim])
        band = delay_band(claim["claimed"], claim["lost"])
        df["band"] = band
        df["station_rate"] = df["station"].map(lost_rates["station"]).fillna(-1)
        df["colour_rate"] = df["colour"].map(lost_rates["colour"]).fillna(-1)
        df = pd.get_dummies(df, columns=["line", "band"], drop_first=True)
        df["delay"] = (pd.to_datetime(claim["claimed"]) - pd.to_datetime(claim["lost"])).days
        df[["delay", "age"]] = lost_scaler.transform(df[["delay", "age"]])
        df["class"] = lost_ordinal.transform(df[["class"]])
        return df

    def kind(claim):
        ready = features(claim)
        for name in set(booster.feature_name()) - set(ready.columns):
            ready[name] = 0
        ready = ready[booster.feature_name()]
        return kinds.inverse_transform(np.argmax(booster.predict(ready), axis=1))[0]

    _, rows = tables(
        {"class": [1, 2]},
        station=["Quay", "Mill", "Park"],
        colour=["red", "black", "teal"],
        line=(1, 3),
        age=(8, 90),
        lost=dates("%Y-%m-%d", "2023-01-01", 200),
        claimed=dates("%Y-%m-%d", "2023-07-20", 200),
    )
    train, _ = tables(
        {"class": [0, 1]},
        station_rate=(-1.0, 1.0),
        colour_rate=(-1.0, 1.0),
        delay=(-2.0, 2.0),
        age=(-2.0, 2.0),
        line_2=[0, 1],
        band_Slow=[0, 1],
    )
    lost_rates = {"station": {"Quay": 0.2, "Mill": 0.7}, "colour": {"red": 0.4, "black": 0.9}}
    lost_scaler = StandardScaler().fit(pd.DataFrame({"delay": [100, 300], "age": [25, 70]}))
    lost_ordinal, kinds = OrdinalEncoder().fit(rows[["class"]]), LabelEncoder().fit(["bag", "keys", "phone"])
    booster = fit("lgb", train, classes(train, 3)).booster_
    return kind, records(rows, {"lost": "2023-07-19", "claimed": "2023-07-19"})


@case
def barge_sums_and_ages(folder):
    """Features: a logarithm, sums and differences on a copy."""

    def features(barges):
        made = barges.copy()
        made["LogInsured"] = np.log1p(made["Insured"])
        made["Space"] = made["Hold"] + made["1stDeck"] + made["2ndDeck"]
        made["Years"] = made["Surveyed"] - made["Launched"]
        made["SinceRefit"] = made["Surveyed"] - made["Refitted"]
        made["State"] = (made["Hull"] * 3 + made["Paint"]) / 4
        return made

    train, rows = tables(
        same(["Hold", "1stDeck", "2ndDeck"], (0, 200)),
        Insured=(9000, 400000),
        Surveyed=(2018, 2024),
        Launched=(1930, 2000),
        Refitted=(2000, 2018),
        Hull=(1, 10),
        Paint=(1, 10),
    )
    return then_model(features, train, "linear_r"), rows


@case
def vegbox_get_with_series_default(folder):
    """Features: df.get with a default Series of the batch's length, and a print."""

    def features(homes: pd.DataFrame) -> pd.DataFrame:
        homes = homes.copy()
        homes["price_by_age"] = homes["price"] / (homes["weeks"] + 1)
        homes["newcomer"] = (homes["weeks"] < 8).astype(int)
        homes["large_box"] = (homes["price"] > 32).astype(int)
        homes["takes_fruit"] = (homes.get("fruit", pd.Series(["No"] * len(homes))) == "Yes").astype(int)
        homes["takes_eggs"] = (homes.get("eggs", pd.Series(["No"] * len(homes))) == "Yes").astype(int)
        print(f"Now {homes.shape[1]} columns")
        return homes

    train, rows = tables(price=(10.0, 50.0), weeks=(0, 60), fruit=YES_NO, eggs=YES_NO)
    return then_model(features, train, "xgb"), rows


@case(refused="label encoders fitted on the batch")
def bins_encoded_on_the_batch(folder):
    """Features: each pd.cut is followed by a fresh LabelEncoder."""

    def features(df):
        made = df.copy()
        made["stay"] = pd.cut(made["nights"], bins=[0, 2, 7, 14, 30], labels=["short", "week", "fortnight", "long"])
        made["stay"] = LabelEncoder().fit_transform(made["stay"])
        made["price"] = pd.cut(made["rate"], bins=[0, 60, 120, 300], labels=["Cheap", "Fair", "Dear"])
        made["price"] = LabelEncoder().fit_transform(made["price"])
        return made

    train, rows = tables(nights=(1, 30), rate=(20.0, 290.0))
    return then_model(features, train), rows


@case(refused="factorize, interpolation and medians of the batch")
def caravans_factorized(folder):
    """Features: codes by order of appearance, scalar lambdas, then interpolation."""

    def era(year):
        if np.isnan(year):
            return 0
        if year < 2005:
            return 1
        return 2

    def features(df, fitting=False):
        for name in df.select_dtypes(exclude=np.number).columns:
            df[name] = df[name].fillna("Nil")
            df[name] = df[[name]].apply(lambda x: pd.factorize(x)[0] + 1)
        if fitting:
            df = df[df["berths"] < 7]
        df.berths = df.berths.apply(lambda x: 1 if x == 0 else x)
        df.built = df.built.apply(lambda x: int(math.ceil(x / 5.0)) * 5)  # noqa: RUF046
        df.awning = df.awning.apply(era)
        df = df.select_dtypes(include=[np.number]).interpolate().dropna()
        df = df.fillna(df.median())
        return df

    train, rows = tables(
        maker=["Alto", "Brio", "Cove"], berths=(0, 8), built=(1985, 2022), awning=(1990.0, 2022.0), mass=(600.0, 2000.0)
    )
    return then_model(features, train, "xgb_r"), holes(rows, "maker", "awning", "mass")
