import re

import numpy as np
import pandas as pd
import pytest
from damaged_files import damaged, export_or_refusal
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from skl2onnx import to_onnx
from support import TENSORS, classes, keep_for_replay, numbers, run

from skl2onnx_ext import ExportError, InputError, RejectedRowError, load, verify

svmutil = pytest.importorskip("libsvm.svmutil")
svm = pytest.importorskip("libsvm.svm")

(X, Y), (ROWS, _) = numbers(np.float64, rows=90), numbers(np.float64, rows=120, seed=1)
X, ROWS = (each / [1, 3, 20, 0.2, 7] * (np.abs(each) > 0.1) for each in (X, ROWS))
KERNELS = ["-t 0", "-t 1 -d 3 -r 0.5", "-t 2", "-t 3 -g 0.1 -r 0.2"]


def trained(settings, labels=None):
    return svmutil.svm_train(Y if labels is None else np.array(labels)[classes(Y, len(labels))], X, f"{settings} -q")


@pytest.fixture(params=["model", "file"])
def given_as(request, tmp_path):
    """What is exported, and the model that libsvm predicts with. A file rounds the vectors."""

    def convert(model):
        if request.param == "model":
            return model, model
        svmutil.svm_save_model(str(path := tmp_path / "saved"), model)
        return path, svmutil.svm_load_model(str(path))

    return convert


def outputs_of(source, **options):
    onx = to_onnx(source, ROWS[:1], options=options or None)
    keep_for_replay(onx, ROWS)
    return run(onx, ROWS)


def labels_of(model):
    return [svm.libsvm.svm_predict(model, svm.gen_svm_nodearray(row)[0]) for row in ROWS]


@pytest.mark.parametrize("kernel", KERNELS)
def test_regression(given_as, kernel):
    source, model = given_as(trained(f"-s {3 + len(kernel) % 2} {kernel}"))
    np.testing.assert_allclose(outputs_of(source)[0][:, 0], labels_of(model), atol=1e-10)


@pytest.mark.parametrize("labels", [[1, -1], [-1, 1], [7, 2, 9, 4]])
def test_probabilities_are_in_the_order_of_the_sorted_labels(given_as, labels):
    source, model = given_as(trained("-b 1 -c 4", labels))
    predicted, _, probabilities = svmutil.svm_predict([], ROWS, model, "-b 1 -q")

    got_labels, got = outputs_of(source, **TENSORS)

    assert got_labels.tolist() == predicted
    np.testing.assert_allclose(got, np.array(probabilities)[:, np.argsort(model.get_labels())], atol=1e-10)


@pytest.mark.parametrize(("settings", "labels"), [("-s 1 -n 0.3 -t 1", [7, 2, 9, 4]), ("", [5, 3]), ("-t 0", [3, 5])])
def test_without_probabilities_the_votes_decide(given_as, settings, labels):
    source, model = given_as(trained(settings, labels))

    got, scores = outputs_of(source)

    assert got.tolist() == labels_of(model)
    assert (scores[np.arange(len(got)), np.searchsorted(sorted(labels), got)] == scores.max(axis=1)).all()


def test_one_class(given_as):
    source, model = given_as(trained("-s 2 -n 0.3"))
    predicted, _, decisions = svmutil.svm_predict([], ROWS, model, "-q")

    labels, scores = outputs_of(source)

    assert labels[:, 0].tolist() == predicted
    np.testing.assert_allclose(scores, decisions, atol=1e-10)


def test_one_class_with_probabilities(given_as):
    source, model = given_as(trained("-s 2 -n 0.3 -b 1"))
    predicted, _, probabilities = svmutil.svm_predict([], ROWS, model, "-b 1 -q")

    labels, got = outputs_of(source, **TENSORS)

    assert labels.tolist() == predicted
    np.testing.assert_allclose(got[:, ::-1], probabilities, atol=1e-15)


@pytest.mark.parametrize("kind", [pd.DataFrame, sparse.csr_matrix, lambda rows: rows.astype(np.float32)])
def test_a_column_that_no_vector_has_still_counts(kind):
    model, rows = trained("-s 3"), np.c_[ROWS, ROWS[:, 0]].astype(np.float32).astype(float)
    got = load(to_onnx(model, kind(rows)[:1])).predict(kind(rows))
    np.testing.assert_allclose(got, svmutil.svm_predict([], rows, model, "-q")[0], atol=1e-5)


def test_a_row_with_nan_gets_no_answer():
    predictor = load(to_onnx(trained("", [1, 2]), ROWS[:1]))
    with pytest.raises(RejectedRowError, match="'2' is missing"):
        predictor.predict(np.array([[0, 1, np.nan, 0, 0]]))


def test_the_report_says_when_the_library_was_not_asked(given_as):
    source, model = given_as(trained("-b 1", [1, 2, 3]))
    report = verify(source, to_onnx(source, ROWS[:1], options={id(source): TENSORS}), ROWS)
    assert report.ok
    assert ("own reading" in str(report)) == (source is not model)


def test_refusals():
    with pytest.raises(InputError, match="have 5 columns, but it gets 4"):
        to_onnx(trained("-s 3"), ROWS[:1, :4])
    with pytest.raises(ExportError, match="precomputed"):
        to_onnx(svmutil.svm_train([1, -1], [[1, 2.0, 0.0], [2, 0.0, 2.0]], "-t 4 -q"), ROWS[:1])
    with pytest.raises(ExportError, match="feature 0"):
        to_onnx(svmutil.svm_train([1, -1], [{0: 1.0}, {1: 1.0}], "-q"), ROWS[:1])
    with pytest.raises(ExportError, match="one class"):
        to_onnx(trained("", [1]), ROWS[:1])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("libsvm") / "saved"
    svmutil.svm_save_model(str(path), svmutil.svm_train(classes(Y, 3)[:15], X[:15], "-b 1 -t 1 -q"))
    return path


def test_a_file_from_windows(saved, tmp_path):
    (tmp_path / "m").write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n"))
    assert to_onnx(tmp_path / "m", ROWS[:1]) == to_onnx(str(saved), ROWS[:1])


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (r"\d \n\Z", "", "truncated"),
        (r"(?s)\nSV.*", "\n", "truncated"),
        (r"total_sv \d+", "total_sv 999999999999", "another number of support vectors"),
        (r"nr_sv \d+", "nr_sv 900", "do not match in number"),
        (r"\nrho \S+", "\nrho", "lacks a constant"),
        (r"gamma \S+", "gamma nan", "infinite or NaN"),
        (r" 2:", " 1:", "ascending order"),
        (r" 5:", " 2000000000:", "2000000000 columns"),
        ("polynomial", "chi_squared", "the kernel 'chi_squared'"),
        ("\nSV", "\nscale 2\nSV", "the field 'scale'"),
    ],
)
def test_a_damaged_file_is_refused(saved, tmp_path, pattern, replacement, words):
    (tmp_path / "m").write_text(re.sub(pattern, replacement, saved.read_text()))
    with pytest.raises(ExportError, match=words):
        to_onnx(tmp_path / "m", ROWS[:1])


@given(st.data())
def test_any_damage_gives_a_checked_file_or_a_refusal(saved, data):
    saved.with_name("damaged").write_bytes(data.draw(damaged(saved.read_bytes())))
    assert export_or_refusal(saved.with_name("damaged"), ROWS[:1])
