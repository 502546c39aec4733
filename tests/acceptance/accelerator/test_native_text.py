"""The native text operator gives the bits of the standard nodes, on seeded random programs and texts."""

import json
from functools import cache, reduce

import numpy as np
import onnx
import onnx.parser
import pandas as pd
import pytest
from onnx import helper, numpy_helper
from own_code_support import TEXT_DTYPE, feature_steps
from skl2onnx import to_onnx
from sklearn.pipeline import make_pipeline
from support import INSTRUCTION_SETS, needs_accelerator, session
from test_distinct_values import as_distinct

from skl2onnx_ext.accelerating import accelerate, for_session
from skl2onnx_ext.onnx_utils.protos import attribute_values
from skl2onnx_ext.onnx_utils.rejections import cause_of

pytestmark = needs_accelerator

FRAGMENTS = [
    *"aAbBzZ019 \t\n.,@-_/:éÉßİıΣσςǅ日\0\u0301\u2003\U0001f600\U0010ffff\ufdd0\ufdd1\ufdd2\ufdd3",
    *("", "ab", "AB", "aa", "St", "nan", "ΟΔΟΣ", "12", "-3.5", "1e3", ".com", "--", "abcdefghij"),
]
TO_TEXT = [
    *(lambda s, name=name: getattr(s.str, name)() for name in ("lower", "upper", "casefold", "title")),
    *(lambda s, name=name: getattr(s.str, name)() for name in ("strip", "lstrip", "rstrip")),
    *(
        lambda s, cut=cut: s.str[cut]
        for cut in (slice(2), slice(1, None), slice(-2, None), slice(1, -1), slice(-4, 3), 1)
    ),
    *(lambda s, i=i, at=at: s.str.split(at).str[i] for i in (0, 1, -1, -2) for at in ("@", None)),
    lambda s: s.str.strip("aé-"),
    lambda s: s.str.split("aa", regex=False).str[-1],
    lambda s: s.str.split(".", n=1).str[-1],
    lambda s: s.str.rsplit(".", n=1).str[0],
    lambda s: s.str.replace("a", "日a"),
    lambda s: s.str.replace("--", ""),
    lambda s: s.str.replace(r"\d+", "#", regex=True),
    lambda s: s.str.replace(r"[^\w ]", "", regex=True),
    lambda s: s.str.replace(r"^[a-z]+", "x", regex=True),
    lambda s: s.str.replace(r"\s+$", "", regex=True),
    lambda s: s.str.extract(r"@([^.]+)", expand=False),
    lambda s: s.str.extract(r"(\d{1,2})", expand=False),
    lambda s: s.fillna("none") + "@b",
    lambda s: s.where(s.str.len() > 3, "short"),
]
TO_FEATURE = [
    lambda s: s,
    lambda s: s,
    lambda s: s.str.len(),
    lambda s: s.str.count("a"),
    lambda s: s.str.count(r"[A-Z]|\d+"),
    lambda s: s.str.split().str.len(),
    lambda s: s.str.contains(r"\bab\b|st", case=False, na=False),
    lambda s: s.str.startswith("a", na=False),
    lambda s: s.str.endswith((".com", "ς"), na=False),
    lambda s: s.str.fullmatch(r"\w+", na=False),
    lambda s: s.isin(["a", "ab", "", "ss", "SS", "i̇"]),
    lambda s: s.map({"a": 1.5, "ab": 2, "οδος": 3}),
    lambda s: pd.to_numeric(s, errors="coerce"),
]
FORMATS = [
    *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S%z", "%d/%m/%y %H:%M"),
    *("%d %b %Y", "%B %d, %Y", "%Y%m%d", "ISO8601", None),
]


def random_texts(rng, count, fragments=FRAGMENTS, most=7):
    lengths = rng.integers(most, size=count)
    return np.array(["".join(fragments[i] for i in rng.integers(len(fragments), size=n)) for n in lengths], object)


def export(features, X, **options):
    model = make_pipeline(*feature_steps(features)).fit(X)
    return to_onnx(model, X[:1], options={"precision": "double", "check": False, **options})


def steps_of(onx):
    calls = [node for node in onx.graph.node if node.op_type.startswith("TextFeatures")]
    return {step for node in calls for step in attribute_values(node)["steps"].decode().split()}


def text_operators(onx):
    return {node.op_type for node in onx.graph.node} & {"Loop", "RegexFullMatch", "StringSplit", "Tokenizer"}


def native(onx, threads=1):
    return session(onx, INSTRUCTION_SETS[0], threads)


def outcome(loaded, fed):
    try:
        return loaded.run(None, fed)
    except Exception as error:
        assert cause_of(error)
        return cause_of(error)


def as_buffers(fed, buffers):
    fed = dict(fed)
    for name, (data, offsets) in buffers.items():
        encoded = [b"unused", *(each.encode() for each in fed[name].ravel())]
        fed[data], fed[offsets] = (
            np.frombuffer(b"".join(encoded), np.uint8),
            np.cumsum([*map(len, encoded)], dtype="i8"),
        )
        fed[name] = fed[name][:0]
    return fed


def assert_same_outcomes(onx, columns, n_single_rows=0):
    """With the library, without it, and on the distinct values. Returns the rewritten file."""
    accelerated, rewritten = accelerate(onx), for_session(onx)
    onnx.checker.check_model(accelerated)
    plain, distinct = session(onx), native(rewritten.model)
    others = [
        session(accelerated),
        *(session(accelerated, each) for each in INSTRUCTION_SETS),
        native(accelerated, threads=3),
    ]
    for rows in [slice(None), slice(0), *(slice(i, i + 1) for i in range(n_single_rows))]:
        fed = {each.name: np.array(columns[each.name], object)[rows, None] for each in plain.get_inputs()}
        want = outcome(plain, fed)
        coded = as_distinct(fed, rewritten.positions)
        in_memory = [outcome(distinct, coded), outcome(distinct, as_buffers(coded, rewritten.buffers))]
        for got in [*(outcome(each, fed) for each in others), *in_memory]:
            np.testing.assert_equal(got, want)
    return accelerated


def random_chain(rng, sample):
    """pandas has no `.str` for a column in which nothing is left, so such a step is passed over."""
    chain = []
    for step in rng.choice(TO_TEXT, rng.integers(4)):
        if (result := step(sample)).notna().any():
            chain, sample = [*chain, step], result
    return [*chain, rng.choice(TO_FEATURE)]


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(each, marks=pytest.mark.slow) for each in range(4, 16))])
def test_random_chains_of_methods(seed):
    def columns_of(X):
        return [X["a"], X["b"], X["a"], X["a"] + X["b"]] * 2

    def features(X):
        return [reduce(lambda s, step: step(s), *each) for each in zip(chains, columns_of(X), strict=True)]

    rng = np.random.default_rng(seed)
    ordinary = [each for each in FRAGMENTS if each not in list("\0\ufdd0\ufdd1\ufdd2\ufdd3\U0010ffff")]
    known = pd.DataFrame({name: ["ab.12@St ab@1 b.com", *random_texts(rng, 60, ordinary, 4)] for name in "ab"})
    known = known.astype(object if seed % 2 else TEXT_DTYPE)
    chains = [random_chain(rng, each) for each in columns_of(known)]
    long_texts = ["aΣ1 " * 200] * (seed == 0)  # the standard nodes pad every row to the longest
    columns = {name: [*known[name], *random_texts(rng, 2100), *long_texts] for name in "ab"}
    assert steps_of(assert_same_outcomes(export(features, known, on_invalid="nan"), columns))


def random_dates(rng, format, count):
    """Half of them are damaged."""
    times = pd.to_datetime(rng.integers(-2 * 10**15, 5 * 10**15, count), unit="us")
    iso = ["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M:%S%z", "%Y-%m-%dT%H:%M:%S.%f%z"]
    texts = []
    for time in times:
        own = format if format and "%" in format else rng.choice(iso)
        text = time.strftime(own.replace("%z", rng.choice(["Z", "+02:00", "-0330", "+11"])))
        at = rng.integers(2 * len(text))
        texts.append(text[:at] + rng.choice([*"00123999-:T ", ""]) + text[at + 1 :] if at < len(text) else text)
    return [*texts, "", "NaT", "nan", "\ufdd1", "soon"]


@pytest.mark.parametrize("on_invalid", ["nan", "error"])
@pytest.mark.parametrize("format", FORMATS)
def test_dates(format, on_invalid):
    def features(X):
        start, end = (pd.to_datetime(X[name], format=format, utc=True) for name in "ab")
        fields = [start.dt.year, start.dt.month, start.dt.dayofweek, start.dt.hour // 6, start.dt.second % 7]
        return [*fields, end.dt.dayofyear, (end - start).dt.days, (end - start).dt.total_seconds()]

    rng, spelling = np.random.default_rng(0), format if format and "%" in format else "%Y-%m-%dT%H:%M:%S%z"
    known = pd.date_range("2021-03-04 05:06:07", periods=9, freq="999h", tz="UTC").strftime(spelling)
    onx = export(features, pd.DataFrame({"a": known, "b": known[::-1]}), on_invalid=on_invalid)
    columns = {name: random_dates(rng, format, 600) for name in "ab"}
    assert not text_operators(assert_same_outcomes(onx, columns, 30 * (on_invalid == "error")))


def test_dates_in_float32():
    X = pd.DataFrame({"a": ["2021-03-04T05:06:07Z"]})
    onx = export(lambda X: pd.to_datetime(X["a"], utc=True).dt.hour, X, on_invalid="nan", precision="float32")
    assert "utc_offset" in steps_of(assert_same_outcomes(onx, {"a": random_dates(np.random.default_rng(0), None, 600)}))


def number_file(precision):
    X = pd.DataFrame({"a": ["1.5", "x", "2"]})
    return export(lambda X: pd.to_numeric(X["a"], errors="coerce"), X, on_invalid="nan", precision=precision)


@pytest.mark.parametrize("precision", ["double", "float32"])
def test_numbers_are_rounded_alike(precision):
    rng = np.random.default_rng(0)
    texts = random_texts(rng, 3000, [*"0123456789..e-+ ", "e-3", "E1", "inf", "9007199254740993", "16777217"], most=9)
    texts = [*texts, *map(repr, (rng.normal(size=500) * 10.0 ** rng.integers(-50, 50, 500)).tolist()), "-INFINITY"]
    assert "number" in steps_of(assert_same_outcomes(number_file(precision), {"a": texts}))


def random_pattern(rng, depth=3):
    atoms = [*"ab.é^$", r"\n", "[^a]", "[a-z0-9_]", r"[\x00-\x2f]", r"\x{65e5}", r"\.", r"\A", r"\z", r"\b", r"\B"]

    def item():
        group = (
            rng.choice(["(?:", "(", "(?s:"]) + random_pattern(rng, depth - 1) + ")"
            if depth and rng.random() < 0.3
            else ""
        )
        return (group or rng.choice(atoms)) + rng.choice([*[""] * 6, "*", "*", "+", "?", "*?", "{2}", "{0,2}", "{1,}"])

    return "|".join("".join(item() for _ in range(rng.integers(4))) for _ in range(rng.integers(1, 3)))


def pattern_file(patterns):
    nodes = [helper.make_node("RegexFullMatch", ["a"], [f"y{i}"], pattern=each) for i, each in enumerate(patterns)]
    outputs = [helper.make_tensor_value_info(each.output[0], onnx.TensorProto.BOOL, [None, 1]) for each in nodes]
    inputs = [helper.make_tensor_value_info("a", onnx.TensorProto.STRING, [None, 1])]
    graph = helper.make_graph(nodes, "patterns", inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def test_random_patterns():
    rng = np.random.default_rng(0)
    patterns = [rng.choice(["{}", "(?s).*(?:{}).*", "(?s){}.*"]).format(random_pattern(rng)) for _ in range(300)]
    texts = random_texts(rng, 1500, [*"aaabb \n.é日_\0"])
    accelerated = assert_same_outcomes(pattern_file(patterns), {"a": texts})
    assert sum(node.op_type == "RegexFullMatch" for node in accelerated.graph.node) < 10


@pytest.mark.parametrize(
    "pattern", [r"\pL+", "(?i)ab", "[[:alpha:]]", r"\d", "[]a]", "a{,2}", ".*a.{20}", "(?:a?b?){1000}c{1000}d"]
)
def test_onnxruntime_keeps_a_pattern_with_other_syntax_or_too_many_states(pattern):
    onx = pattern_file([pattern])
    assert accelerate(onx) is onx


def test_a_search_of_a_very_long_text_ends():
    """A search that started anew at each character would take hours."""
    onx = export(lambda X: X["a"].str.count(r"(?:[a-z][a-z])+@"), pd.DataFrame({"a": ["ab@", "b"]}))
    texts = np.array([["a" * 3_000_000], ["a" * 1001 + "@" + "b" * 999 + "1bb@"]], object)
    assert native(accelerate(onx)).run(None, {"a": texts})[0].ravel().tolist() == [0, 2]


@pytest.mark.parametrize(
    "nodes",
    [
        "f = Cast <to = 1> (x) g = Div (f, third) h = Mul (g, g) y = Cast <to = 11> (h)",
        "f = Cast <to = 1> (i) y = Cast <to = 11> (f)",
        "y = Round (x)",
        "y = Clip (x, low, high)",
        "n = Cast <to = 6> (i) o = Add (n, n) y = Cast <to = 11> (o)",
        "y = GatherElements (column, code)",
        "n = Max (code, seven) o = Min (code, seven) p = Clip (code, seven) q = Sub (n, o) "
        "r = Mul (q, p) y = Cast <to = 11> (r)",
        "n = Neg (x) f = Floor (n) y = Div (x, f)",
        "n = Cast <to = 6> (i) y = Cast <to = 11> (n)",
        "n = Cast <to = 7> (small) y = Cast <to = 11> (n)",
        "n = Cast <to = 6> (small) y = Cast <to = 11> (n)",
        "q = Div (i, seven) r = Mod (i, seven) n = Sub (q, r) y = Cast <to = 11> (n)",
        "b = Cast <to = 9> (x) c = IsNaN (x) d = GreaterOrEqual (i, seven) "
        "e = Or (c, d) f = And (b, e) y = Cast <to = 11> (f)",
    ],
)
def test_arithmetic_on_extreme_numbers(nodes):
    reals = [np.nan, np.inf, -np.inf, -0.0, 0.5, -0.5, 2.5, -1e-310, 2.0**52 - 0.5, 1 - 2.0**53, 1e300, 1 / 3]
    integers = [0, -1, 7, -7, -8, 2**31, -(2**31) - 1, 2**24 + 1, 2**60 + 2**36 + 1, 2**63 - 1, -(2**63), 13]
    keys = [chr(ord("a") + i) for i in range(len(reals))]
    onx = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 20, "ai.onnx.ml" : 2]>
        g (string[N, 1] a) => (double[N, 1] y, bool[N, 1] m) {{
        m = RegexFullMatch <pattern = "a"> (a)
        code = ai.onnx.ml.LabelEncoder <keys_strings = {json.dumps(keys)}, values_int64s = {list(range(len(keys)))}> (a)
        x = Gather (reals, code) i = Gather (integers, code) small = Gather (smalls, code) {nodes} }}"""
    )
    constants = {
        "reals": reals,
        "integers": integers,
        "smalls": np.arange(-6, 6) * 0.7,
        "third": np.float32(1 / 3),
        "seven": 7,
        "low": -0.25,
        "high": 2.0,
        "column": np.c_[reals],
    }
    onx.graph.initializer.extend(numpy_helper.from_array(np.array(each), name) for name, each in constants.items())
    accelerated = assert_same_outcomes(onx, {"a": [*keys, "other"]})
    assert {node.op_type for node in accelerated.graph.node} <= {"TextFeatures0", "Identity"}


@cache
def address_file():
    def features(X):
        domain = X["a"].str.split("@").str[1]
        return [domain.str.len(), domain.str.strip().str.lower(), X["a"].str.extract(r"(\d+)", expand=False).str.len()]

    return export(features, pd.DataFrame({"a": ["al1@b.org", "bo@C.com "]}))


def copy_of(onx):
    return onnx.ModelProto.FromString(onx.SerializeToString())


ADDRESSES = {"a": ["al1@b.org", "x22.y@ c.COM", "none"]}


def test_no_standard_text_node_is_left_and_a_second_rewriting_changes_nothing():
    accelerated = assert_same_outcomes(address_file(), ADDRESSES)
    assert not text_operators(accelerated)
    assert accelerate(accelerated) is accelerated


@pytest.mark.parametrize("offsets", [[0, 4], [2, 1], [-1, 2]])
def test_offsets_beyond_the_bytes_are_refused(offsets):
    rewritten = for_session(address_file())
    fed = dict(zip(rewritten.buffers["a"], (np.zeros(3, np.uint8), np.array(offsets, "i8")), strict=True))
    with pytest.raises(Exception, match="offsets of the texts"):
        native(rewritten.model).run(None, {**fed, "a": np.empty((0, 1), object)})


def test_the_record_of_an_edited_node_is_ignored():
    onx = copy_of(address_file())
    (split,) = (node for node in onx.graph.node if node.op_type == "StringSplit")
    split.attribute[0].s = b"."
    assert "StringSplit" in text_operators(assert_same_outcomes(onx, ADDRESSES))


@pytest.mark.parametrize(
    "field", [lambda old: json.loads(json.dumps(old).replace('"@"', '"."')), lambda old: [[1], None], lambda old: 7]
)
def test_an_edited_record_is_ignored(field):
    onx = copy_of(address_file())
    fields = json.loads(onx.metadata_props[0].value)
    onx.metadata_props[0].value = json.dumps({**fields, "text_methods": field(fields["text_methods"])})
    assert "StringSplit" in text_operators(assert_same_outcomes(onx, ADDRESSES))


def test_more_columns_than_the_operator_has_names():
    X = pd.DataFrame({f"c{i}": ["a", "b1"] for i in range(34)})
    onx = export(lambda X: [X[name].str.contains("1", na=False) for name in X], X)
    assert text_operators(assert_same_outcomes(onx, X)) == {"RegexFullMatch"}


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("format_version", lambda old: 2, "format version 2"),
        ("steps", lambda old: old + b" reverse", "does not know"),
        ("parameters", lambda old: old[:-1], "lacks a parameter"),
        ("parameters", lambda old: [*old[:-1], 10**6], "an operand"),
        ("parameters", lambda old: [1, *old[1:]], "missing column"),
        ("results", lambda old: [0] * len(old), "type of its step"),
        ("output_widths", lambda old: [2**40] * len(old), "output_widths"),
    ],
)
def test_a_damaged_call_is_refused(name, change, cause):
    onx = copy_of(accelerate(address_file()))
    (call,) = (node for node in onx.graph.node if node.op_type == "TextFeatures0")
    (attribute,) = (each for each in call.attribute if each.name == name)
    attribute.CopyFrom(helper.make_attribute(name, change(helper.get_attribute_value(attribute))))
    with pytest.raises(Exception, match=cause):
        native(onx).run(None, {"a": np.array([["a@b"]], object)})
