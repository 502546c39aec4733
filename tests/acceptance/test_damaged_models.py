"""A description of a model that is damaged, or newer than the readers, gets a quick and clear refusal."""

import json
import re

import onnx
import pytest
from skl2onnx import to_onnx
from support import cat, lgbm, numbers, shops, xgb

from skl2onnx_ext import InputError, UnsupportedModelError, diagnose
from skl2onnx_ext.toolkits.catboost import json_dump
from skl2onnx_ext.toolkits.xgboost import ubjson

X, Y = numbers()


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (r"left_child=\S+", "left_child=0", "cycle"),
        (r"left_child=\S+", "left_child=9999", "outside its tree"),
        (r"split_feature=\d+", "split_feature=77", "cannot read it"),
        (r"(split_feature|threshold|decision_type)=\S+ ", r"\1=", "lack splits"),
        (r"leaf_value=\S+", "leaf_value=nan", "infinite or NaN"),
        (r"decision_type=\d+", "decision_type=64", "decision type"),
        (r"\nshrinkage=", "\nbend=1\nshrinkage=", "'bend' of lightgbm"),
        (r"version=v4", "version=v9", "'v9'"),
        (r"(?s)\nend of trees.*", "", "truncated"),
    ],
)
def test_lightgbm(pattern, replacement, words):
    booster = lgbm(n_estimators=1).fit(X, Y).booster_
    text = re.sub(pattern, replacement, booster.model_to_string())
    booster.model_to_string = lambda: text
    with pytest.raises(UnsupportedModelError, match=words):
        to_onnx(booster, X)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda dump: dump[: len(dump) // 2], "cannot read it.*report it"),
        (lambda dump: dump.replace(b"loss_changes", b"leaf_curving"), "'leaf_curving' of xgboost"),
        (lambda dump: dump.replace(b"reg:squarederror", b"reg:somethingnew"), "'reg:somethingnew'"),
        (lambda dump: dump.replace(b"iteration_indptr", b"iteration_weight"), "'iteration_weight'"),
        (lambda dump: b"[" * 100_000, "nested"),
    ],
)
def test_xgboost(damage, words):
    booster = xgb().fit(X, Y).get_booster()
    dump = damage(bytes(booster.save_raw("ubj")))
    booster.save_raw = lambda raw_format: dump
    with pytest.raises(UnsupportedModelError, match=words):
        to_onnx(booster, X)


def test_binary_json_reads_as_the_text_does():
    booster = xgb(n_estimators=1).fit(X, Y).get_booster()
    binary, text = ubjson.loads(bytes(booster.save_raw("ubj"))), json.loads(booster.save_raw("json"))
    (got,), (want,) = (each["learner"]["gradient_booster"]["model"]["trees"] for each in (binary, text))
    assert got["left_children"].tolist() == want["left_children"]
    assert got["split_conditions"].tolist() == pytest.approx(want["split_conditions"], rel=1e-7)


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (r'"value": [^,]+', '"value": []', "lack splits or leaves"),
        ("FloatFeature", "Wave", "'Wave' of catboost"),
        (r'"elements": \[.*?\]', '"elements": []', "no column"),
    ],
)
def test_catboost(pattern, replacement, words):
    frame, y = shops()
    model = cat(grow_policy="Depthwise", cat_features=["town", "tier"]).fit(frame, y)
    text = re.sub(pattern, replacement, json.dumps(json_dump.dump_json(model)))

    def save_model(path, format):
        with open(path, "w") as file:
            file.write(text)

    model.save_model = save_model
    with pytest.raises(UnsupportedModelError, match=words):
        to_onnx(model, frame)


def test_an_onnx_file_with_a_name_that_is_not_text():
    data = to_onnx(lgbm().fit(X, Y), X).SerializeToString().replace(b"variable", b"vari\xffble")
    assert onnx.load_model_from_string(data).graph.node
    with pytest.raises(InputError, match="UTF-8"):
        diagnose(data)
