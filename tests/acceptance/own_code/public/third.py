"""Twenty row-wise functions as a search of public code gave them, with the others that came along."""

import hashlib
import logging
from datetime import datetime
from functools import partial
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
from sklearn.preprocessing import LabelEncoder

from .common import (
    ABSENT,
    HttpError,
    amounts,
    case,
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
    vary,
)

log = logging.getLogger(__name__)


@case
def label_and_percentage_tuple(folder):
    """A matrix of one row gives a tuple of a name and a rounded percentage."""
    train, rows = tables(girth=(0.2, 4.0), lean=(0.0, 20.0), fungi=(0.0, 6.0))

    def felling(model, values):
        verdict = model.predict(values)[0]
        chance = model.predict_proba(values)[0][1]
        name = "Unsafe tree" if verdict == 1 else "Sound tree"
        percent = round(chance * 100, 2)
        return name, percent

    bound = partial(felling, fit("linear", train.to_numpy()))
    return lambda row: bound(np.array([row])), rows.to_numpy().tolist()


@case
def mlflow_wrapper_loads_context(folder):
    """An MLflow PythonModel unpickles its estimator in load_context."""
    import mlflow.pyfunc

    class Wrapper(mlflow.pyfunc.PythonModel):
        def load_context(self, context):
            import pickle

            self.inner = pickle.load(open(context.artifacts["inner"], "rb"))  # noqa: SIM115

        def predict(self, context, table):
            return self.inner.predict(table)

    train, rows = tables(depth=(1.0, 40.0), salt=(0.0, 35.0), silt=(0.0, 1.0))
    context = SimpleNamespace(artifacts={"inner": str(pickled(folder / "inner.pkl", fit("forest_r", train)))})
    wrapper = Wrapper()
    wrapper.load_context(context)
    return partial(wrapper.predict, context), rows


@case
def booster_with_its_own_categories(folder):
    """A dict of columns is checked against a Booster's categories, cast, and the answer exponentiated."""
    global stall_booster
    train, rows = tables(market=["Quay", "Abbey", "Cross", "Green"], width=(1.0, 8.0), days=(1, 6))
    stall_booster = fit("lgb_r", train.astype({"market": "category"}), amounts(train, 4, 0.5)).booster_

    def rent(columns: dict):
        known = stall_booster.pandas_categorical[0]
        if columns["market"][0] not in known:
            raise ValueError("No such market")
        frame = pd.DataFrame(columns)
        frame["market"] = frame["market"].astype(pd.api.types.CategoricalDtype(known))
        logged = stall_booster.predict(frame)
        return float(np.exp(logged[0]))

    return rent, [{k: [v] for k, v in r.items()} for r in records(rows)]


@case
def one_hot_by_column_search(folder):
    """np.where finds each category among the columns, and ones are written into zeros."""
    global guitar_table, guitar_scaler, guitar_model
    train, rows = tables(
        Maker=["Arden", "Bexley", "Corso"],
        Wood=["Maple", "Cedar"],
        Owner=["First", "Later"],
        Age=(0, 50),
        Frets=(19, 24),
        Mass=(1.5, 5.0),
    )
    guitar_table = pd.get_dummies(train, prefix="", prefix_sep="", dtype=float)
    guitar_scaler, guitar_model = scaled("forest_r", guitar_table)

    def value(Maker, Wood, Owner, Age, Frets, Mass):
        maker_at = np.where(guitar_table.columns == Maker)[0][0]
        wood_at = np.where(guitar_table.columns == Wood)[0][0]
        owner_at = np.where(guitar_table.columns == Owner)[0][0]
        v = np.zeros(len(guitar_table.columns))
        v[0] = Age
        v[1] = Frets
        v[2] = Mass
        if maker_at >= 0:
            v[maker_at] = 1
        if wood_at >= 0:
            v[wood_at] = 1
        if owner_at >= 0:
            v[owner_at] = 1
        v = guitar_scaler.transform([v])[0]
        return guitar_model.predict([v])[0]

    return value, records(rows)


@case
def keys_in_another_script(folder):
    """Column names that are not ASCII, selected from a one-row frame."""
    global shop_model, shop_columns
    train, rows = tables({"面积": (10.0, 200.0), "楼层": (1, 9), "dist_车站": (50, 3000), "编号": (1, 999)})
    shop_columns = ["dist_车站", "面积", "楼层"]
    shop_model = fit("xgb_r", train[shop_columns])

    def rent(shop):
        frame = pd.DataFrame([shop])[shop_columns]
        return shop_model.predict(frame)[0]

    return rent, records(rows)


@case
def pydantic_with_unused_fields(folder):
    """Only three of the pydantic model's fields reach the estimator."""
    from pydantic import BaseModel

    global scooter_model

    class Scooter(BaseModel):
        model: str
        year: int
        distance: float
        colour: str
        battery: float

    def resale(scooter: Scooter):
        values = [[scooter.year, scooter.battery, scooter.distance]]
        worth = scooter_model.predict(values)[0]
        return {"worth": worth}

    train, rows = tables(
        model=["Zip", "Dart"], year=(2015, 2024), distance=(0.0, 20000.0), colour=["grey", "mint"], battery=(0.3, 3.0)
    )
    scooter_model = fit("boost_r", train[["year", "battery", "distance"]].to_numpy())
    return resale, [Scooter(**r) for r in records(rows)]


@case
def first_answer_or_none(folder):
    """Returns the first answer, or None when the model rejects the row."""
    train, rows = tables(acres=(1.0, 90.0), barns=(0, 5), road_km=(0.1, 12.0))

    def valuation(model, farm):
        try:
            answers = model.predict(farm)
            return answers[0]
        except Exception as problem:
            log.error(f"No valuation: {str(problem)}")  # noqa: RUF010
            return None

    bound = partial(valuation, fit("linear_r", train))
    return lambda record: bound(pd.DataFrame([record])), records(holes(rows, "road_km"))


@case
def piano_two_models_with_bounds(folder):
    """title() and upper() against known lists, an optional argument that picks the model, bounds and an echo."""

    class Valuer:
        def __init__(self, plain, guided, notes):
            self.plain, self.guided, self.notes = plain, guided, notes

        def value(
            self,
            year: int,
            maker: str,
            shape: str,
            county: str,
            state: float,
            hours: float,
            action: str = "acoustic",
            guide: float | None = None,
            use_guide: bool = False,
        ):
            base = 2020
            age = max(0, base - int(year))
            yearly = round(float(hours) / (age + 1), 1)
            makers = self.notes.get("known", {}).get("makers", [])
            shapes = self.notes.get("known", {}).get("shapes", [])
            counties = self.notes.get("known", {}).get("counties", [])
            maker_kept = maker.title() if maker.title() in makers else "Rest"
            shape_kept = shape.title() if shape.title() in shapes else "Rest"
            county_kept = county.upper() if county.upper() in counties else "Rest"
            action_kept = "digital" if "dig" in action.lower() else "acoustic"
            if use_guide and guide is not None and self.guided is not None:
                frame = pd.DataFrame(
                    [
                        {
                            "guide": float(guide),
                            "year": int(year),
                            "age": age,
                            "state": float(state),
                            "hours": float(hours),
                            "yearly": yearly,
                            "maker": maker_kept,
                            "shape": shape_kept,
                            "county": county_kept,
                            "action": action_kept,
                        }
                    ]
                )
                raw = float(self.guided.predict(frame)[0])
                error = self.notes.get("guided", {}).get("error", 310.0)
                used = "With a guide price"
            else:
                if self.plain is None:
                    raise RuntimeError("No plain model.")
                frame = pd.DataFrame(
                    [
                        {
                            "year": int(year),
                            "age": age,
                            "state": float(state),
                            "hours": float(hours),
                            "yearly": yearly,
                            "maker": maker_kept,
                            "shape": shape_kept,
                            "county": county_kept,
                            "action": action_kept,
                        }
                    ]
                )
                raw = float(self.plain.predict(frame)[0])
                error = self.notes.get("plain", {}).get("error", 720.0)
                used = "From the instrument alone"
            price = max(900.0, round(raw, 2))
            least = max(900.0, round(price - error, 2))
            most = round(price + error, 2)
            usual = self.notes.get("market", {}).get("mean", 3000.0)
            gap = round(((price - usual) / usual) * 100, 1)
            tier = "Middling"
            if gap > 30:
                tier = "Concert"
            elif gap < -30:
                tier = "Practice"
            return {
                "price": price,
                "least": least,
                "most": most,
                "error": round(error, 2),
                "tier": tier,
                "gap": gap,
                "used": used,
                "given": {
                    "year": year,
                    "maker": maker,
                    "shape": shape,
                    "state": state,
                    "hours": hours,
                    "age": age,
                    "yearly": yearly,
                },
            }

    train, _ = tables(
        guide=(500.0, 8000.0),
        year=(1970, 2022),
        age=(0, 50),
        state=(1.0, 5.0),
        hours=(0.0, 9000.0),
        yearly=(0.0, 900.0),
        maker=["Alder", "Brandt", "Rest"],
        shape=["Upright", "Grand", "Rest"],
        county=["KY", "DN", "Rest"],
        action=["digital", "acoustic"],
    )
    _, rows = tables(
        year=(1970, 2022),
        maker=["alder", "BRANDT", "van oost"],
        shape=["upright", "Grand", "square"],
        county=["ky", "DN", "mo"],
        state=(1.0, 5.0),
        hours=(0.0, 9000.0),
        action=["Digital", "acoustic"],
        guide=(500.0, 8000.0),
        use_guide=[True, False],
    )
    y = amounts(train, 3000, 1400)
    notes = {
        "known": {"makers": ["Alder", "Brandt"], "shapes": ["Upright", "Grand"], "counties": ["KY", "DN"]},
        "plain": {"error": 655.128},
    }
    return Valuer(piped("xgb_r", train.drop(columns="guide"), y), piped("xgb_r", train, y), notes).value, records(
        rows, {"guide": None, "use_guide": True}
    )


@case(refused="its features come from the clock")
def courier_features_from_now(folder):
    """The current time fills several features."""
    from pydantic import BaseModel

    global courier_model

    class Job(BaseModel):
        north: float
        east: float
        km: float

    def wait(job: Job):
        if courier_model is None:
            raise HttpError(status_code=500, detail="No model.")
        try:
            now = datetime.now()
            minute = now.hour * 60 + now.minute
            collection = (minute + 20) % 1440
            values = {
                "north": job.north,
                "east": job.east,
                "km": job.km,
                "hour": now.hour,
                "collect_hour": collection // 60,
                "weekday": now.weekday(),
                "rating": 4.2,
            }
            frame = pd.DataFrame([values])
            if hasattr(courier_model, "feature_names_in_"):
                wanted = courier_model.feature_names_in_
                for name in wanted:
                    if name not in frame.columns:
                        frame[name] = 0
                frame = frame[wanted]
            minutes = float(courier_model.predict(frame)[0])
            return {"km": round(job.km, 2), "minutes": round(minutes, 2)}
        except Exception as problem:
            print(f"Failed: {problem!s}")
            raise HttpError(status_code=400, detail=str(problem))  # noqa: B904

    train, rows = tables(
        north=(50.0, 51.0),
        east=(3.0, 4.0),
        km=(0.5, 15.0),
        hour=(0, 23),
        collect_hour=(0, 23),
        weekday=(0, 6),
        rating=(3.0, 5.0),
        rain=[0, 1],
    )
    courier_model = fit("forest_r", train)
    return wait, [Job(**r) for r in records(rows[["north", "east", "km"]])]


@case
def laundry_defaults_from_a_report(folder):
    """A cached bundle, defaults for absent keys, two roundings and constant lists in the reply."""

    class Service:
        def __init__(self, report):
            self._cache, self._report = {}, report

        def _bundle(self, name):
            if name not in self._cache:
                path = folder / f"{name}.joblib"
                if not path.exists():
                    raise FileNotFoundError(f"No model at {path}")
                self._cache[name] = joblib.load(path)
            return self._cache[name]

        def _frame(self, name, payload):
            bundle = self._bundle(name)
            columns = bundle["columns"]
            section = {"turnaround_model": "turnaround", "stain_model": "stain"}[name]
            defaults = (self._report.get("defaults") or {}).get(section, {})
            row = {column: payload.get(column, defaults.get(column)) for column in columns}
            return pd.DataFrame([row]), bundle

        def turnaround(self, payload):
            X, bundle = self._frame("turnaround_model", payload)
            hours = float(bundle["pipeline"].predict(X)[0])
            return {
                "hours": round(hours, 2),
                "minutes": int(round(hours * 60)),  # noqa: RUF046
                "winner": bundle["about"].get("winner"),
                "fields": bundle["about"].get("fields", []),
                "ignored": bundle["about"].get("ignored", []),
            }

    train, rows = tables(kilos=(1.0, 30.0), fabric=["wool", "linen", "silk"], queue=(0, 25))
    dumped(
        folder / "turnaround_model.joblib",
        {
            "pipeline": piped("forest_r", train, amounts(train, 20, 5)),
            "columns": list(train),
            "about": {"winner": "forest", "fields": list(train)},
        },
    )
    return Service({"defaults": {"turnaround": {"queue": 6, "fabric": "linen"}}}).turnaround, records(
        rows, {"queue": ABSENT}, {"fabric": ABSENT}, {"fabric": "hemp"}
    )


@case
def values_in_key_order(folder):
    """The features are the payload's values, in whatever order its keys come."""
    global ferry_model
    train, rows = tables(miles=(1.0, 60.0), cars=(0, 120), wind=(0.0, 45.0))
    ferry_model = fit("forest_r", train.to_numpy())

    def crossing(payload):
        values = [payload[key] for key in payload]
        minutes = ferry_model.predict([values])[0]
        return {"minutes": minutes}

    return crossing, records(rows)


@case
def form_text_to_floats(folder):
    """Form fields arrive as text and go through float()."""
    global pond_model
    train, rows = tables(nitrate=(0.0, 50.0), warmth=(4.0, 28.0), ducks=(0, 30), shade=(0.0, 1.0))
    pond_model = fit("forest", train.to_numpy())

    def bloom(form):
        outcome = None
        if form:
            values = [float(form["nitrate"]), float(form["warmth"]), float(form["ducks"]), float(form["shade"])]
            verdict = pond_model.predict([values])[0]
            outcome = "Likely" if verdict == 1 else "Unlikely"
        return {"outcome": outcome}

    return bloom, records(rows.astype(str))


@case
def pydantic_to_a_sentence(folder):
    """A support vector machine picks one of two sentences."""
    from pydantic import BaseModel

    global boiler_model

    class Boiler(BaseModel):
        Pressure: float
        Flue: float
        Starts: float
        Years: float

    def service(boiler: Boiler):
        verdicts = boiler_model.predict([[boiler.Pressure, boiler.Flue, boiler.Starts, boiler.Years]])
        reply = {"advice": "Book an engineer this week." if verdicts[0] == 1 else "All is well until the yearly check."}
        return reply

    train, rows = tables(Pressure=(0.5, 3.0), Flue=(4.0, 12.0), Starts=(1.0, 9.0), Years=(0.0, 9.0))
    boiler_model = fit("svm", train.to_numpy(), kernel="linear")
    return service, [Boiler(**r) for r in records(rows)]


@case
def method_score_and_severity(folder):
    """A method of named arguments returns a score and its band."""
    train, rows = tables(slope=(0.0, 45.0), snow=(0.0, 200.0), wind=(0, 90), past_slides=[0, 1])

    class Hazards:
        def __init__(self):
            self.slide_model = fit("forest", train.to_numpy())

        def slide(self, slope, snow, wind, past_slides):
            X = np.array([[slope, snow, wind, past_slides]])
            chance = self.slide_model.predict_proba(X)[0][1]
            score = chance * 100
            if score > 75:
                band = "Closed"
            elif score > 35:
                band = "Caution"
            else:
                band = "Open"
            return score, band

    return Hazards().slide, records(rows)


@case
def form_with_error_sentence(folder):
    """Text that is no number gives a sentence holding the ValueError."""
    global cheese_scaler, cheese_model
    train, rows = tables(acidity=(4.0, 7.0), moisture=(30.0, 60.0), weeks=(1, 50))
    cheese_scaler, cheese_model = scaled("svm", train.to_numpy(), kernel="linear")

    def ripe(form):
        try:
            values = [float(form["acidity"]), float(form["moisture"]), float(form["weeks"])]
            matrix = np.asarray(values).reshape(1, -1)
            standard = cheese_scaler.transform(matrix)
            verdicts = cheese_model.predict(standard)
            text = "The wheel is ripe." if verdicts[0] == 1 else "The wheel needs longer."
        except ValueError as problem:
            text = f"Bad entry: {problem}"
        except Exception as problem:
            text = f"Something failed: {problem}"
        return text

    return ripe, records(rows.astype(str), {"weeks": "ten"})


@case
def pydantic_class_name_percent(folder):
    """The class, its name and a rounded percentage."""
    from pydantic import BaseModel

    global calf_model

    class Calf(BaseModel):
        Days: int
        Kilos: float
        Fever: float
        Pen: int

    def illness(calf: Calf):
        values = [[calf.Days, calf.Kilos, calf.Fever, calf.Pen]]
        verdict = calf_model.predict(values)[0]
        chance = calf_model.predict_proba(values)[0][1]
        percent = round(chance * 100, 2)
        if verdict == 1:  # noqa: SIM108
            name = "Sick"
        else:
            name = "Well"
        return {"verdict": int(verdict), "name": name, "percent": percent}

    train, rows = tables(Days=(1, 120), Kilos=(30.0, 150.0), Fever=(38.0, 41.0), Pen=(1, 12))
    calf_model = fit("boost", train.to_numpy())
    return illness, [Calf(**r) for r in records(rows)]


@case
def two_columns_in_place(folder):
    """Features: a logarithm and a product, written into the caller's frame."""

    def features(df):
        df["log_catchment"] = np.log1p(df["catchment"])
        df["runoff"] = df["rain"] * df["slope"]
        return df

    train, rows = tables(catchment=(0.0, 900.0), rain=(0.0, 80.0), slope=(0.0, 25.0))
    return then_model(features, train), rows


@case
def removals_distances_and_bearing(folder):
    """Features: great-circle distances through map(np.radians), a bearing, and parts of a datetime."""
    names = {
        "cost": "quote",
        "when": "booked",
        "a_lat": "from_lat",
        "a_lon": "from_lon",
        "b_lat": "to_lat",
        "b_lon": "to_lon",
    }

    def arc(p1, l1, p2, l2):
        p1, l1, p2, l2 = map(np.radians, [p1, l1, p2, l2])
        dp = p2 - p1
        dl = l2 - l1
        h = np.sin(dp / 2.0) ** 2 + np.cos(p1) * np.cos(p2) * np.sin(dl / 2.0) ** 2
        angle = 2 * np.arcsin(np.sqrt(h))
        return 3959 * angle

    def heading(p1, l1, p2, l2):
        p1, l1, p2, l2 = map(np.radians, [p1, l1, p2, l2])
        dl = l2 - l1
        across = np.sin(dl) * np.cos(p2)
        along = np.cos(p1) * np.sin(p2) - (np.sin(p1) * np.cos(p2) * np.cos(dl))
        signed = np.degrees(np.arctan2(across, along))
        return (signed + 360) % 360

    def blocks(p1, l1, p2, l2):
        return arc(p1, l1, p1, l2) + arc(p1, l1, p2, l1)

    def features(df):
        p1 = df[names["a_lat"]]
        l1 = df[names["a_lon"]]
        p2 = df[names["b_lat"]]
        l2 = df[names["b_lon"]]
        df["miles"] = arc(p1, l1, p2, l2)
        df["grid_miles"] = blocks(p1, l1, p2, l2)
        df["heading"] = heading(p1, l1, p2, l2)
        when = df[names["when"]]
        df["hour"] = when.dt.hour
        df["minute"] = when.dt.minute
        df["day"] = when.dt.day
        df["weekday"] = when.dt.weekday
        df["month"] = when.dt.month
        df["per_mile"] = df[names["cost"]] / (df["miles"].replace(0, np.nan))
        df["log_quote"] = np.log1p(df[names["cost"]].clip(lower=0))
        df["log_miles"] = np.log1p(df["miles"].clip(lower=0))
        df["local"] = (df["miles"] < 8.0).astype(int)
        return df

    train, rows = tables(
        {**same(["from_lat", "to_lat"], (53.0, 53.5)), **same(["from_lon", "to_lon"], (-2.5, -2.0))},
        quote=(-20.0, 900.0),
        booked=dates(),
    )
    return then_model(features, train), vary(rows, {"from_lat": 53.1, "to_lat": 53.1, "from_lon": -2.2, "to_lon": -2.2})


@case(refused="drops rows")
def canoe_hire_hashed_and_filtered(folder):
    """Features: dates, row filters, and MD5 buckets of a station's name."""

    def features(df: pd.DataFrame) -> pd.DataFrame:
        print("-" * 40)
        df["out"] = pd.to_datetime(df["out"], errors="coerce")
        df["hour"] = df["out"].dt.hour
        df["weekday"] = df["out"].dt.dayofweek
        df["weekend"] = (df["weekday"] >= 5).astype(int)
        df["busy"] = df["hour"].isin([10, 11, 14, 15]).astype(int)
        df = df[df["minutes"].notnull()].copy()
        df = df[df["minutes"] > 0].copy()
        df["minutes"] = df["minutes"].clip(upper=300)
        df["hour_sin"] = np.sin(2 * np.pi * df["hour"] / 24.0)
        df["hour_cos"] = np.cos(2 * np.pi * df["hour"] / 24.0)
        df["wet"] = (df["rain"] > 0).astype(int)

        def buckets(column, prefix, count=32):
            def one(value):
                if pd.isna(value):
                    return f"{prefix}_none"
                return f"{prefix}_{int(hashlib.md5(str(value).encode('utf-8')).hexdigest(), 16) % count}"

            return column.apply(one)

        if "jetty" in df.columns:
            df["bucket"] = buckets(df["jetty"], "j")
        else:
            df["bucket"] = "j_none"
        kept = list(dict.fromkeys(["minutes", "hour", "weekend", "busy", "hour_sin", "hour_cos", "rain", "bucket"]))
        df = df[kept].dropna(subset=["minutes", "rain", "hour_sin"]).copy()
        df = df.loc[:, ~df.columns.duplicated()]
        print(f"{len(df):,} rows are left")
        return df

    train, rows = tables(
        out=dates("%Y-%m-%d %H:%M:%S"), minutes=(-40.0, 400.0), rain=(0.0, 9.0), jetty=["Weir", "Lock", "Mill"]
    )
    return then_model(features, train), holes(rows, "minutes", "jetty", "rain")


@case(refused="fills gaps with the batch's median")
def gauges_batch_median_fill(folder):
    """Features: a conditional median fill, then row statistics of three deviations."""
    three = ["z_left", "z_mid", "z_right"]

    def features(readings):
        base = [*three, "balance"]
        X = readings[base].copy()
        for name in base:
            if X[name].isna().any():
                middle = X[name].median()
                X.loc[:, name] = X[name].fillna(middle)
        X["worst"] = X[three].abs().max(axis=1)
        X["mean"] = X[three].mean(axis=1)
        X["spread"] = X[three].std(axis=1)
        X["tilt"] = abs(X["balance"] - 0.4)
        X["alarm"] = ((X["z_left"].abs() > 2.5) | (X["z_mid"].abs() > 2.5) | (X["z_right"].abs() > 2.5)).astype(int)
        return X

    train, rows = tables(same(three, (-3.0, 3.0)), balance=(0.0, 1.0))
    return then_model(features, train, "xgb_r"), holes(rows, "z_mid", "balance")


@case
def nested_loops_over_text_cells(folder):
    """Features: loops over rows and cells of text, with a label encoder for some positions."""
    train, rows = tables(
        Ticket=(1, 999), queue=["billing", "access", "bug"], Replies=(0, 20), tier=["free", "paid"], Hours=(0.0, 90.0)
    )
    train, rows = train.astype(str), rows.astype(str)
    symbolic = [i for i, name in enumerate(train) if name.islower()]
    encoders = {i: LabelEncoder().fit(train.iloc[:, i].tolist()) for i in symbolic}

    def features(lines):
        done = []
        for line in lines:
            cells = []
            for i, cell in enumerate(line):
                if i in symbolic:
                    cells.append(encoders[i].transform([cell])[0])
                else:
                    cells.append(float(cell))
            done.append(cells)
        return np.array(done)

    model = fit("forest_r", features(train.to_numpy().tolist())[:, 1:])
    return lambda df: model.predict(features(df.to_numpy().tolist())[:, 1:]).tolist(), rows


@case
def apply_to_numeric_on_columns(folder):
    """Features: DataFrame.apply(pd.to_numeric) over text columns."""

    def features(runners, wanted):
        X = runners[wanted].copy()
        numbers = X.apply(pd.to_numeric, errors="coerce")
        return numbers

    train, rows = tables(win_rate=(0.0, 9.0), place_rate=(0.0, 60.0), trap=(1, 6), name=["Dash", "Flint"])
    rows = vary(rows.astype({"win_rate": str, "place_rate": str}), {"win_rate": "-"}, {"place_rate": ""})
    return then_model(partial(features, wanted=["win_rate", "place_rate", "trap"]), train), rows


@case
def dict_to_scaled_row(folder):
    """Features: a one-row frame through a global scaler."""
    global turbine_scaler
    train, rows = tables(gust=(0.0, 25.0), cloud=(0, 100), warmth=(-5.0, 35.0), hour=(0, 23))
    turbine_scaler, model = scaled("xgb_r", train)

    def features(weather: dict) -> np.ndarray:
        frame = pd.DataFrame([weather])
        return turbine_scaler.transform(frame)

    return lambda weather: model.predict(features(weather)), records(rows)
