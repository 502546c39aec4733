import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser
from skl2onnx import to_onnx
from support import CLASSIFIERS, ML5, cat, classes, lgbm, numbers, session, shops

from skl2onnx_ext import InputError, diagnose, repair

STUMP = """n_targets=1, nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[0,0,0],
    nodes_values=[0.5,0.0,0.0], nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_truenodeids=[1,0,0],
    nodes_falsenodeids=[2,0,0], target_treeids=[0,0], target_nodeids=[1,2], target_ids=[0,0],
    target_weights=[1.0,2.0]"""
TREES = "ai.onnx.ml.TreeEnsembleRegressor"


def model(text, opset=19, ml=3, functions=()):
    header = f'opset_import: ["": {opset}, "ai.onnx.ml": {ml}, "own": 1]'
    return parser.parse_model(
        f"<ir_version: 9, {header}>{text}" + "".join(f'<domain: "own", {header}>{f}' for f in functions)
    )


REPAIRABLE = {
    "trees give float": (
        model(f"g (double[N,2] X) => (double[N,1] Y) {{ t = {TREES}<{STUMP}>(X) Y = Neg(t) }}"),
        ("'Y'", "tensor(double)", "originates at TreeEnsembleRegressor"),
    ),
    "scaler meets double": (
        model(
            "g (double[N,2] X) => (double[N,2] Y) { s = ai.onnx.ml.Scaler<offset=[1.0], scale=[2.0]>(X) Y = Add(s, X) }"
        ),
        ("Add", "originates at Scaler"),
    ),
    "zipmap of doubles": (
        model("g (double[N,2] X) => (seq(map(int64, float)) Y) { Y = ai.onnx.ml.ZipMap<classlabels_int64s=[0,1]>(X) }"),
        ("ZipMap takes tensor(float)",),
    ),
    "deprecated": (
        model(f"g (float[N,2] X) => (float[N,1] Y) {{ Y = {TREES}<{STUMP}>(X) }}", ml=5),
        ("deprecated", "ai.onnx.ml"),
    ),
    "float indices": (
        model("g (float[4] X, float[2] i) => (float[2] Y) { Y = Gather(X, i) }"),
        ("'i'", "tensor(int64)"),
    ),
    "sequence of two types": (
        model("g (float[2] a, double[2] b) => (seq(float[2]) Y) { s = SequenceConstruct(a) Y = SequenceInsert(s, b) }"),
        ("SequenceInsert", "input 'b'"),
    ),
    "loop changes its state": (
        model("""g (float[2] X, int64 n, bool go) => (float[2] Y) {
            Y = Loop(n, go, X) <body = b (int64 i, bool c, float[2] s) => (d, t) {
            d = Identity(c) t = Cast<to=11>(s) }> }"""),
        ("Loop", "body", "carries"),
    ),
    "scan declares another type": (
        model(
            """g (double[3,2] X) => (float[3,2] Y) {
            Y = Scan(X) <num_scan_inputs=1, body = b (float[2] r) => (float[2] t) { t = Neg(r) }> }"""
        ),
        ("Scan", "its body declares"),
    ),
    "branches differ in a function": (
        model(
            "g (float16[2] X, bool c) => (float[2] Y) { Y = own.Pick(X, c) }",
            functions=[
                """Pick (x, c) => (y) { y = If(c) <then_branch = a () => (p) { p = Neg(x) },
                else_branch = b () => (q) { q = Constant<value = float[2] {0, 0}>() }> }"""
            ],
        ),
        ("function own.Pick > If", "float16", "input 'X'"),
    ),
    "type comes by attribute": (
        model(
            "g (float[2] X) => (float[2] Y) { Y = own.As<kind=7>(X) }",
            functions=["As <kind> (x) => (y) { y = Cast<to: int = @kind>(x) }"],
        ),
        ("tensor(int64)", "Cast"),
    ),
}


@pytest.mark.parametrize("name", REPAIRABLE)
def test_a_fault_is_named_and_repaired(name):
    broken, words = REPAIRABLE[name]
    before, diagnosis = broken.SerializeToString(), diagnose(broken)
    assert not diagnosis.ok
    assert not diagnosis.loads
    assert all(word in str(diagnosis) for word in words), diagnosis
    repaired = repair(broken)
    assert repaired.ok, repaired
    assert repaired.changes
    assert [each.name for each in session(repaired.model).get_outputs()] == ["Y"]
    assert broken.SerializeToString() == before


def test_a_repair_keeps_the_numbers_and_corrects_stale_declarations():
    broken = onnx.ModelProto.FromString(REPAIRABLE["scaler meets double"][0].SerializeToString())
    broken.graph.value_info.append(helper.make_tensor_value_info("s", onnx.TensorProto.DOUBLE, None))
    (y,) = session(repair(broken).model).run(None, {"X": np.array([[1.0, 3.0]])})
    assert y.tolist() == [[1, 7]]


def untyped():
    broken = model("g (float[2] history) => (float[2] Y) { Y = Identity(history) }")
    broken.graph.input[0].type.CopyFrom(helper.make_optional_type_proto(onnx.TypeProto()))
    return broken


@pytest.mark.parametrize(
    ("broken", "code"),
    [
        (untyped(), "untyped-input"),
        (model("g (float[2] X) => (float[2] Y) { Y = Add(X, nothing) }"), "undefined"),
        (model("g (float[2] X) => (float[2] Y) { a = Neg(Y) Y = Neg(a) }"), "undefined"),
        (model("g (float[2] X) => (float[2] Y) { Y = Gelu(X) }", opset=13), "operator"),
        (model("g (float[2] X, float[3] Z) => (float[2] Y) { Y = Add(X, Z) }"), "node"),
        (model("g (string[2] X) => (string[2] Y) { Y = Neg(X) }"), "input-type"),
        (
            model("g (float[2] X) => (float[2] Y) { Y = own.F(X) }", functions=["F (x) => (y) { y = own.F(x) }"]),
            "recursion",
        ),
        (model("g (float[2] X) => (float[2] Y) { Y = own.Absent(X) }"), "load"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_that_no_cast_fixes(broken, code):
    diagnosis = diagnose(broken.SerializeToString())
    assert code in [finding["code"] for finding in json.loads(diagnosis.to_json())["findings"]]
    assert not repair(broken).ok


@pytest.mark.slow
@pytest.mark.parametrize(("depth", "calls", "words"), [(40, 1, "32 deep"), (30, 2, "expand")])
def test_functions_past_the_limits_are_refused(depth, calls, words):
    bodies = [
        f"F{i} (x) => (y) {{ {f'a = own.F{i + 1}(x) ' * (calls - 1)} y = own.F{i + 1}(x) }}" for i in range(depth)
    ]
    with pytest.raises(InputError, match=words):
        diagnose(model("g (float[2] X) => (float[2] Y) { Y = own.F0(X) }", functions=bodies))


def test_versions_are_checked_and_lowered_for_a_named_runtime():
    new = model("g (float[2] X) => (float[2] Y) { Y = Relu(X) }", opset=21)
    new.ir_version = 10
    assert diagnose(new, "1.18").ok
    assert [finding.where for finding in diagnose(new, "1.16.3").findings] == ["the IR version", "the main opset"]
    lowered = repair(new, "1.16")
    assert (lowered.ok, lowered.model.ir_version, lowered.model.opset_import[0].version) == (True, 9, 19)
    with pytest.raises(InputError, match="'newest'"):
        diagnose(new, "newest")


def test_known_bugs_of_the_tree_kernels():
    logistic = model(f'g (float[N,2] X) => (float[N,1] Y) {{ Y = {TREES}<{STUMP}, post_transform="LOGISTIC">(X) }}')
    assert "ignores post_transform" in str(diagnose(logistic))
    clash = model("g (float[N,2] X) => (float[N,1] Y) { Y = Identity(X) }", opset=21, ml=5)
    lists = {
        "truenodeids": [1, 0],
        "trueleafs": [1, 1],
        "falsenodeids": [1, 2],
        "falseleafs": [0, 1],
        "featureids": [0, 1],
    }
    tensors = {
        "nodes_modes": np.zeros(2, np.uint8),
        "nodes_splits": np.zeros(2, np.float32),
        "leaf_weights": np.ones(3, np.float32),
    }
    attributes = {
        **{f"nodes_{k}": v for k, v in lists.items()},
        **{k: numpy_helper.from_array(v) for k, v in tensors.items()},
    }
    node = helper.make_node(
        "TreeEnsemble",
        ["X"],
        ["Y"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0],
        leaf_targetids=[0] * 3,
        **attributes,
    )
    clash.graph.node[0].CopyFrom(node)
    severities = {
        v: [f.severity for f in diagnose(clash, v).findings if f.code == "tree-kernel"] for v in ("1.22", "1.23")
    }
    assert severities == {"1.22": ["error"], "1.23": ["warning"]}
    assert "no kernel for TreeEnsemble" in str(diagnose(clash, "1.18"))


def test_our_own_files_get_no_error_and_no_kernel_warning():
    frame, y = shops()
    X = numbers(np.float64, rows=400)[0]
    assert [
        f.code for f in diagnose(to_onnx(CLASSIFIERS["lgbm"]().fit(frame, classes(y)), frame), "1.18").findings
    ] == ["zipmap"]
    assert not diagnose(
        to_onnx(cat(iterations=500, cat_features=["town", "tier"]).fit(frame, y), frame), "1.18"
    ).findings
    found = diagnose(
        to_onnx(lgbm(num_leaves=3).fit(X, y), X, target_opset=ML5, options={"check": False}), "1.22"
    ).findings
    assert "tree-kernel" not in [finding.code for finding in found]


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.95])
def test_a_truncated_file_gets_one_plain_line(share):
    X, y = numbers()
    data = to_onnx(lgbm().fit(X, y), X).SerializeToString()
    with pytest.raises(InputError, match=r"^[^\n]*truncated[^\n]*$"):
        diagnose(data[: int(share * len(data))])


def test_an_old_opset_is_named_as_the_cause():
    (finding,) = diagnose(model("g (float[2] X) => (float[2] Y) { Y = Add(X, X) }", opset=6)).findings
    assert "opset 6, which is too old" in finding.problem
    assert "opset 7 or later" in finding.cure


def test_a_missing_locale_is_named_as_the_cause():
    text = 'g (string[2] X) => (string[2] Y) { Y = StringNormalizer<case_change_action="LOWER", locale="xx_XX">(X) }'
    (finding,) = diagnose(model(text)).findings
    assert "locale is not installed" in finding.problem
    assert "C.UTF-8" in finding.cure


def test_a_loop_may_carry_a_sequence_as_an_optional():
    loop = model("""g (optional(seq(float[2])) S, float[2] X, int64 n, bool go) => (seq(float[2]) Y) {
        Y = Loop(n, go, S) <body = b (int64 i, bool c, optional(seq(float[2])) s) => (bool d, seq(float[2]) t) {
        d = Identity(c) held = OptionalGetElement(s) t = SequenceInsert(held, X) }> }""")
    diagnosis = diagnose(loop)
    assert diagnosis.loads
    assert not diagnosis.findings


def test_an_accelerated_file_with_double_inputs_has_no_findings():
    X, y = numbers(np.float64)
    assert not diagnose(to_onnx(lgbm().fit(X, y), X[:1], options={"trees": "accelerated"})).findings
