"""Functions with rarer constructs."""

import json
import logging
import math
import os
import pickle
import re
import sys
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import LabelEncoder, StandardScaler

from .common import (
    ABSENT,
    YES_NO,
    HttpError,
    amounts,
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
    vary,
)


def great_circle(a, b):
    """Stands for a geography library's distance between two points: an object with `km`."""
    north, east = math.radians(b[0] - a[0]), math.radians(b[1] - a[1])
    h = math.sin(north / 2) ** 2 + math.cos(math.radians(a[0])) * math.cos(math.radians(b[0])) * math.sin(east / 2) ** 2
    return SimpleNamespace(km=12742.0 * math.asin(math.sqrt(h)))


log = logging.getLogger(__name__)


@case
def fixtures_filter_side_tables(folder):
    """Features: each row filters global tables by its key, and apply(axis=1) gathers Series."""
    global hockey_keepers, hockey_form, hockey_ratings
    rng = np.random.default_rng(2)
    hockey_keepers = pd.DataFrame(
        {"game": np.repeat(np.arange(40), 4), "side": ["host", "guest"] * 80, "saves": rng.integers(5, 40, 160)}
    )
    hockey_form = pd.DataFrame(
        {"game": np.repeat(np.arange(36), 2), "side": ["host", "guest"] * 36, "goals": rng.uniform(0, 5, 72).round(1)}
    )
    hockey_ratings = {"Owls": 62, "Hares": 48, "Pikes": 55}

    def features(fixture):
        game = fixture["game"]

        def mean_of(table, side, name):
            part = table[(table["game"] == game) & (table["side"] == side)]
            return part[name].mean() if not part.empty and name in part else np.nan

        def form_of(side, name):
            part = hockey_form[(hockey_form["game"] == game) & (hockey_form["side"] == side)]
            return part[name].values[0] if not part.empty else np.nan

        return pd.Series(
            {
                "host_saves": mean_of(hockey_keepers, "host", "saves"),
                "guest_saves": mean_of(hockey_keepers, "guest", "saves"),
                "host_rating": hockey_ratings.get(fixture["host"], 50),
                "guest_rating": hockey_ratings.get(fixture["guest"], 50),
                "host_goals": form_of("host", "goals"),
                "guest_goals": form_of("guest", "goals"),
            }
        )

    train, rows = tables(same(["host", "guest"], ["Owls", "Hares", "Pikes", "Voles"]), game=(0, 43))
    model = fit("xgb", train.head(50).apply(features, axis=1), min_child_weight=0)
    return lambda df: model.predict_proba(df.apply(features, axis=1))[:, 1], vary(rows, {"game": 99}).assign(
        game=lambda d: d["game"].where(d.index > 0, 3)
    )


@case
def catch_routed_by_unit(folder):
    """The species picks one of three models with scaled targets; the reply's keys depend on it."""
    global catch_units, catch_groups
    catch_units = {"cod": "tonnes_a_day", "hake": "tonnes_a_day", "crab": "pots_a_day", "oyster": "sacks_a_day"}

    def group_of(species: str) -> str:
        unit = catch_units.get(species)
        if unit is None:
            raise ValueError(f"'{species}' is not among {sorted(catch_units)[:3]}")
        return {"tonnes_a_day": "mass", "pots_a_day": "pots", "sacks_a_day": "sacks"}[unit]

    def landing(port: str, species: str, year: int, days: float, swell: float = 1.5) -> dict:
        group = group_of(species)
        g = catch_groups[group]
        try:
            port_code = g["ports"].transform([port])[0]
        except ValueError:
            raise ValueError(f"No {species} is landed at '{port}'.")  # noqa: B904
        try:
            species_code = g["species"].transform([species])[0]
        except ValueError:
            raise ValueError(f"'{species}' is not in the {group} model.")  # noqa: B904
        values = np.array([[port_code, species_code, year, days, swell]])
        standard = g["inputs"].transform(values)
        answer = g["model"].predict(standard)
        raw = float(g["target"].inverse_transform(answer.reshape(-1, 1))[0][0])
        unusual = raw < g["least"] or raw > g["most"] * 1.25
        daily = max(0.0, raw)
        reply = {"port": port, "species": species, "year": year, "days": days, "group": group, "unusual": unusual}
        if group == "mass":
            kilos = daily * 1000
            total = kilos * days
            reply.update(
                {
                    "tonnes_a_day": round(daily, 3),
                    "kilos_a_day": round(kilos, 2),
                    "boxes": round(total / 40, 2),
                    "kilos": round(total, 2),
                }
            )
        elif group == "pots":
            reply.update({"pots_a_day": round(daily, 0), "pots": round(daily * days, 0)})
        elif group == "sacks":
            reply.update({"sacks_a_day": round(daily, 3), "sacks": round(daily * days, 2)})
        return reply

    train, rows = tables(
        port=["Looe", "Oban", "Wick"], species=list(catch_units), year=(2010, 2024), days=(1.0, 30.0), swell=(0.0, 4.0)
    )
    catch_groups = {}
    for group, mean in [("mass", 2.0), ("pots", 60.0), ("sacks", 9.0)]:
        part = train[train["species"].map(group_of) == group]
        ports, kinds = LabelEncoder().fit(part["port"].tolist()), LabelEncoder().fit(part["species"].tolist())
        X = part.assign(
            port=ports.transform(part["port"].tolist()), species=kinds.transform(part["species"].tolist())
        ).to_numpy(dtype=float)
        y = amounts(X, mean, mean * 0.7).reshape(-1, 1)
        target = StandardScaler().fit(y)
        inputs, model = scaled("boost_r", X, target.transform(y).ravel())
        catch_groups[group] = {
            "ports": ports,
            "species": kinds,
            "inputs": inputs,
            "target": target,
            "model": model,
            "least": mean * 0.2,
            "most": mean * 1.4,
        }
    return landing, records(rows)


@case
def pydantic_with_enum_fields(folder):
    """Enum fields are read with .value, and the answer is floored at zero."""
    from enum import Enum

    from pydantic import BaseModel

    class Facing(str, Enum):
        south = "South"
        east = "East"
        west = "West"

    class Mount(str, Enum):
        roof = "Roof"
        ground = "Ground"

    class Site(BaseModel):
        Sun_hours: float
        Panels: int
        Cleaned: bool
        Aspect: Facing
        Fixing: Mount

    def as_row(site: Site, cell: str) -> pd.DataFrame:
        return pd.DataFrame(
            [
                {
                    "Sun_hours": site.Sun_hours,
                    "Panels": site.Panels,
                    "Cleaned": site.Cleaned,
                    "Aspect": site.Aspect.value,
                    "Cell": cell,
                    "Fixing": site.Fixing.value,
                }
            ]
        )

    def output(model, site: Site, cell: str) -> float:
        row = as_row(site, cell)
        answer = model.predict(row)[0]
        return max(0.0, float(answer))

    train, rows = tables(
        Sun_hours=(0.0, 14.0),
        Panels=(2, 30),
        Cleaned=[True, False],
        Aspect=["South", "East", "West"],
        Cell=["mono", "film"],
        Fixing=["Roof", "Ground"],
    )
    return partial(output, piped("linear_r", train, amounts(train, 10, 9)), cell="mono"), [
        Site(**r) for r in records(rows.drop(columns="Cell"))
    ]


@case
def model_file_named_by_a_field(folder):
    """A field's cleaned text names the file to load; columns are renamed in place."""
    from pydantic import BaseModel, Field

    class Bed(BaseModel):
        Flower: str
        Farm_Name: str
        Warmth: float = 0.0
        Salt_share: float = Field(0.0, alias="Salt* share (%)")

    def stems(bed: Bed):
        flower = bed.Flower.strip().replace("/", "_").replace(" ", "_")
        path = os.path.join(folder, f"{flower}_stems.pkl")
        if not os.path.exists(path):
            raise HttpError(status_code=404, detail=f"No model of '{bed.Flower}'.")
        try:
            model = joblib.load(path)
            frame = pd.DataFrame([bed.dict()])
            frame.rename(columns={"Farm_Name": "Farm Name"}, inplace=True)
            frame.rename(columns={"Salt_share": "Salt* share (%)"}, inplace=True)
            answer = model.predict(frame)[0]
            return {"flower": bed.Flower, "stems": round(answer, 2)}
        except Exception as problem:
            raise HttpError(status_code=500, detail=str(problem))  # noqa: B904

    train, rows = tables(
        {"Salt* share (%)": (0.0, 4.0)},
        Flower=["Tulip", "Sweet pea", "Iris/Flag"],
        Farm_Name=["Holme", "Lowfield"],
        Warmth=(5.0, 25.0),
    )
    train = train.drop(columns="Flower").rename(columns={"Farm_Name": "Farm Name"})
    for i, name in enumerate(["Tulip", "Sweet_pea", "Iris_Flag"]):
        dumped(folder / f"{name}_stems.pkl", piped("forest_r", train, amounts(train, 100 + 60 * i)))
    return stems, [Bed(**r) for r in records(rows, {"Flower": " Tulip "})]


@case
def lazy_service_with_importances(folder):
    """Loads on first use with setattr; a dataclass holds the inputs and the model's importances."""
    train, rows = tables(calls=(0, 90), nights=(0, 15), leave=(0.0, 30.0), years=(0.0, 25.0))
    names = list(train)
    dumped(folder / "fatigue.pkl", fit("xgb", train.to_numpy()))
    (folder / "fatigue.json").write_text(json.dumps({"version": 3}))

    @dataclass
    class Verdict:
        chance: float
        score: int
        tier: str
        certainty: float
        inputs: dict
        weights: dict

    class Service:
        def __init__(self):
            self.fatigue_model = self.fatigue_about = None

        def ensure(self):
            if self.fatigue_model:
                return
            for name, model_slot, about_slot in [("fatigue", "fatigue_model", "fatigue_about")]:
                saved, about = folder / f"{name}.pkl", folder / f"{name}.json"
                if saved.exists() and about.exists():
                    model = joblib.load(saved)
                    facts = SimpleNamespace(**json.loads(about.read_text()))
                else:
                    model, facts = fit("xgb", train.to_numpy()), SimpleNamespace(version=0)
                setattr(self, model_slot, model)
                setattr(self, about_slot, facts)

        @staticmethod
        def _tier(p: float) -> str:
            if p >= 0.7:
                return "SPENT"
            if p >= 0.45:
                return "TIRED"
            if p >= 0.15:
                return "FINE"
            return "FRESH"

        def fatigue(self, medic: dict) -> Verdict:
            self.ensure()
            row = np.array([[medic[k] for k in names]], dtype=float)
            chance = float(self.fatigue_model.predict_proba(row)[0, 1])
            certainty = round(min(1.0, abs(chance - 0.5) * 2 + 0.25), 2)
            raw = self.fatigue_model.feature_importances_
            weights = {n: round(float(w) * 100, 1) for n, w in zip(names, raw)}  # noqa: B905
            tier = self._tier(chance)
            return Verdict(
                chance=round(chance, 4),
                score=int(round(chance * 100)),  # noqa: RUF046
                tier=tier,
                certainty=certainty,
                inputs={k: medic[k] for k in names},
                weights=weights,
            )

    return Service().fatigue, records(rows)


@case
def pydantic_computed_fields(folder):
    """The features are computed fields of the pydantic model, which also tidies a name."""
    from pydantic import BaseModel, computed_field, field_validator

    global crate_model
    hubs, branches = ["Port Ellen", "Dover"], ["Hull", "New Quay"]

    class Crate(BaseModel):
        days: int
        kilos: float
        side: float
        worth: float
        fragile: bool
        town: str
        goods: str

        @field_validator("town")
        @classmethod
        def tidy(cls, name: str) -> str:
            return name.strip().title()

        @computed_field
        @property
        def loading(self) -> float:
            return round(self.kilos / (self.side**2), 2)

        @computed_field
        @property
        def handling(self) -> str:
            if self.fragile and self.loading > 60:
                return "special"
            elif self.fragile or self.loading > 45:
                return "careful"
            return "plain"

        @computed_field
        @property
        def speed(self) -> str:
            if self.days < 2:
                return "overnight"
            elif self.days < 5:
                return "quick"
            elif self.days < 10:
                return "normal"
            return "slow"

        @computed_field
        @property
        def reach(self) -> int:
            if self.town in hubs:
                return 1
            elif self.town in branches:
                return 2
            return 3

    def tariff(crate: Crate):
        frame = pd.DataFrame(
            [
                {
                    "loading": crate.loading,
                    "speed": crate.speed,
                    "handling": crate.handling,
                    "reach": crate.reach,
                    "worth": crate.worth,
                    "goods": crate.goods,
                }
            ]
        )
        name = crate_model.predict(frame)[0]
        return {"tariff": name}

    train, rows = tables(
        days=(1, 14),
        kilos=(5.0, 120.0),
        side=(0.6, 2.0),
        worth=(10.0, 900.0),
        fragile=[True, False],
        town=["port ellen", " Dover", "HULL", "Ely"],
        goods=["books", "glass", "tools"],
    )
    wide = pd.DataFrame([Crate(**r).model_dump() for r in records(train)])[
        ["loading", "speed", "handling", "reach", "worth", "goods"]
    ]
    crate_model = piped("forest", wide, classes(wide, ["Bronze", "Silver", "Gold"]))
    return tariff, [Crate(**r) for r in records(rows)]


@case
def rowers_normalised_by_their_own_history(folder):
    """Features: a loop looks up each row's fitted group statistics, and patches values that are not finite."""

    class PerRower:
        def __init__(self, table, key, names, tiny=1e-7):
            self.key, self.names, self.tiny = key, names, tiny
            self.all_mean = table[names].mean()
            self.all_spread = table[names].std(ddof=0).replace(0.0, np.nan)
            groups = table.groupby(key, sort=False)
            self.mean = groups[names].mean()
            self.spread = groups[names].std(ddof=0).replace(0.0, np.nan)

        def transform(self, X: pd.DataFrame):
            if self.mean is None:
                raise RuntimeError("Fit it first")
            rowers = X[self.key].astype(str).to_numpy()
            values = X[self.names].to_numpy(dtype=float)
            result = np.empty_like(values, dtype=float)
            all_mean = self.all_mean.to_numpy(dtype=float)
            all_spread = self.all_spread.to_numpy(dtype=float)
            for i, rower in enumerate(rowers):
                if rower in self.mean.index:
                    mean = self.mean.loc[rower].to_numpy(dtype=float)
                    spread = self.spread.loc[rower].to_numpy(dtype=float)
                else:
                    mean, spread = all_mean, all_spread
                z = (values[i] - mean) / (spread + self.tiny)
                broken = ~np.isfinite(z)
                if broken.any():
                    overall = (values[i] - all_mean) / (all_spread + self.tiny)
                    z[broken] = overall[broken]
                result[i] = z
            return result

    train, rows = tables(rower=["r1", "r2", "r3", "r4"], pulse=(90.0, 190.0), rate=(18, 40))
    train.loc[train["rower"] == "r3", "rate"] = 24
    normaliser = PerRower(train, "rower", ["pulse", "rate"])
    model = fit("linear", normaliser.transform(train))
    return lambda df: model.predict_proba(normaliser.transform(df))[:, 1], vary(rows, {"rower": "r9"})


@case
def column_target_as_text(folder):
    """The keys to read are an argument; a two-dimensional answer is returned as text."""
    global trailer_model
    train, rows = tables(axles=(1, 3), length=(2.0, 9.0), age=(0, 25))

    def worth(trailer, wanted):
        matrix = np.array([[trailer[name] for name in wanted]])
        answer = trailer_model.predict(matrix)[0][0]
        return {"worth": str(answer)}

    trailer_model = LinearRegression().fit(train.to_numpy(), amounts(train, 2400, 500).reshape(-1, 1))
    return partial(worth, wanted=list(train)), records(rows)


@case
def path_by_parents_then_unpickled(folder):
    """Builds a path, and unpickles from a file that it never closes."""
    train, rows = tables(make=["Ash", "Birch", "Cedar"], hours=(10, 4000), bar=(25.0, 60.0))
    pickled(folder / "saws.pkl", piped("forest_r", train))
    here = folder / "app" / "score.py"

    def resale(saws):
        name = str(here.parents[1] / "saws.pkl")
        model = pickle.load(open(name, "rb"))  # noqa: SIM115
        prices = model.predict(saws)
        return prices

    return resale, holes(vary(rows, {"make": "Dogwood"}), "hours")


@case
def codes_fall_back_to_the_value(folder):
    """dict.get with the value as its default, absent columns as None, and an error dict."""
    global locker_model, locker_columns
    sides, flags = {"Left": 1, "Right": 0}, {"Yes": 1, "No": 0}
    train, rows = tables(side=list(sides), shared=YES_NO, towel=YES_NO, paid=(10.0, 900.0), months=(1, 60))
    coded = train.assign(side=train.side.map(sides), shared=train.shared.map(flags), towel=train.towel.map(flags))
    locker_model, locker_columns = piped("linear", coded), list(coded)

    def gives_up(member):
        try:
            member["side"] = sides.get(member["side"], member["side"])
            member["shared"] = flags.get(member["shared"], member["shared"])
            member["towel"] = flags.get(member["towel"], member["towel"])
            frame = pd.DataFrame([member])
            for name in locker_columns:
                if name not in frame:
                    frame[name] = None
            frame = frame[locker_columns]
            frame["paid"] = pd.to_numeric(frame["paid"], errors="coerce")
            verdict = locker_model.predict(frame)[0]
            chance = locker_model.predict_proba(frame)[0][1]
            return {"verdict": int(verdict), "chance": round(chance, 3)}
        except Exception as error:
            return {"problem": str(error)}

    return gives_up, records(rows, {"months": ABSENT}, {"paid": ABSENT})


@case
def regex_number_and_rounding_to_fives(folder):
    """A number is searched for in text; the price is rounded in steps, with a range and an optional ratio."""
    train, rows = tables(
        built=(1995, 2023),
        brand=["Orca", "Puma", "Wren"],
        berths=["2 berths", "4 berths", "sleeps 6"],
        miles=(500, 90000),
    )

    def prepare(van):
        if "berths" in van and isinstance(van["berths"], str):
            found = re.search(r"(\d+)", van["berths"])
            if found:
                van["berths"] = float(found.group(1))
        if "built" in van:
            this_year = 2024
            van["age"] = this_year - van["built"]
        if "miles" in van:
            van["per_mile"] = None
        return van

    ready = pd.DataFrame([prepare(r) for r in records(train)]).drop(columns="per_mile")
    path = dumped(folder / "vans.joblib", piped("forest_r", ready, amounts(ready, 21000, 4000)))

    def price(van):
        try:
            model = joblib.load(path)
            prepared = prepare(van)
            frame = pd.DataFrame([prepared])
            if "per_mile" in frame.columns:
                frame.drop(columns=["per_mile"], inplace=True, errors="ignore")
            value = model.predict(frame)[0]
            value = round(value / 5) * 5
            low = round((value * 0.9) / 5) * 5
            high = round((value * 1.1) / 5) * 5
            per_mile = None
            if "miles" in van and van["miles"] > 0:
                per_mile = round(value / van["miles"], 2)
            return {
                "value": float(value),
                "low": float(low),
                "high": float(high),
                "per_mile": per_mile,
                "trust": "fair",
            }
        except Exception as error:
            raise Exception(f"Could not price it: {str(error)}")  # noqa: B904, RUF010

    return price, records(rows, {"miles": 0}, {"berths": "up to 12 berths"})


@case
def encoder_fitted_on_one_row(folder):
    """Object columns of a one-row frame are label-encoded afresh, which makes each of them zero."""
    global cabin_model

    def prepare(frame):
        coder = LabelEncoder()
        for name in frame.columns:
            if frame[name].dtype == "O" or frame[name].dtype.name == "str":
                frame[name] = coder.fit_transform(frame[name])
        return frame

    def comfort(cabin):
        frame = pd.DataFrame(cabin, index=[0])
        frame = prepare(frame)
        names = frame.columns.tolist()  # noqa: F841
        matrix = frame.to_numpy()
        answers = cabin_model.predict(matrix)
        return answers[0]

    train, rows = tables(build=["Log", "Stone", "Tin"], bunks=(2, 14), stove=YES_NO, altitude=(200.0, 2500.0))
    cabin_model = fit("forest_r", prepare(train).to_numpy())
    return comfort, records(rows)


@case
def iso_week_and_the_week_s_monday(folder):
    """Features: calendar parts, the start of the week by a timedelta, a difference and a boolean."""

    def features(df: pd.DataFrame) -> pd.DataFrame:
        df = df.copy()
        if "sown" in df.columns:
            df["sown_year"] = df["sown"].dt.year
            df["sown_month"] = df["sown"].dt.month
            df["sown_week"] = df["sown"].dt.isocalendar().week
            df["sown_weekday"] = df["sown"].dt.dayofweek
            df["sown_day"] = df["sown"].dt.dayofyear
            df["sown_quarter"] = df["sown"].dt.quarter
            df["sown_monday"] = df["sown"] - pd.to_timedelta(df["sown"].dt.dayofweek, unit="D")
            df["sown_monday"] = df["sown_monday"].dt.normalize()
        if "days_taken" in df.columns and "days_planned" in df.columns:
            df["days_over"] = df["days_taken"] - df["days_planned"]
        if "frost" in df.columns:
            df["frosted"] = df["frost"].astype(bool)
        return df

    train, rows = tables(sown=dates(), days_taken=(4, 20), days_planned=(5, 14), frost=[0, 1])
    return then_model(features, train), vary(rows, {"sown": pd.Timestamp("2023-01-01 08:00")})


@case
def row_functions_count_failed_families(folder):
    """Features: six apply(axis=1) calls that loop over columns, collect sets and match names; totals are printed."""
    families = {"PAD": "Brakes", "DISC": "Brakes", "LAMP": "Lights", "TYRE": "Wheels", "HORN": "Signals"}
    by_type = {
        "Cargo trike": {"PAD": "Brakes", "DISC": "Brakes", "LAMP": "Lights", "TYRE": "Wheels"},
        "Moped": {"PAD": "Pads", "DISC": "Discs", "LAMP": "Lights", "HORN": "Signals"},
    }

    def families_of(vehicle):
        if pd.isna(vehicle):
            return families
        lower = str(vehicle).lower().strip()
        for key in by_type:
            if key.lower() == lower:
                return by_type[key]
        for key in by_type:
            if key.lower().split()[0] in lower or lower in key.lower():
                return by_type[key]
        if "c. trike" in lower or "c.trike" in lower:
            return by_type["Cargo trike"]
        if "moped" in lower:
            return by_type["Moped"]
        return families

    def failed_share(row, checks, limit=2):
        done = 0
        failed = 0
        for name in checks:
            if name in row.index:
                value = row[name]
                if pd.notna(value):
                    done += 1
                    try:
                        if int(value) >= limit:
                            failed += 1
                    except (ValueError, TypeError):
                        if str(value).strip().upper() == "F":
                            failed += 1
        if done == 0:
            return None
        return round(failed / done, 3)

    def failed_count(row, checks, limit=2):
        failed = 0
        for name in checks:
            if name in row.index:
                value = row[name]
                if pd.notna(value):
                    try:
                        if int(value) >= limit:
                            failed += 1
                    except (ValueError, TypeError):
                        if str(value).strip().upper() == "F":
                            failed += 1
        return failed

    def failed_families(row, checks, limit=2):
        found = set()
        for name in checks:
            if name in row.index:
                value = row[name]
                if pd.notna(value):
                    fails = False
                    try:
                        if int(value) >= limit:
                            fails = True
                    except (ValueError, TypeError):
                        if str(value).strip().upper() == "F":
                            fails = True
                    if fails:
                        part = name.replace("_mark", "").upper()
                        family = families.get(part, "Other")
                        if family != "Other":
                            found.add(family)
        return len(found)

    def unfit(row, checks, least=2, limit=2):
        count = failed_families(row, checks, limit)
        return count >= least

    def failed_families_by_type(row, checks, type_column="TYPE", limit=2):
        vehicle = row.get(type_column, None)
        table = families_of(vehicle)
        found = set()
        for name in checks:
            if name in row.index:
                value = row[name]
                if pd.notna(value):
                    fails = False
                    try:
                        if int(value) >= limit:
                            fails = True
                    except (ValueError, TypeError):
                        if str(value).strip().upper() == "F":
                            fails = True
                    if fails:
                        part = name.replace("_mark", "").upper()
                        family = table.get(part, None)
                        if family is not None:
                            found.add(family)
        return len(found)

    def unfit_by_type(row, checks, type_column="TYPE", least=2, limit=2):
        count = failed_families_by_type(row, checks, type_column, limit)
        return count >= least

    def as_flag(value, limit=2):
        if pd.isna(value):
            return None
        try:
            return 1 if int(float(value)) >= limit else 0
        except (ValueError, TypeError):
            text = str(value).strip().upper()
            if text == "F":
                return 1
            elif text in ("P", "A"):
                return 0
            return None

    def with_flags(df, checks):
        flagged = df.copy()
        for name in checks:
            if name in flagged.columns:
                part = name.replace("_mark", "")
                flagged[f"{part}_FAILED"] = flagged[name].apply(as_flag)
        return flagged

    def features(df: pd.DataFrame, checks: list | None = None, per_type: bool = True) -> pd.DataFrame:
        print("=" * 40)
        if per_type:
            print("Types of vehicle are told apart.")
        out = df.copy()
        if checks is None:
            checks = [c for c in df.columns if c.endswith("_mark")]
        print(f"{len(checks)} checks")
        out["SHARE"] = out.apply(lambda row: failed_share(row, checks), axis=1)
        out["COUNT"] = out.apply(lambda row: failed_count(row, checks), axis=1)
        out["FAMILIES"] = out.apply(lambda row: failed_families(row, checks), axis=1)
        out["UNFIT"] = out.apply(lambda row: unfit(row, checks), axis=1)
        out["VERDICT"] = out["UNFIT"].map({True: "Unfit", False: "Fit"})
        if per_type and "TYPE" in out.columns:
            out["TYPE_FAMILIES"] = out.apply(
                lambda row: failed_families_by_type(row, checks, type_column="TYPE"), axis=1
            )
            out["TYPE_UNFIT"] = out.apply(lambda row: unfit_by_type(row, checks, type_column="TYPE"), axis=1)
            out["TYPE_VERDICT"] = out["TYPE_UNFIT"].map({True: "Unfit", False: "Fit"})
            overall = out["UNFIT"].sum()
            typed = out["TYPE_UNFIT"].sum()
            agreed = (out["UNFIT"] == out["TYPE_UNFIT"]).mean() * 100
            print(f"Unfit overall: {overall} ({overall / len(out) * 100:.1f}%)")
            print(f"Unfit by type: {typed} ({typed / len(out) * 100:.1f}%), agreed {agreed:.1f}%")
            step = 4
        else:
            if per_type and "TYPE" not in out.columns:
                print("There is no TYPE column.")
            step = 3
        print(f"Step {step}: flags")
        out = with_flags(out, checks)
        total = out["UNFIT"].sum()
        percent = (total / len(out)) * 100
        print(f"Step {step + 1}: {len(out) - total} fit ({100 - percent:.1f}%)")
        print(f"Mean share {out['SHARE'].mean():.3f}, mean count {out['COUNT'].mean():.2f}")
        return out

    train, rows = tables(
        same([f"{part}_mark" for part in [*families, "BELL"]], [0.0, 1.0, 2.0]),
        TYPE=["Cargo trike", "moped ", "C. trike", "Tandem", "cargo bike"],
    )
    return then_model(features, train, "forest"), holes(rows, "PAD_mark", "LAMP_mark")


@case
def iterrows_scores_one_frame_each(folder):
    """A loop over rows: a distance, digits joined from text, a model call each, and added rule weights."""
    global claim_model
    garages = {"Hill Motors": {"key": "g_hill"}, "Quay Autos": {"key": "g_quay"}, "Tow & Go": {"key": "g_tow"}}
    garage_codes = {garage["key"]: i for i, garage in enumerate(garages.values())}
    damages, drivers = {"glass": 0, "dent": 1, "theft": 2}, {"O": 0, "N": 1}
    state = {"dear": 0.07, "far": 0.11, "doubt": 0.06, "often": 0.1, "abroad": 0.05, "hired": 0.02}
    _, rows = tables(
        {**same(["lat", "garage_lat"], (50.0, 53.0)), **same(["lon", "garage_lon"], (-3.0, 0.0))},
        claim=lambda rng, n: [f"CL-{700 + i}" for i in range(n)],
        holder=["Una", "Vic", "Wyn"],
        town=["Ely", "Rye"],
        garage=list(garages),
        damage=list(damages),
        cost=(50.0, 6000.0),
        policy=["12-3456", "88 1200", "P/40771", "none"],
        hour=(0, 23),
        day=(1, 28),
        month=(1, 12),
        driver=list(drivers),
        trust=(0, 100),
        earlier=(0, 5),
        abroad=[False, True],
        car=["Own Car", "Hired Car"],
    )
    names = ["garage", "damage", "cost", "policy", "hour", "day", "month", "driver", "km"]
    X, _ = tables(
        dict(
            zip(
                names,
                [(0, 2), (0, 2), (50.0, 6000.0), (0, 900000), (0, 23), (1, 28), (1, 12), (0, 1), (0.0, 350.0)],
                strict=True,
            )
        )
    )
    claim_model = fit("forest", X)

    def apart(lat1: float, lon1: float, lat2: float, lon2: float) -> float:
        return great_circle((lat1, lon1), (lat2, lon2)).km

    def screen(df: pd.DataFrame) -> pd.DataFrame:
        results = []
        for _, row in df.iterrows():
            km = apart(row["lat"], row["lon"], row["garage_lat"], row["garage_lon"])
            key = garages[row["garage"]]["key"]
            one = pd.DataFrame(
                [
                    {
                        "garage": garage_codes[key],
                        "damage": damages[row["damage"]],
                        "cost": float(row["cost"]),
                        "policy": int("".join(c for c in str(row["policy"]) if c.isdigit()) or 0),
                        "hour": int(row["hour"]),
                        "day": int(row["day"]),
                        "month": int(row["month"]),
                        "driver": drivers[row["driver"]],
                        "km": km,
                    }
                ]
            )
            learnt = (
                float(claim_model.predict_proba(one)[0][1])
                if hasattr(claim_model, "predict_proba")
                else float(claim_model.predict(one)[0])
            )
            chance = learnt
            if row["cost"] > 4000:
                chance += state["dear"]
            if km > 150:
                chance += state["far"]
            if row["trust"] < 35:
                chance += state["doubt"]
            if row["earlier"] >= 4:
                chance += state["often"]
            if row["abroad"]:
                chance += state["abroad"]
            if row["car"] == "Hired Car":
                chance += state["hired"]
            chance = min(max(chance, 0.02), 0.98)
            results.append(
                {
                    "claim": row["claim"],
                    "holder": row["holder"],
                    "garage": row["garage"],
                    "place": row["town"],
                    "vehicle": row["car"],
                    "cost": row["cost"],
                    "km": round(km, 2),
                    "score": round(chance * 100, 2),
                    "action": "Inspect" if chance >= 0.6 else "Pay",
                }
            )
        return pd.DataFrame(results)

    return screen, rows


@case
def service_scores_a_frame_of_one(folder):
    """A method orders and scales a one-row frame, logs its result, and falls back to zeros."""

    class Service:
        def __init__(self, model_file, scaler_file, names_file):
            self.model = joblib.load(model_file)
            self.scaler = joblib.load(scaler_file)
            self.names = joblib.load(names_file)

        def passes(self, pupil):
            try:
                pupil = pupil[self.names]
                standard = self.scaler.transform(pupil)
                verdict = self.model.predict(standard)
                chances = self.model.predict_proba(standard)[0]
                best = np.max(chances)
                reply = {"verdict": int(verdict[0]), "certainty": float(best)}
                log.info(f"Scored: {reply}")
                return reply
            except Exception as error:
                log.error(f"Scoring failed: {error}")
                return {"verdict": 0, "certainty": 0.0}

    train, rows = tables(lessons=(5, 70), faults=(0, 20), theory=(30.0, 50.0))
    scaler, model = scaled("linear", train)
    files = [dumped(folder / f"{i}.pkl", value) for i, value in enumerate([model, scaler, list(train)])]
    return Service(*files).passes, [pd.DataFrame([row]) for row in records(rows, {"faults": ABSENT})]


@case
def query_to_floats_and_the_answer_as_text(folder):
    """Query values become floats, a helper unpickles the model, and the number is returned as text."""
    train, rows = tables(same(["A", "AX", "An", "B", "CC"], (0.0, 40.0)))
    saved = str(pickled(folder / "booster.pkl", fit("xgb_r", train)))

    def score(values: dict, path: str) -> float:
        row = pd.DataFrame([values])
        model = pickle.load(open(path, "rb"))  # noqa: SIM115
        return model.predict(row)[0]

    def handle(query) -> dict:
        try:
            names = ["A", "AX", "An", "B", "CC"]
            values = {}
            for name in names:
                values[name] = float(query[name])
            if None not in values.items():  # noqa: SIM108
                reply = str(score(values, saved))
            else:
                reply = {"ok": False, "why": "Bad values"}
        except:  # noqa: E722
            print(sys.exc_info())
            reply = {"ok": False, "why": "Something broke"}
        return reply

    return handle, records(rows.astype(str), {"B": ABSENT})
