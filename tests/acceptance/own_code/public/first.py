"""Twenty row-wise functions as a search of public code gave them, with the others that came along."""

import logging
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import StandardScaler

from .common import (
    ABSENT,
    YES_NO,
    case,
    classes,
    dates,
    dumped,
    encoder,
    estimator,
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
def gym_frame_to_dicts(folder):
    """A frame becomes dicts for a DictVectorizer."""
    words, numbers = ["plan", "branch"], ["months", "fee"]
    train, rows = tables(
        plan=["basic", "plus", "family"], branch=["east", "west"], months=(0, 60), fee=(15.0, 90.0), badge=(1, 999)
    )
    vectorizer = DictVectorizer(sparse=False)
    model = fit("linear", vectorizer.fit_transform(train[words + numbers].to_dict("records")))

    def leaving(members, vectorizer, model):
        as_dicts = members[words + numbers].to_dict(orient="records")
        matrix = vectorizer.transform(as_dicts)
        chances = model.predict_proba(matrix)[:, 1]
        return chances

    return partial(leaving, vectorizer=vectorizer, model=model), vary(rows, {"plan": "student"})


@case
def library_global_threshold(folder):
    """A global pipeline and threshold, and a tuple of two arrays."""
    global lapse_pipeline, lapse_cutoff
    train, rows = tables(loans=(0, 80), fines=(0.0, 40.0), card=["adult", "child", "senior"])
    lapse_pipeline, lapse_cutoff = piped("forest", train), 0.42

    def lapses(readers: pd.DataFrame):
        chance = lapse_pipeline.predict_proba(readers)[:, 1]
        flags = (chance >= lapse_cutoff).astype(int)
        return flags, chance

    return lapses, rows


@case
def magazine_bundle_loaded_inside(folder):
    """Loads a bundle on each call, and returns the input with two more columns."""
    train, rows = tables(issues=(1, 120), price=(3.0, 14.0), edition=["print", "digital", "both"])
    steps = encoder(train).fit(train)
    saved = dumped(folder / "bundle.pkl", {"steps": steps, "estimator": fit("linear", steps.transform(train))})

    def cancellations(subscribers: pd.DataFrame, path: Path = saved) -> pd.DataFrame:
        bundle = joblib.load(path)
        prepare = bundle["steps"]
        classifier = bundle["estimator"]
        matrix = prepare.transform(subscribers)
        chances = classifier.predict_proba(matrix)[:, 1]
        flags = (chances >= 0.5).astype(int)
        result = subscribers.copy()
        result["cancel_chance"] = chances
        result["cancels"] = flags
        return result

    return cancellations, rows


@case
def vector_with_random_fallback(folder):
    """One vector is reshaped; a missing model file would give a random answer."""
    train, rows = tables(visits=(0.0, 30.0), basket=(5.0, 200.0), idle=(0.0, 90.0))
    path = dumped(folder / "model.pkl", fit("forest", train.to_numpy()))

    def open_model():
        try:
            found = joblib.load(path)
        except FileNotFoundError:
            found = None
        return found

    def drops_out(shopper):
        found = open_model()
        if found:
            answer = found.predict(shopper.reshape(1, -1))
            return float(answer[0])
        else:
            return np.random.rand()

    return drops_out, list(rows.to_numpy())


@case
def list_through_global_scaler(folder):
    """A list of numbers, a global scaler and one probability."""
    global locker_scaler, locker_model
    train, rows = tables(weeks=(1.0, 100.0), rent=(10.0, 80.0), openings=(0.0, 50.0), size=(1.0, 9.0))
    locker_scaler, locker_model = scaled("linear", train.to_numpy())

    def gives_up(values: list) -> float:
        standard = locker_scaler.transform([values])
        chance = locker_model.predict_proba(standard)[0][1]
        return chance

    return gives_up, rows.to_numpy().tolist()


@case
def serverless_nested_event(folder):
    """A handler prints its event and scores the record nested in it."""
    from sklearn.pipeline import make_pipeline

    global allotment_pipeline
    train, rows = tables(soil=["clay", "loam", "sand"], years=(0, 25), dues=(20.0, 160.0))
    allotment_pipeline = make_pipeline(DictVectorizer(), estimator("linear")).fit(records(train), classes(train))

    def one(tenant):
        chance = allotment_pipeline.predict_proba([tenant])[0, 1]
        return float(chance)

    def handler(event, context):
        print("Received:", event)
        tenant = event["tenant"]
        chance = one(tenant)
        return {"quit_chance": chance, "quits": bool(chance >= 0.5)}

    return partial(handler, context=None), [{"tenant": r} for r in records(rows, {"soil": "peat"})]


@case
def carshare_three_model_mean(folder):
    """Maps, buckets and counters build an array; three models are averaged."""
    extras = ["child_seat", "roof_rack", "roadside"]
    codes = {
        "yes_no": {"No": 0, "Yes": 1},
        "fleet": {"None": 0, "Petrol": 1, "Electric": 2},
        "term": {"Rolling": 0, "Annual": 1, "Biennial": 2},
        "stage": {"new": 0, "early": 1, "settled": 2, "old": 3},
    }

    def stage_of(months: int) -> str:
        if months <= 4:
            return "new"
        elif months <= 10:
            return "early"
        elif months <= 30:
            return "settled"
        else:
            return "old"

    def vector(form: dict, store: dict) -> np.ndarray:
        made = {}
        made["student"] = form["student"]
        made["months"] = form["months"]
        made["bikes"] = codes["yes_no"][form["bikes"]]
        made["fleet"] = codes["fleet"][form["fleet"]]
        made["child_seat"] = codes["yes_no"][form["child_seat"]]
        made["roof_rack"] = codes["yes_no"][form["roof_rack"]]
        made["roadside"] = codes["yes_no"][form["roadside"]]
        made["term"] = codes["term"][form["term"]]
        made["fee"] = form["fee"]
        made["paid"] = form["months"] * form["fee"]
        stage = stage_of(form["months"])
        made["stage"] = codes["stage"][stage]
        count = 0
        if form["bikes"] == "Yes":
            count += 1
        if form["fleet"] in ["Petrol", "Electric"]:
            count += 1
        for extra in extras:
            if form[extra] == "Yes":
                count += 1
        made["options"] = count
        due = form["months"] * form["fee"]
        made["paid_share"] = made["paid"] / max(1, due)
        made["unassisted"] = int(form["fleet"] in ["Petrol", "Electric"] and form["roadside"] == "No")
        made["dear_electric"] = int(form["fleet"] == "Electric" and form["fee"] > 55)
        made["loose"] = int(form["months"] <= 10 and form["term"] == "Rolling")
        horizon = 20 if form["term"] in ["Annual", "Biennial"] else 9
        made["horizon"] = horizon
        made["worth"] = form["fee"] * horizon
        order = store["columns"]
        values = [made[name] for name in order]
        return np.array([values])

    def chance_of(values: np.ndarray, which: str, store: dict) -> float:
        model = store[which]
        if which == "linear":
            standard = store["scaler"].transform(values)
            chance = model.predict_proba(standard)[0, 1]
        else:
            chance = model.predict_proba(values)[0, 1]
        return chance

    def blended(values: np.ndarray, store: dict) -> float:
        chances = []
        for which in ["linear", "forest", "xgb"]:
            chances.append(chance_of(values, which, store))
        return np.mean(chances)

    train, rows = tables(
        same(["bikes", *extras], YES_NO),
        student=[0, 1],
        months=(0, 48),
        fee=(10.0, 95.0),
        fleet=list(codes["fleet"]),
        term=list(codes["term"]),
    )
    store = {
        "columns": [
            *train,
            "paid",
            "stage",
            "options",
            "paid_share",
            "unassisted",
            "dear_electric",
            "loose",
            "horizon",
            "worth",
        ]
    }
    X = np.vstack([vector(r, store) for r in records(train)])
    store["scaler"], store["linear"] = scaled("linear", X)
    store.update(forest=fit("forest", X), xgb=fit("xgb", X))
    return lambda form: blended(vector(form, store), store), records(rows, {"months": 0})


@case
def one_row_frame_percent_text(folder):
    """The model is a default argument; a formatted percentage and a nested conditional."""
    train, rows = tables(seasons=(0, 15), seat=["stand", "box", "terrace"], spend=(50.0, 900.0))
    best = piped("linear", train)

    def renewal(fan, pipeline=best):
        verdict = pipeline.predict(fan)[0]
        chance = pipeline.predict_proba(fan)[0][1]
        return {
            "leaves": bool(verdict),
            "chance": chance,
            "chance_text": f"{chance * 100:.1f}%",
            "band": "Red" if chance > 0.75 else ("Amber" if chance > 0.35 else "Green"),
        }

    return lambda record: renewal(pd.DataFrame([record])), records(rows)


@case
def service_object_both_probabilities(folder):
    """A method checks its model, orders the columns and returns both probabilities."""
    train, rows = tables(dues=(5.0, 60.0), lessons=(0, 40), instrument=["piano", "cello", "flute"], missed=(0, 6))

    class School:
        def __init__(self):
            self.model = piped("forest", train)
            self.columns = list(train)

        def outlook(self, pupil: dict):
            if self.model is None:
                raise ValueError("Fit the model first")
            frame = pd.DataFrame([pupil])
            frame = frame[self.columns]
            verdict = self.model.predict(frame)[0]
            chances = self.model.predict_proba(frame)[0]
            return {"verdict": int(verdict), "stays": float(chances[0]), "stops": float(chances[1])}

    return School().outlook, records(rows, {"instrument": "harp"})


@case
def warehouse_udf_unpickles(folder):
    """Named arguments; imports pickle and loads the model on each call."""
    train, rows = tables(weeks=(1, 200), rate=(8.0, 70.0), tier=(0, 2))
    path = pickled(folder / "model.pkl", fit("xgb", train.to_numpy()))

    def risk(weeks: int, rate: float, tier: int) -> float:
        import pickle

        model = pickle.load(open(path, "rb"))  # noqa: SIM115
        return float(model.predict_proba([[weeks, rate, tier]])[0][1])

    return risk, records(rows)


@case
def boat_price_from_payload(folder):
    """The payload becomes a one-row frame for a global model."""
    global boat_model
    train, rows = tables(length=(4.0, 20.0), berths=(0, 8), age=(0, 40), engine=(10.0, 400.0))
    boat_model = fit("forest_r", train)

    def quote(payload):
        frame = pd.DataFrame([payload])
        value = boat_model.predict(frame)[0]
        return {"asking_price": float(value)}

    return quote, records(rows)


@case
def payload_holds_a_list(folder):
    """The payload holds a list of numbers, and the answer holds a list."""
    global barn_model
    train, rows = tables(area=(40.0, 600.0), height=(3.0, 12.0), doors=(1.0, 6.0))
    barn_model = fit("linear_r", train.to_numpy())

    def quote(payload):
        values = payload["values"]
        answer = barn_model.predict([values])
        return {"estimate": answer.tolist()}

    return quote, [{"values": v} for v in rows.to_numpy().tolist()]


@case
def payload_keys_into_a_list(folder):
    """Four keys are listed by hand, and a numpy scalar is returned in a dict."""
    global kiosk_model
    train, rows = tables(footfall=(100, 9000), frontage=(1.0, 9.0), floor=(0, 3), lease=(1, 15))
    kiosk_model = fit("linear_r", train.to_numpy())

    def quote(payload):
        values = [payload["footfall"], payload["frontage"], payload["floor"], payload["lease"]]
        answer = kiosk_model.predict([values])
        return {"rent": answer[0]}

    return quote, records(rows)


@case
def copied_dict_into_vectorizer(folder):
    """A copy of the dict goes to a sparse DictVectorizer without a list around it."""
    global cabin_vectorizer, cabin_model
    train, rows = tables(valley=["north", "lake", "ridge"], beds=(1, 9), plot=(100.0, 3000.0))
    cabin_vectorizer = DictVectorizer()
    cabin_model = fit("linear_r", cabin_vectorizer.fit_transform(records(train)))

    def prepare(cabin):
        values = cabin.copy()
        return values

    def estimate(values):
        matrix = cabin_vectorizer.transform(values)
        answers = cabin_model.predict(matrix)
        return float(answers[0])

    def endpoint(cabin):
        values = prepare(cabin)
        price = estimate(values)
        reply = {"cabin price": price}
        return reply

    return endpoint, records(rows, {"valley": "moor"}, {"beds": ABSENT})


@case
def grant_dummies_drop_first(folder):
    """Strips names and text, then get_dummies(drop_first=True) on one row and reindex."""
    global grant_scaler, grant_model
    train, rows = tables(staff=(1, 60), budget=(5.0, 900.0), field=["arts", "health", "sport"], audited=YES_NO)
    wide = pd.get_dummies(train, drop_first=True)
    grant_scaler = StandardScaler().fit(wide)
    grant_model = fit("linear", pd.DataFrame(grant_scaler.transform(wide), columns=wide.columns))

    def assess(charity: dict):
        frame = pd.DataFrame([charity])
        frame.columns = frame.columns.str.strip()
        for name in frame.select_dtypes(include="object").columns:
            frame[name] = frame[name].str.strip()
        frame = pd.get_dummies(frame, drop_first=True)
        frame = frame.reindex(columns=grant_model.feature_names_in_, fill_value=0)
        standard = grant_scaler.transform(frame)
        chance = grant_model.predict_proba(standard)[:, 1][0]
        verdict = grant_model.predict(standard)[0]
        return {"outcome": "Funded" if verdict == 1 else "Declined", "chance": float(chance)}

    return assess, records(rows, {"field": " arts "}, {"field": "science"})


@case
def kiln_column_spelling(folder):
    """Features: picks between two spellings of its columns, and logs."""

    def features(batch: pd.DataFrame, fitting: bool = True) -> pd.DataFrame:
        made = batch.copy()
        heat = "heat" if "heat" in made.columns else "Heat"
        damp = "damp" if "damp" in made.columns else "Damp"
        if heat in made.columns and damp in made.columns:
            made["drying"] = (made[heat] * 0.6) - (made[damp] * 0.35)
            log.info("Added the drying index.")
        else:
            log.warning("No drying index without heat and damp.")
        return made

    train, rows = tables(Heat=(30.0, 90.0), Damp=(5.0, 70.0), timber=["oak", "pine", "ash"])
    return then_model(features, train, "forest"), rows


@case
def fleet_flags_by_prefix(folder):
    """Features: columns found by prefix, replace with a dict, a row sum and logged shapes."""

    def features(vans: pd.DataFrame) -> pd.DataFrame:
        log.info(f"Shape before: {vans.shape}")
        faults = [c for c in vans.columns if str(c).startswith("F_") and "DEPOT" not in str(c).upper()]
        if faults:
            log.info(f"Found {len(faults)} fault columns.")
            binary = vans[faults].replace({2: 0, -1: 0}).fillna(0)
            vans["faults"] = binary.sum(axis=1)
            vans["troubled"] = (vans["faults"] > 1).astype(int)
        if "repairs" in vans.columns and "months" in vans.columns:
            months = vans["months"].replace(0, 1)
            vans["monthly_repairs"] = vans["repairs"] / months
        if "repairs" in vans.columns:
            vans["costly"] = (vans["repairs"] > 4000).astype(int)
        if "tows" in vans.columns:
            vans["often_towed"] = (vans["tows"] > 1).astype(int)
        log.info(f"Shape after: {vans.shape}")
        return vans

    train, rows = tables(
        same(["F_brakes", "F_clutch", "F_lights"], [1, 2, -1, 1]),
        F_depot=(1, 9),
        repairs=(0.0, 8000.0),
        months=(0, 12),
        tows=(0, 4),
    )
    return then_model(features, train, "xgb_r"), holes(rows, "F_clutch")


@case(refused="group means of the batch")
def wells_distance_from_centre(folder):
    """Features: day-first dates, and the distance from each county's mean position."""

    def features(wells):
        if "road_km" in wells.columns and "height" in wells.columns:
            wells["effort"] = wells["road_km"] * (wells["height"] / 500)
        if "dug" in wells.columns:
            wells["dug"] = pd.to_datetime(wells["dug"], dayfirst=True, errors="coerce")
            wells["month"] = wells["dug"].dt.month
            wells["wet"] = wells["month"].isin([1, 2, 6, 7, 11]).astype(int)
        if "north" in wells.columns and "east" in wells.columns:
            middle = wells.groupby("county")[["north", "east"]].transform("mean")
            wells["offset"] = np.sqrt((wells["north"] - middle["north"]) ** 2 + (wells["east"] - middle["east"]) ** 2)
        return wells

    train, rows = tables(
        road_km=(0.0, 30.0),
        height=(100, 2000),
        dug=dates("%d/%m/%Y"),
        north=(4.0, 6.0),
        east=(20.0, 22.0),
        county=["a", "b", "c"],
    )
    return then_model(features, train), rows


@case(refused="medians of the batch, overall and by group")
def petitions_group_medians(folder):
    """Features: attribute access, text lambdas, batch medians and cyclic encodings."""

    def features(df):
        df = df.copy()
        df.weight = df.weight.fillna(1.0)
        df["aim"] = df.target * df.weight
        df["log_aim"] = np.log1p(np.maximum(df.aim, 0))
        df["open_days"] = np.maximum(df.days, 1)
        df["draft_days"] = np.maximum(df.drafting, 0)
        df["daily_aim"] = df.aim / df.open_days
        df["log_daily_aim"] = np.log1p(df.daily_aim)
        df["drafting_share"] = df["draft_days"] / (df["open_days"] + 1)
        df.featured = df.featured.astype(int)
        df["words"] = df.title.fillna("").astype(str)
        df["letters"] = df.words.apply(len)
        df["word_count"] = df.words.apply(lambda t: len(t.split()))
        df["exclaims"] = df.words.apply(lambda t: 1 if "!" in t else 0)
        df["asks"] = df.words.apply(lambda t: 1 if "?" in t else 0)
        df["shouts"] = df.words.apply(lambda t: 1 if t.isupper() else 0)
        df.topic = df.topic.fillna("Other")
        df.pages = df.pages.fillna(df.pages.median())
        typical = df.groupby("topic")["aim"].transform("median")
        df["relative_aim"] = df["aim"] / (typical + 1.0)
        df["log_relative_aim"] = np.log1p(np.maximum(df["relative_aim"], 0))
        for name, period in [("month", 12), ("hour", 24)]:
            df[f"{name}_sin"] = np.sin(2 * np.pi * getattr(df, name) / period)
            df[f"{name}_cos"] = np.cos(2 * np.pi * getattr(df, name) / period)
        return df

    train, rows = tables(
        weight=(0.5, 2.0),
        target=(50, 9000),
        days=(0, 60),
        drafting=(-2, 40),
        featured=[True, False],
        title=["Fix our road!", "WHY WAIT?", "more trees"],
        topic=["roads", "parks"],
        pages=(1.0, 9.0),
        month=(1, 12),
        hour=(0, 23),
    )
    return then_model(features, train, "tree_r"), holes(rows, "weight", "title", "topic", "pages")


@case
def assay_row_statistics(folder):
    """Features: an object holds the frame, adds row statistics and records its steps."""

    class Preparer:
        def __init__(self, frame, target):
            self.frame, self.target, self.history = frame, target, []
            self.report = {"numeric": ["iron", "zinc", "lead", "tin"]}

        def derive(self, specialised: bool = True) -> pd.DataFrame:
            frame = self.frame.copy()
            numeric = [c for c in self.report["numeric"] if c != self.target]
            added = []
            if len(numeric) >= 2:
                frame["row_mean"] = frame[numeric].mean(axis=1)
                frame["row_std"] = frame[numeric].std(axis=1)
                frame["row_max"] = frame[numeric].max(axis=1)
                frame["row_min"] = frame[numeric].min(axis=1)
                added.extend(["row_mean", "row_std", "row_max", "row_min"])
            if len(numeric) >= 2:
                left, right = numeric[0], numeric[1]
                frame[f"{left}_times_{right}"] = frame[left] * frame[right]
                added.append(f"{left}_times_{right}")
            self.frame = frame
            self.history.append(f"Derived {len(added)} columns")
            return frame

    train, rows = tables(iron=(0.0, 60.0), zinc=(0.0, 20.0), lead=(0.0, 9.0), tin=(0.0, 3.0))
    return then_model(lambda df: Preparer(df, "grade").derive(), train), holes(rows, "zinc")


@case
def kennel_crossed_bins(folder):
    """Features: pd.cut as text, crossed strings, and maps from training statistics."""
    global kennel_counts, kennel_median, kennel_medians
    owners = [f"o{int(i**0.5)}" for i in range(200)]
    train, rows = tables(owner=owners, sex=["dog", "bitch"], coat=["short", "wire", "long"], months=(2.0, 170.0))
    train = holes(train, "sex", "coat", "months")
    kennel_counts, kennel_median = train["owner"].value_counts(dropna=False), float(train["months"].median())
    kennel_medians = train.groupby("sex")["months"].median().to_dict()

    def features(animals: pd.DataFrame) -> pd.DataFrame:
        made = animals.copy()
        made["owner"] = made["owner"].fillna("unstated").astype(str)
        made["no_age"] = made["months"].isna().astype(np.int8)
        sex = made["sex"].fillna("unstated").astype(str)
        coat = made["coat"].fillna("unstated").astype(str)
        made["sex_coat"] = sex + "_" + coat
        months = made["months"].astype(float)
        filled = months.fillna(kennel_median)
        made["stage"] = pd.cut(
            filled, bins=[-np.inf, 12, 36, 84, 120, np.inf], labels=["pup", "young", "adult", "mature", "old"]
        ).astype(str)
        made["stage_sex"] = made["stage"].astype(str) + "_" + sex
        made["coat_stage"] = coat + "_" + made["stage"].astype(str)
        made["all_three"] = coat + "_" + sex + "_" + made["stage"].astype(str)
        stays = made["owner"].map(kennel_counts).fillna(1).astype(np.float32)
        made["stays"] = stays
        made["log_stays"] = np.log1p(stays).astype(np.float32)
        made["loyalty"] = pd.cut(
            stays,
            bins=[0, 1, 4, 9, 15, np.inf],
            labels=["once", "few", "some", "many", "most"],
            include_lowest=True,
            right=True,
        ).astype(str)
        usual = sex.map(kennel_medians).astype(float)
        usual = usual.fillna(kennel_median)
        made["centred"] = (filled - usual).astype(np.float32)
        made["squared"] = (filled**2).astype(np.float32)
        return made

    return then_model(features, train, "linear_r"), holes(
        vary(rows, {"owner": "new"}, {"coat": "curly"}), "owner", "sex", "coat", "months"
    )


@case
def marina_seven_step_preparation(folder):
    """Features: to_numeric, cut, counted options, maps with a default, reindex and a partial scaling."""
    order = [
        "resident",
        "power",
        "water",
        "pontoon",
        "billing",
        "months",
        "fee",
        "paid",
        "stage",
        "mean_fee",
        "options",
    ]

    def features(given, fitted):
        df = given.copy()
        for name in ["months", "fee", "paid"]:
            df[name] = pd.to_numeric(df[name], errors="coerce")
            df[name] = df[name].fillna(fitted.medians.get(name, 0))
        df["stage"] = pd.cut(df["months"], bins=[-np.inf, 6, 18, 40, np.inf], labels=[0, 1, 2, 3]).astype(int)
        df["mean_fee"] = np.where(df["months"] > 0, df["paid"] / df["months"], df["fee"])
        df["options"] = 0
        for name in ["power", "water"]:
            df["options"] += (df[name].astype(str).str.strip() == "Yes").astype(int)
        df["options"] += (df["pontoon"].astype(str).str.strip() != "No").astype(int)
        df = df.drop(columns=["berth_id"], errors="ignore")
        two_valued = {"resident": {"No": 0, "Yes": 1}, "power": {"No": 0, "Yes": 1}}
        for name, codes in two_valued.items():
            df[name] = df[name].astype(str).str.strip().map(codes).fillna(-1).astype(int)
        texts = df.select_dtypes(include=["object", "category"]).columns.tolist()
        for name in texts:
            codes = fitted.codes.get(name, {})
            cleaned = df[name].fillna("Unstated").astype(str).str.strip()
            df[name] = cleaned.map(codes).fillna(-1).astype(int)
        df = df.reindex(columns=order)
        numeric = fitted.numeric
        df[numeric] = fitted.scaler.transform(df[numeric])
        return df

    train, rows = tables(
        berth_id=["B1", "B2", "B3"],
        resident=YES_NO,
        power=YES_NO,
        water=YES_NO,
        pontoon=["No", "Inner", "Outer"],
        billing=["card", "cheque"],
        months=(0, 60),
        fee=(40.0, 300.0),
        paid=(0.0, 9000.0),
    )
    numeric = ["months", "fee", "paid"]
    codes = {c: {v: i for i, v in enumerate(sorted(set(train[c])))} for c in ["water", "pontoon", "billing"]}
    fitted = SimpleNamespace(
        medians=train[numeric].median().to_dict(),
        codes=codes,
        numeric=numeric,
        scaler=StandardScaler().fit(train[numeric]),
    )
    model = fit("boost", features(train, fitted))
    rows["paid"] = rows["paid"].astype(str)
    rows = holes(vary(rows, {"paid": " "}, {"months": 0}, {"power": " Yes "}, {"billing": "cash"}), "fee", "billing")
    return lambda df: model.predict_proba(features(df, fitted))[:, 1], rows
