"""How the leaves of each kind of YDF model add up to what its `predict` returns."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ...ir.ensemble import Ensemble, Link
from ...ir.forest import expected_depth, unreadable_model_error
from ...ir.table import Table
from ...registry.toolkit import ParsedModel
from ...utils.arrays import F64
from ..unknown import lookup_or_raise, require_known, unknown_error
from .calibration import calibration_curve
from .features import CATEGORICAL, Feature, emit_projections, features_of, read_column
from .storage import StoredModel, messages
from .trees import LeafValues, Trees, read_trees

#: For each loss of boosted trees, its task and its link.
LOSSES = {
    **dict.fromkeys(("BINOMIAL_LOG_LIKELIHOOD", "BINARY_FOCAL_LOSS"), ("CLASSIFICATION", Link.SIGMOID)),
    "MULTINOMIAL_LOG_LIKELIHOOD": ("CLASSIFICATION", Link.SOFTMAX),
    **dict.fromkeys(("SQUARED_ERROR", "MEAN_AVERAGE_ERROR"), ("REGRESSION", Link.IDENTITY)),
    "POISSON": ("REGRESSION", Link.EXP),
    **dict.fromkeys(("LAMBDA_MART_NDCG", "LAMBDA_MART_NDCG5", "XE_NDCG_MART"), ("RANKING", Link.IDENTITY)),
    "COX_PROPORTIONAL_HAZARD": ("SURVIVAL_ANALYSIS", Link.IDENTITY),
}
_MAX_POISSON_MARGIN = 19.0
_HEADER_FIELDS = {
    *("name", "task", "label_col_idx", "weights", "input_features", "ranking_group_col_idx", "metadata"),
    *("precomputed_variable_importances", "classification_outputs_probabilities", "uplift_treatment_col_idx"),
    *("label_entry_age_col_idx", "label_event_observed_col_idx", "hyperparameter_optimizer_logs", "is_pure_model"),
    *("feature_selection_logs", "postprocessors", "num_node_shards", "num_trees", "node_format", "loss"),
    *("initial_predictions", "num_trees_per_iter", "validation_loss", "training_logs", "output_logits"),
    *("loss_configuration", "early_stopping_triggered", "winner_take_all_inference", "out_of_bag_evaluations"),
    *("mean_decrease_in_accuracy", "mean_increase_in_rmse", "num_pruned_nodes", "num_examples_per_trees"),
    "isolation_forest",
}


@dataclass(frozen=True, eq=False)
class _Model:
    stored: StoredModel
    features: Mapping[int, Feature]
    task: str
    uses_quickscorer: bool

    def trees(self, leaf_values: LeafValues, width: int = 1) -> Trees:
        trees = read_trees(self.stored.nodes(), self.features, leaf_values, width, self.uses_quickscorer)
        if trees.forest.n_trees != self.stored.forest_header.num_trees:
            raise unreadable_model_error("it has more or fewer trees than its header says")
        return trees

    def count_categories(self, position: int) -> int:
        """Of the label or the treatment, without the code for unseen ones."""
        columns = self.stored.data_spec.columns
        column = read_column(columns[position]) if 0 <= position < len(columns) else None
        if column is None or column.kind != CATEGORICAL or column.n_categories < 2:
            raise unreadable_model_error("its label or its treatment has no categories")
        return column.n_categories - 1

    @property
    def n_classes(self) -> int:
        return self.count_categories(self.stored.header.label_col_idx)


def parse(stored: StoredModel, uses_quickscorer: bool = False) -> ParsedModel:
    """QuickScorer is the engine that YDF prefers for small boosted trees. It has two rules of its own."""
    given = {field.name for each in (stored.header, stored.forest_header) for field, _ in each.ListFields()}
    require_known(given, _HEADER_FIELDS, "header field", "ydf")
    task = messages("model.abstract_model").Task.Name(stored.header.task)
    model = _Model(stored, features_of(stored), task, uses_quickscorer)
    trees, unbound = _READERS[stored.header.name](model)
    unbound, features = _calibrated(model, unbound), list(model.features.values())

    def bind(table: Table) -> Ensemble:
        given = table.aligned(len(features), [each.name for each in features]).columns
        pairs = list(zip(features, given, strict=True))
        columns = [feature.convert(column) for feature, column in pairs]
        sums = emit_projections(trees.projections, features, columns).columns if trees.projections else []
        made_of = [*([i] for i in range(len(given))), *([i for i, _ in terms] for terms in trees.projections)]
        return replace(
            unbound,
            columns=[*columns, *sums],
            library_columns=[{i: given[i] for i in each} for each in made_of],
            rejected_values=[each for feature, column in pairs for each in feature.rejected_values(column)],
        )

    return ParsedModel(unbound.trees, bind)


def _read_boosted(model: _Model) -> tuple[Trees, Ensemble]:
    header, losses = model.stored.forest_header, messages("model.gradient_boosted_trees.gradient_boosted_trees").Loss
    task, link = lookup_or_raise(losses.Name(header.loss), LOSSES, "loss", "ydf")
    base_score, width = np.array(header.initial_predictions, F64), model.n_classes if link is Link.SOFTMAX else 1
    fits_classes = task != "CLASSIFICATION" or (link is Link.SIGMOID) == (model.n_classes == 2)
    if task != model.task or not fits_classes or not len(base_score) == header.num_trees_per_iter == width:
        raise unreadable_model_error("its loss does not match its task or its number of classes")
    trees = model.trees(_regression_value)
    if trees.forest.n_trees % width:
        raise unreadable_model_error("its last round lacks trees")
    forest = replace(trees.forest, output_index=np.arange(trees.forest.n_trees) % width, n_outputs=width)
    link = Link.IDENTITY if header.output_logits and (task == "CLASSIFICATION" or model.uses_quickscorer) else link
    ensemble = Ensemble([], trees.splits, forest, base_score, link)
    return trees, replace(ensemble, link_function=_clipped_exp) if link is Link.EXP else ensemble


def _clipped_exp(margin: Any) -> Any:
    return np.exp(np.clip(margin, -_MAX_POISSON_MARGIN, _MAX_POISSON_MARGIN))


def _read_random_forest(model: _Model) -> tuple[Trees, Ensemble]:
    """CART is a forest of one tree."""
    if model.task == "CLASSIFICATION":
        trees = model.trees(*_class_values(model.n_classes, model.stored.forest_header.winner_take_all_inference))
    elif model.task == "REGRESSION":
        trees = model.trees(_regression_value)
    elif model.task in ("CATEGORICAL_UPLIFT", "NUMERICAL_UPLIFT"):
        n_treatments = model.count_categories(model.stored.header.uplift_treatment_col_idx)
        trees = model.trees(lambda node, depth: _output(node, "uplift").treatment_effect[:], max(n_treatments - 1, 1))
    else:
        raise unknown_error(f"a random forest for the task {model.task}", "ydf")
    return trees, _mean_of(trees)


def _mean_of(trees: Trees) -> Ensemble:
    if not (count := trees.forest.n_trees):
        raise unreadable_model_error("it has no trees")
    return Ensemble([], trees.splits, trees.forest, np.zeros(trees.forest.n_outputs), divisor=count, shap_divisor=count)


def _class_values(n_classes: int, trees_vote: bool) -> tuple[LeafValues, int]:
    """With their number. Of two classes only the second has an output."""
    first = 2 if n_classes == 2 else 1

    def values(node: Any, depth: int) -> Sequence[float]:
        leaf = _output(node, "classifier")
        if trees_vote and 1 <= leaf.top_value <= n_classes:
            return [float(leaf.top_value == code) for code in range(first, n_classes + 1)]
        if trees_vote or len(leaf.distribution.counts) != n_classes + 1 or not leaf.distribution.sum > 0:
            raise unreadable_model_error("a leaf does not match the classes")
        return [count / leaf.distribution.sum for count in leaf.distribution.counts[first:]]

    return values, n_classes + 1 - first


def _read_isolation_forest(model: _Model) -> tuple[Trees, Ensemble]:
    """The score is `2 ** -(mean depth / expected depth)`."""
    depth_for = cache(lambda n_rows: float(expected_depth(np.array(n_rows))))
    expected = depth_for(model.stored.forest_header.num_examples_per_trees)
    if model.task != "ANOMALY_DETECTION" or not expected:
        raise unreadable_model_error("it has another task, or trees of a single row")
    trees = model.trees(
        lambda node, depth: [depth + depth_for(_output(node, "anomaly_detection").num_examples_without_weight)]
    )
    return trees, replace(_mean_of(trees), link=Link.EXP, scale=-math.log(2) / expected)


def _regression_value(node: Any, depth: int) -> Sequence[float]:
    return [_output(node, "regressor").top_value]


def _output(leaf: Any, kind: str) -> Any:
    if not leaf.HasField(kind):
        raise unreadable_model_error("a leaf does not match the task")
    return getattr(leaf, kind)


def _calibrated(model: _Model, ensemble: Ensemble) -> Ensemble:
    curves = [(calibration_curve(each), each.enabled) for each in model.stored.header.postprocessors]  # YDF builds all
    if not any(is_enabled for _, is_enabled in curves):
        return ensemble
    if model.task != "CLASSIFICATION" or model.n_classes != 2:
        raise unknown_error("the calibration of anything but two classes", "ydf")

    def link_function(margin: Any) -> Any:
        probability = 1 / (1 + np.exp(-margin)) if ensemble.link is Link.SIGMOID else margin
        for curve, is_enabled in curves:
            probability = curve(probability) if is_enabled else probability
        return probability

    return replace(ensemble, link_function=link_function)


_READERS: dict[str, Callable[[_Model], tuple[Trees, Ensemble]]] = {
    "GRADIENT_BOOSTED_TREES": _read_boosted,
    "RANDOM_FOREST": _read_random_forest,
    "ISOLATION_FOREST": _read_isolation_forest,
}
