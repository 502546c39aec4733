"""Builds the model of a MOJO: what all algorithms share, and stacks of them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.forest import unreadable_model_error
from ...utils.arrays import I64, OBJECT, Array
from ..unknown import unknown_error
from . import algorithms, links
from .algorithms import Parts
from .archive import Archive
from .calibration import read_calibration
from .columns import Columns
from .models import Mojo, MojoAnomalyDetector, MojoClassifier, MojoRegressor, MojoStack

_FIRST_RELEASE_TO_NAME_OFFSETS = (3, 28)
_CATEGORIES = dict.fromkeys(("Regression", "Binomial", "Multinomial", "Ordinal", "AnomalyDetection"))


@dataclass(frozen=True)
class _Algorithm:
    read: Callable[[Archive], Parts]
    #: The oldest and the newest `mojo_version` that it reads.
    versions: tuple[float, float]
    #: How far a probability may be from H2O's, which computes in float64, but XGBoost in float32.
    rounding: float = 1e-13


def read_mojo(archive: Archive) -> Mojo:
    """Only the outermost model is calibrated. A stack takes its members' scores from before that."""
    algorithm = archive.choice("algo", {**_MEMBERS, "stackedensemble": _Algorithm(_read_stack, (1.0, 1.01))})
    model = _read(archive, algorithm)
    if "calib_method" not in archive:
        return model
    if not isinstance(model, MojoClassifier) or len(model.classes_) != 2:
        raise unreadable_model_error("it is calibrated, but does not have two classes")
    return replace(model, calibration=read_calibration(archive, algorithm.rounding))


def _read(archive: Archive, algorithm: _Algorithm) -> Mojo:
    if not algorithm.versions[0] <= (version := archive.number("mojo_version")) <= algorithm.versions[1]:
        raise unknown_error(f"the MOJO version {version:.2f}", "H2O", "Refit with H2O 3.46")
    archive.choice("category", _CATEGORIES)
    archive.require_known_settings()
    classes, offset = _classes(archive), _offset(archive)
    margin, link, features = algorithm.read(archive)
    columns = Columns({**features.levels, **(offset.levels if offset else {})})
    parts = columns, margin, link, None if isinstance(margin, MojoStack) else offset
    if classes is None and not archive.flag("output_anomaly_flag"):
        return MojoRegressor(*parts)
    if isinstance(margin, MojoStack) and isinstance(margin.metalearner, MojoClassifier):
        classes, threshold = margin.metalearner.classes_, margin.metalearner.threshold  # H2O ignores the stack's own
    else:  # it is often the very score of some rows, and those must reach it whatever the rounding
        threshold = archive.number("default_threshold") - algorithm.rounding
    if classes is None:
        return MojoAnomalyDetector(*parts, threshold)
    return MojoClassifier(*parts, classes, threshold, links.IDENTITY)


def _classes(archive: Archive) -> Array | None:
    """Integers if all levels of the response are. A response of fractions has none, and the classes 0 and 1."""
    count = archive.count("n_classes")
    if (count > 1) == (archive.text("category") in ("Regression", "AnomalyDetection")) or not count:
        raise unreadable_model_error("its number of classes does not suit its category")
    if count == 1:
        return None
    levels = archive.domain(len(archive.columns) - 1) or ["0", "1"]
    if not len(set(levels)) == len(levels) == count:
        raise unreadable_model_error("it has other classes than it states")
    return np.array(levels, I64 if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", e, re.ASCII) for e in levels) else OBJECT)


def _offset(archive: Archive) -> Columns | None:
    """Between the features and the response stand the weights, the offset and the fold, if the model had them."""
    others = archive.columns[archive.count("n_features") : -1 if archive.flag("supervised") else None]
    release = tuple(map(int, re.findall(r"\d+", archive.text("h2o_version", "0"))[:2]))
    if "offset_column" in archive:
        return Columns({archive.text("offset_column"): None})
    if archive.flag("has_offset") or (others and release < _FIRST_RELEASE_TO_NAME_OFFSETS):
        raise UnsupportedModelError(
            f"its release of H2O does not say which of the columns {others} is an offset, if any. Refit with H2O 3.46."
        )
    return None


def _read_stack(archive: Archive) -> Parts:
    count, k = archive.count("submodel_count"), archive.count("n_classes")
    folders = {archive.text(f"submodel_key_{i}"): archive.text(f"submodel_dir_{i}") for i in range(count)}
    if len(set(folders.values())) < count:
        raise unreadable_model_error("two of its members share a name or a folder")
    inner = {key: Archive(archive.file, folder) for key, folder in folders.items()}
    models = {key: _read(each, each.choice("algo", _MEMBERS)) for key, each in inner.items()}
    meta, width, count = models[archive.text("metalearner")], k if k > 2 else 1, archive.count("base_models_num")
    inputs = [
        levels for name, levels in meta.columns.levels.items() if not meta.offset or name not in meta.offset.levels
    ]
    if len(inputs) != count * width or any(inputs):
        raise unreadable_model_error("its metalearner does not take the scores of its members")
    members = [models[archive.text(name)] if (name := f"base_model{i}") in archive else None for i in range(count)]
    features, offset = algorithms.features_of(archive), archive.text("offset_column", "")
    needed = {name for each in members if each for name in each.columns.names}
    if not any(members) or any(len(getattr(each, "classes_", [0])) != k for each in models.values()):
        raise unreadable_model_error("it has no members, or some with other classes")
    if lacking := needed - {*features.names, offset}:
        raise unreadable_model_error(f"a member reads the column {min(lacking)!r}, which the stack lacks")
    transform = archive.choice("metalearner_transform", {"NONE": links.IDENTITY, "Logit": links.LOGIT}, "NONE")
    transform = links.IDENTITY if k == 1 else links.column(1).then(transform) if k == 2 else transform
    return MojoStack(members, transform, width, meta), links.IDENTITY, features


_MEMBERS = {
    "gbm": _Algorithm(algorithms.read_gbm, (1.2, 1.4)),
    "drf": _Algorithm(algorithms.read_drf, (1.2, 1.4)),
    "isolationforest": _Algorithm(algorithms.read_isolation_forest, (1.2, 1.4)),
    "xgboost": _Algorithm(algorithms.read_xgboost, (1.0, 1.1), rounding=5e-7),
    "glm": _Algorithm(algorithms.read_glm, (1.0, 1.0)),
    "deeplearning": _Algorithm(algorithms.read_deep_learning, (1.0, 1.1)),
}
