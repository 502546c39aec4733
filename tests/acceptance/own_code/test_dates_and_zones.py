"""Dates in every spelling and zone give pandas' features, or the run fails and names the column."""

import json
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from frame_kinds import as_other_frames
from skl2onnx import to_onnx
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import lgbm

from skl2onnx_ext import InputError, UnsupportedModelError, load

HOURS = pd.Series(pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(np.arange(200) * 43, "h"))
NAIVE = HOURS.dt.tz_localize(None)


class Exported:
    """The features that `function` computes from a frame, in Python and in a file."""

    def __init__(self, function, **columns):
        def features(X):
            return pd.DataFrame(dict(enumerate(function(X)))).astype(float)

        self.X = pd.DataFrame({**columns, "size": 1.0})
        self.step = FunctionTransformer(features).fit(self.X)
        self.predictor = load(to_onnx(self.step, self.X[:1], options={"precision": "double"}))

    def assert_same(self, rows, like=None):
        expected = self.step.transform(rows if like is None else like).to_numpy()
        np.testing.assert_array_equal(self.predictor.predict(rows).reshape(expected.shape), expected)

    def assert_refused(self, rows, cause):
        with pytest.raises(InputError, match=cause) as raised:
            self.predictor.predict(rows)
        assert "'at'" in str(raised.value)

    def answered(self, texts):
        """Each text must get Python's answer, or an error that names the column."""
        answered = []
        for text in texts:
            try:
                self.predictor.predict(self.rows([text]))
            except InputError as error:
                assert "'at'" in str(error)
                continue
            answered.append(text)
            self.assert_same(self.rows([text]))
        return answered

    def rows(self, at):
        return self.X[: len(at)].assign(at=at)


def clock(at):
    return [at.dt.year, at.dt.dayofyear, at.dt.hour, at.dt.minute, at.dt.second]


def containers(rows):
    """The same dates as each library and JSON hold them."""
    records = rows.to_dict("records")
    as_text = [{**each, "at": each["at"].isoformat()} for each in records]
    arrow_backed = pa.table(rows).to_pandas(types_mapper=pd.ArrowDtype)
    return [rows, *as_other_frames(rows), arrow_backed, records, as_text, rows.to_numpy()]


TEXTS = [
    *("2024-03-01", "2024-3-1", "2024-03-01 10:20:30", "2024-03-01T10:20:30", "2024-03-01 10:20", "2024-03-01 1:2:3"),
    *("2024-03-01 10:20:30.5", "2024-03-01T23:59:59.999999999", "2024-03-01T10:20:30.000Z", "2024-03-01T10:20Z"),
    *(f"2024-03-01 10:20:30{each}" for each in ("Z", "+02:00", "-0330", "+05", "-00:30", " +02:00", "+25:00")),
    *("2024-03-01 10:20:60", "2024-03-01 24:00:00", "2024-02-30", "2024-13-01", "0000-00-00", "0000-01-01", "2024"),
    *(
        "9999-12-31",
        "9999-12-31 23:59:59.999999",
        "1600-01-01",
        "-2024-01-01",
        " 2024-03-01",
        "2024-03-01 ",
        "20240301",
    ),
    *("2024-03-01  10:20:30", "2024-03-01t10:20:30", "2024-03- 1", "٢٠٢٤-03-01", "2024/03/01", "03/01/2024", "3/1/24"),
    *(
        "1 Mar 2024",
        "01 MAR 2024",
        "1 March 2024",
        "1 Foo 2024",
        "2024131",
        "Jan",
        "now",
        "NaT",
        "soon",
        "-",
        "unmarked",
    ),
]


@pytest.mark.parametrize("errors", ["raise", "coerce"])
@pytest.mark.parametrize(
    ("written", "settings", "readable"),
    [
        ("%Y-%m-%d", {}, ["2024-3-1", "NaT"]),
        ("%Y-%m-%d %H:%M:%S", {}, ["2024-03-01 1:2:3"]),
        ("%Y-%m-%d", {"format": "ISO8601"}, ["2024-03-01T10:20:30.000Z", "2024-03-01 10:20:30-0330"]),
        ("%Y-%m-%d %H:%M:%S+00:00", {"utc": True}, ["2024-03-01 10:20:30+02:00", "2024-03-01 10:20:30-00:30"]),
        ("%Y-%m-%d", {"format": "ISO8601", "utc": True}, ["2024-03-01T10:20Z", "2024-03-01 10:20:30+05"]),
        ("%Y-%m-%d", {"format": "%Y-%m-%d"}, ["2024-3-1"]),
        ("%Y-%m-%d %H:%M:%S", {"format": "%Y-%m-%d %H:%M:%S"}, ["2024-03-01 10:20:30"]),
        ("%Y-%m-%dT%H:%M:%S.%fZ", {"format": "%Y-%m-%dT%H:%M:%S.%fZ"}, ["2024-03-01T10:20:30.000Z"]),
        ("%Y-%m-%d %H:%M:%S+0100", {"format": "%Y-%m-%d %H:%M:%S%z", "utc": True}, ["2024-03-01 10:20:30Z"]),
        ("%d %b %Y", {"format": "%d %b %Y"}, ["01 MAR 2024"]),
        ("%Y%m%d", {"format": "%Y%m%d"}, ["20240301"]),
    ],
    ids=str,
)
def test_text_is_read_as_pandas_reads_it_or_rejected(written, settings, readable, errors):
    def parsed(X):
        return clock(pd.to_datetime(X["at"], errors=errors, **settings))

    file = Exported(parsed, at=NAIVE.dt.strftime(written))
    file.assert_same(file.X)
    answered = file.answered(TEXTS)
    for text in answered:
        if errors == "coerce" and ("format" not in settings or settings.get("utc")):
            file.assert_same(file.rows([file.X["at"][0], text]))
    assert {*readable, *["soon", "-", "unmarked", "2024-02-30"][: 3 * (errors == "coerce")]} <= set(answered)


def test_text_from_javascript_is_read_if_only_its_fields_are():
    file = Exported(lambda X: clock(pd.to_datetime(X["at"])), at=NAIVE.dt.strftime("%Y-%m-%d"))

    file.assert_same(file.rows(NAIVE.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z")))


def test_an_offset_is_rejected_where_python_subtracts_a_date_without_one():
    file = Exported(lambda X: [(pd.to_datetime(X["at"]) - pd.Timestamp(0)).dt.days], at=NAIVE.astype(str))

    file.assert_refused(file.rows(["2024-03-01T10:20:30Z"]), "offset")


def test_text_with_another_offset_is_converted():
    file = Exported(lambda X: clock(pd.to_datetime(X["at"]).dt.tz_convert("Asia/Kolkata")), at=HOURS.astype(str))

    file.assert_same(file.rows(HOURS.dt.tz_convert("-03:30").astype(str)))
    file.assert_refused(file.rows(NAIVE.astype(str)), "offset")


def test_mixed_formats_are_refused():
    with pytest.raises(UnsupportedModelError, match="format='mixed'"):
        Exported(lambda X: clock(pd.to_datetime(X["at"], format="mixed")), at=NAIVE.astype(str))


def test_a_sample_that_the_file_could_not_read_is_refused():
    with pytest.raises(UnsupportedModelError, match=r"could not read the sample.*1_000"):
        Exported(lambda X: [X["at"].astype(float)], at=["1_000"])


def test_text_outside_a_mask_is_not_parsed():
    def year(X):
        result = pd.Series(0.0, X.index)
        result[X["at"] != "open"] = pd.to_datetime(X.loc[X["at"] != "open", "at"], format="%Y-%m-%d").dt.year
        return [result]

    file = Exported(year, at=NAIVE.dt.strftime("%Y-%m-%d"))

    file.assert_same(file.rows(["2024-03-01", "open"]))


@pytest.mark.parametrize("format", [None, "%Y-%m-%d", "%d %b %Y"])
def test_real_dates_are_written_in_the_format_that_the_code_parses(format):
    days = NAIVE.dt.normalize()
    file = Exported(lambda X: clock(pd.to_datetime(X["at"], format=format)), at=days.dt.strftime(format or "%Y-%m-%d"))
    rows = file.rows(days.where(days.dt.day > 1))

    for data in (rows, *as_other_frames(rows), rows.to_dict("records"), file.rows(rows["at"].dt.date)):
        file.assert_same(data, like=rows)
    if format is None:
        file.assert_same(file.rows(NAIVE))
    else:
        file.assert_refused(file.rows(NAIVE), "cannot hold all of that")


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_times_with_microseconds_are_exact(unit):
    def lengths(X):
        length = X["end"] - X["at"]
        alone = X.apply(lambda row: (row["end"] - row["at"]).total_seconds(), axis=1)
        return [length.dt.total_seconds(), length / pd.Timedelta(hours=1), alone, X["at"].astype("int64") % 10**9]

    microseconds = np.random.default_rng(0).integers([[10**15], [1]], [[2 * 10**15], [10**10]], (2, 200))
    start, end = (pd.Series(each.astype("M8[us]")).dt.as_unit(unit) for each in microseconds.cumsum(axis=0))
    file = Exported(lengths, at=start, end=end)

    file.assert_same(file.X)


def test_the_last_nanosecond_of_a_day_stays_in_it():
    file = Exported(lambda X: clock(X["at"]), at=NAIVE.dt.as_unit("ns"))

    file.assert_same(file.rows(NAIVE.dt.to_period("Y").dt.end_time))


def test_assembled_fields_are_read_as_pandas_reads_them_or_rejected():
    file = Exported(lambda X: clock(pd.to_datetime({"year": X["at"], "month": 2, "day": 29})), at=[2024.0] * 2)

    file.assert_same(file.rows([2020, np.nan]))
    for year, cause in ((2023, "do not make a date"), (20, "out of range|digits"), (2020.5, "out of range|digits")):
        file.assert_refused(file.rows([year]), cause)


def test_nat_is_missing_although_it_looks_like_a_month():
    file = Exported(lambda X: clock(pd.to_datetime(X["at"], format="%b")), at=["Jan"] * 3)

    file.assert_same(file.rows(["Feb", "NaT", "nan"]))


def test_the_time_of_assembled_fields_is_added():
    def assembled(X):
        return clock(pd.to_datetime({"year": 2024, "month": 2, "day": 28, "hour": X["at"]}, errors="coerce"))

    file = Exported(assembled, at=np.arange(60))

    file.assert_same(file.X)


@pytest.mark.parametrize("dtype", ["date32[pyarrow]", "timestamp[us][pyarrow]"])
def test_arrow_backed_dates(dtype):
    days = NAIVE.dt.normalize()
    backed = days.dt.date.where(days.dt.day > 1, None).astype("date32[pyarrow]").astype(dtype)
    for sample in (days, backed[1:].reset_index(drop=True)):
        file = Exported(lambda X: clock(pd.to_datetime(X["at"])), at=sample)
        file.assert_same(file.rows(backed[:150]))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kolkata", "UTC"])
@pytest.mark.parametrize(
    "function",
    [
        lambda X: clock(X["at"].dt.tz_convert("America/New_York")),
        lambda X: clock(pd.to_datetime(X["at"], utc=True)),
        lambda X: [(X["at"] - X["end"]).dt.total_seconds()],
        lambda X: [X["at"] < X["end"], X["at"] < pd.Timestamp("2024-06-01 01:00", tz="Asia/Tokyo")],
        lambda X: [X["at"].astype("int64") // 10**9],
    ],
    ids=["tz_convert", "utc", "difference", "comparison", "ticks"],
)
def test_the_same_instants_in_another_zone_give_the_same_features(function, zone):
    file = Exported(function, at=HOURS, end=HOURS + pd.Timedelta(minutes=30))
    moved = file.rows(HOURS.dt.tz_convert(zone))

    for data in containers(moved):
        file.assert_same(data, like=moved)
    file.assert_same(moved.iloc[100].to_dict(), like=moved[100:101])


def test_a_sample_may_have_a_fixed_offset():
    file = Exported(lambda X: clock(X["at"].dt.tz_convert("Asia/Tokyo")), at=HOURS.dt.tz_convert("-03:30"))

    for rows in (file.X, pa.table(file.X), file.rows(HOURS), pa.table(file.rows(HOURS.dt.tz_convert("+05:30")))):
        file.assert_same(rows, like=file.X)


def test_dates_without_a_zone_are_no_instants():
    file = Exported(lambda X: clock(X["at"].dt.tz_convert("America/New_York")), at=HOURS)

    for data in containers(file.rows(NAIVE)):
        file.assert_refused(data, "without a time zone")


def test_dates_with_a_zone_are_refused_where_the_code_subtracts_local_times():
    file = Exported(lambda X: [(X["at"] - pd.Timestamp(0)).dt.days], at=NAIVE)

    for data in containers(file.rows(HOURS)):
        file.assert_refused(data, "with a time zone")


@pytest.mark.parametrize("sample", [NAIVE, HOURS], ids=["naive", "utc"])
def test_utc_true_takes_any_zone_and_none(sample):
    file = Exported(lambda X: clock(pd.to_datetime(X["at"], utc=True)), at=sample)

    for rows in (file.rows(NAIVE), file.rows(HOURS.dt.tz_convert("Europe/Berlin"))):
        for data in containers(rows):
            file.assert_same(data, like=rows)


def test_code_that_reads_only_local_fields_gets_the_clock_of_the_data():
    file = Exported(lambda X: clock(X["at"]), at=HOURS.dt.tz_convert("America/New_York"))
    in_utc = json.loads(file.X.to_json(orient="records", date_format="iso"))

    for data in containers(file.X):
        file.assert_same(data, like=file.X)
    file.assert_same(file.rows(HOURS))
    file.assert_same(file.rows(NAIVE))
    file.assert_refused(in_utc, "another time zone than America/New_York")


def test_another_zone_is_refused_if_the_code_reads_fields_and_instants():
    file = Exported(lambda X: [X["at"].dt.hour, X["at"].dt.tz_convert("Asia/Tokyo").dt.hour], at=HOURS)

    for data in containers(file.rows(HOURS.dt.tz_convert("Europe/Berlin"))):
        file.assert_refused(data, "another time zone than UTC")


def test_a_zone_that_one_step_converts_is_not_read_by_the_next():
    X = pd.DataFrame({"at": HOURS, "size": 1.0})
    model = make_pipeline(
        FunctionTransformer(lambda X: X.assign(at=X["at"].dt.tz_convert("Asia/Tokyo"))),
        FunctionTransformer(lambda X: X.assign(at=X["at"].dt.hour)),
        lgbm(),
    ).fit(X, HOURS.dt.hour)
    moved = X.assign(at=HOURS.dt.tz_convert("Europe/Berlin"))

    np.testing.assert_allclose(load(to_onnx(model, X[:1])).predict(moved), model.predict(moved), atol=1e-6)


def test_the_repeated_hour():
    night = pd.Series(pd.date_range("2024-10-27 00:10", periods=4, freq="30min", tz="UTC"))
    local = night.dt.tz_convert("Europe/Berlin")
    in_utc = Exported(lambda X: [(X["at"] - X["end"]).dt.total_seconds()], at=night, end=night[0])
    in_berlin = Exported(lambda X: [X["at"] < X["end"]], at=local - pd.Timedelta(days=9), end=local[1])

    for data in containers(in_utc.rows(local)):
        in_utc.assert_same(data, like=in_utc.X)
    in_berlin.assert_same(in_berlin.X)
    in_berlin.assert_refused(in_berlin.rows(local), "occurs twice")
    with pytest.raises(UnsupportedModelError, match="occurs twice"):
        Exported(lambda X: [(X["at"] - X["end"]).dt.days], at=local, end=local)


def test_a_zone_is_known_to_the_second_and_only_for_some_years():
    file = Exported(lambda X: clock(X["at"].dt.tz_convert("America/St_Johns")), at=HOURS)

    file.assert_same(file.rows(pd.Series(pd.date_range("2005-04-03 03:29", periods=200, freq="s", tz="UTC"))))
    for year in (1949, 2100):
        file.assert_refused(file.rows([pd.Timestamp(datetime(year, 7, 1), tz="UTC")]), "outside the years 1950 to 2099")


NUMBERS = [
    *(
        "12",
        " 12 ",
        "\t-3.5\n",
        "+.5",
        "1.",
        "1e5",
        "1E-5",
        "1e400",
        "1e0005",
        "inf",
        "-INFINITY",
        " inf",
        "inf ",
        "-nan",
    ),
    *("1_000", "١٢", "\xa012", "\x0b12", "0x10", "1,5", "1e", ".", "- 5", "True", "abc", "300", "12345678901234567"),
]


def _or_zero(convert):
    def converted(text):
        try:
            return convert(text)
        except ValueError:
            return 0

    return converted


@pytest.mark.parametrize(
    ("convert", "readable"),
    [
        (lambda at: at.astype(float), [" 12 ", "1e5", "-INFINITY"]),
        (lambda at: at.astype(int) % 10, [" 12 ", "300"]),
        (lambda at: at.astype("int8"), ["12"]),
        (lambda at: pd.to_numeric(at), [" 12 ", "1e5", "inf"]),
        (lambda at: pd.to_numeric(at, errors="coerce"), ["1e5", "-INFINITY", "1_000", "1,5", "abc"]),
        (lambda at: at.apply(_or_zero(lambda text: float(text))), ["1e5", "abc"]),
        (lambda at: at.apply(_or_zero(lambda text: int(text) % 10)), [" 12 ", "1e5"]),
    ],
    ids=["float", "int", "int8", "to_numeric", "coerce", "try float", "try int"],
)
def test_numbers_in_text_are_read_as_python_reads_them_or_rejected(convert, readable):
    file = Exported(lambda X: [convert(X["at"])], at=["7", "8"])
    assert set(readable) <= set(file.answered(NUMBERS))


def test_a_float_beyond_an_integer_dtype_is_rejected():
    file = Exported(lambda X: [X["at"].astype("int32"), X["at"].to_numpy().astype("int8")], at=[1.5] * 3)

    file.assert_same(file.rows([300.7, -(2.0**31), 2.0**31 - 2]))
    file.assert_refused(file.rows([2.0**31]), "too large")


def test_values_hands_numpy_the_dates_in_utc():
    file = Exported(lambda X: [pd.DatetimeIndex(X["at"].values).hour], at=HOURS)

    file.assert_same(file.X)
    file.assert_refused(file.rows(HOURS.dt.tz_convert("Europe/Berlin")), "another time zone")


def test_code_that_tries_two_formats_records_neither():
    def either(X):
        first, second = (pd.to_datetime(X["at"], format=each, errors="coerce") for each in ("%Y-%m-%d", "%d.%m.%Y"))
        return clock(first.fillna(second))

    file = Exported(either, at=NAIVE.dt.strftime("%d.%m.%Y"))

    file.assert_same(file.rows(["2024-03-01", "02.04.2024", "never"]))
    assert file.predictor.signature.contract[0].date_format is None
