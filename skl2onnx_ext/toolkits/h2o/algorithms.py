"""The margin and the link of each of H2O's algorithms."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from ...errors import UnsupportedModelError
from ...ir.ensemble import Ensemble
from ...ir.forest import unreadable_model_error
from ...utils.arrays import F32, F64, Array, astype_quiet
from ..unknown import lookup_or_raise
from . import links
from .archive import Archive
from .booster import read_booster
from .columns import Columns
from .links import Function
from .margins import Feature, Layer, MojoNetwork, MojoTrees
from .trees import read_trees

#: What gives the margin, the link, and the features.
Parts = tuple[Any, Function, Columns]

_DETAILS = "experimental/modelDetails.json"
_PLAIN_ENCODINGS = ("AUTO", "Enum", "SortByResponse", "OneHotInternal")
_DISTRIBUTIONS = {
    **dict.fromkeys(("gaussian", "laplace", "quantile", "huber"), links.IDENTITY),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), links.BOUNDED_EXP),
}
#: Each with the function from its base score to a margin.
_OBJECTIVES: dict[str, tuple[Function, Any]] = {
    **dict.fromkeys(("reg:squarederror", "reg:linear"), (links.IDENTITY, np.positive)),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), (links.EXP, np.log)),
    "binary:logistic": (links.BINARY, special.logit),
    "multi:softprob": (links.SOFTMAX, np.positive),
}


def features_of(archive: Archive) -> Columns:
    count = archive.count("n_features")
    columns = Columns({name: archive.domain(i) for i, name in enumerate(archive.columns[:count])})
    if not 0 < len(columns.levels) == count or any(len({*e}) < len(e) for e in columns.levels.values() if e):
        raise unreadable_model_error("it has no features, or a feature or a level twice")
    return columns


def _encoding(archive: Archive, *also_known: str) -> str:
    """Refuses an unknown one. XGBoost and older releases state it only among the parameters of the training."""
    name = archive.text("_genmodel_encoding", "")
    if not name and archive.has(_DETAILS):
        parameters = json.loads(archive.read(_DETAILS).decode(errors="replace"))["parameters"]
        name = next((each["actual_value"] for each in parameters if each["name"] == "categorical_encoding"), "")
    known = {each: each for each in (*_PLAIN_ENCODINGS, *also_known)}
    return lookup_or_raise(name or "AUTO", known, "categorical_encoding", "H2O")


def read_gbm(archive: Archive) -> Parts:
    k, start = archive.count("n_classes"), archive.number("init_f")
    if k == 1:
        custom = {"identity": links.IDENTITY, "log": links.BOUNDED_EXP}
        is_custom = archive.text("distribution") == "custom"
        link = archive.choice("link_function", custom) if is_custom else archive.choice("distribution", _DISTRIBUTIONS)
    elif k == 2:
        binary = dict.fromkeys(("bernoulli", "quasibinomial"), links.BINARY)
        link = archive.choice("distribution", {**binary, "multinomial": links.affine(-2).then(links.BINARY)})
    else:
        link, start = archive.choice("distribution", {"multinomial": links.SOFTMAX}), 0
    trees = _tree_sum(archive, k if k > 2 else 1, start)
    return trees, _balanced(archive, link), trees.columns


def read_drf(archive: Archive) -> Parts:
    k, count = archive.count("n_classes"), archive.count("n_trees")
    has_one_tree = k == 2 and not archive.flag("binomial_double_trees")
    trees = _tree_sum(archive, 1 if has_one_tree else k)
    mean = replace(trees.ensemble, divisor=count, shap_divisor=count)
    if has_one_tree:  # it gives the first class, and contributions explain the second
        mean = replace(mean, trees=replace(mean.trees, values=-mean.trees.values), base_score=np.array([count], F64))
    link = links.IDENTITY if k == 1 else links.WITH_COMPLEMENT if has_one_tree else links.NORMALIZED
    return replace(trees, ensemble=mean), _balanced(archive, link), trees.columns


def read_isolation_forest(archive: Archive) -> Parts:
    shortest, longest, trees = archive.count("min_path_length"), archive.count("max_path_length"), _tree_sum(archive, 1)
    score = links.affine(-1, longest).then(links.affine(1 / (longest - shortest))) if longest > shortest else None
    return trees, score or links.affine(0, 1), trees.columns


def _tree_sum(archive: Archive, per_round: int, start: float = 0) -> MojoTrees:
    columns = features_of(archive)
    if archive.count("n_trees_per_class", per_round) != per_round:
        raise unreadable_model_error("its trees do not match its classes in number")
    forest, splits = read_trees(archive, per_round, [len(each) if each else None for each in columns.levels.values()])
    features = [Feature(i) for i in range(len(columns.levels))]
    if _encoding(archive, "OneHotExplicit") == "OneHotExplicit":
        columns, features = _before_one_hot(archive, columns)
    return MojoTrees(columns, features, Ensemble([], splits, forest, np.full(per_round, start, F64)))


def _before_one_hot(archive: Archive, encoded: Columns) -> tuple[Columns, list[Feature]]:
    """The original columns. H2O puts the numbers first, and then each column's levels and its missing value."""
    if "_n_orig_names" not in archive:  # it had no categorical column, or its release did not record them
        return encoded, [Feature(i) for i in range(len(encoded.levels))]
    others, levels = archive.columns[len(encoded.levels) :], dict[str, Any]()
    for i, name in enumerate(archive.lines("_orig_names", archive.count("_n_orig_names"))):
        if name not in others:
            count = archive.count(f"_m_orig_domain_values_{i}")
            levels[name] = archive.lines(f"_orig_domain_values_{i}", count) if count else None
    named = [(name, Feature(i)) for i, (name, each) in enumerate(levels.items()) if each is None]
    for i, (name, each) in enumerate(levels.items()):
        codes = [*enumerate(each), (np.nan, "missing(NA)")] if each else []
        named += [(f"{name}.{level}".strip(), Feature(i, code)) for code, level in codes]
    if [name for name, _ in named] != encoded.names:
        raise unreadable_model_error("its one-hot features do not match its original columns")
    return Columns(levels), [feature for _, feature in named]


def _balanced(archive: Archive, link: Function) -> Function:
    """Undoes the oversampling of `balance_classes`."""
    if not archive.flag("balance_classes") or (k := archive.count("n_classes")) == 1:
        return link
    prior, sampled = archive.numbers("prior_class_distrib", k), archive.numbers("model_class_distrib", k)
    factors = np.divide(prior, sampled, out=np.ones(k), where=(prior != 0) & (sampled != 0))
    return link.then(links.affine(factors)).then(links.NORMALIZED)


def read_xgboost(archive: Archive) -> Parts:
    _encoding(archive)
    k, (columns, slots) = archive.count("n_classes"), _one_hot(archive, has_missing_slot=True)
    features = [Feature(i, level) for i, each in enumerate(slots) for level in each]
    features += map(Feature, range(len(slots), len(columns.levels)))
    width, is_java = k if k > 2 else 1, archive.flag("use_java_scoring_by_default")
    booster = read_booster(archive.read("boosterBytes"), len(features), width, is_java)
    link, to_margin = lookup_or_raise(booster.objective, _OBJECTIVES, "objective", "H2O")
    if link.compute(np.zeros((1, width))).shape[1] != k or (link is links.SOFTMAX) != (k > 2):
        raise unreadable_model_error("its objective does not suit its classes")
    with np.errstate(all="ignore"):
        start = booster.base_score if booster.base_is_margin else to_margin(booster.base_score)
    base = np.full(width, 0 if "offset_column" in archive else start, F64)  # an offset takes its place
    if booster.trees is None:
        assert booster.weights is not None
        zeros = np.zeros(len(columns.levels) - len(slots))
        return _network(columns, slots, booster.weights[:-1], booster.weights[-1] + base, zeros, zeros), link, columns
    ensemble = Ensemble([], booster.trees[1], booster.trees[0], base)
    return MojoTrees(columns, features, ensemble, True, archive.flag("sparse")), link, columns


def read_glm(archive: Archive) -> Parts:
    _require_imputation(archive)
    k, (columns, slots) = archive.count("n_classes"), _one_hot(archive, has_missing_slot=False)
    n_numbers, width = len(columns.levels) - len(slots), k if k > 2 else 1
    beta = archive.numbers("beta", (sum(map(len, slots)) + n_numbers + 1) * width).reshape(width, -1).T
    if archive.text("family") == "ordinal":
        beta, link = beta[:, :-1], archive.choice("link", {"ologit": links.ORDINAL})
    elif k > 1:
        link = archive.choice("link", {"logit": links.BINARY} if k == 2 else {"multinomial": links.SOFTMAX})
    else:
        power = archive.number("tweedie_link_power") if "tweedie_link_power" in archive else 0
        known = {"identity": links.IDENTITY, "log": links.EXP, "inverse": links.INVERSE, "logit": links.SIGMOID}
        link = archive.choice("link", {**known, "tweedie": links.tweedie(power)})
    means, modes = archive.numbers("num_means", n_numbers), archive.numbers("cat_modes", len(slots))
    network = _network(columns, slots, beta[:-1], beta[-1], means, np.zeros(n_numbers))
    for table, mode in zip(network.level_weights, modes.astype(int), strict=True):
        table[-1] = table[mode]
    return network, link, columns


def read_deep_learning(archive: Archive) -> Parts:
    _require_imputation(archive)
    _encoding(archive)
    if "offset_column" in archive:
        raise UnsupportedModelError("the MOJO of a network does not apply its offset. Refit without `offset_column`.")
    k, (columns, slots) = archive.count("n_classes"), _one_hot(archive, has_missing_slot=True)
    n_numbers, (first, *layers) = len(columns.levels) - len(slots), _layers(archive, k)
    center, factor = np.zeros(n_numbers), np.ones(n_numbers)
    if "norm_mul" in archive:
        center, factor = archive.numbers("norm_sub", n_numbers), archive.numbers("norm_mul", n_numbers)
    network = _network(columns, slots, first.weights, first.bias, center, center)
    network = replace(network, weights=network.weights * factor[:, None], layers=layers)
    if k > 1:
        link = archive.choice("distribution", dict.fromkeys(("bernoulli", "multinomial"), links.SOFTMAX))
        return network, _balanced(archive, link), columns
    link = archive.choice("distribution", _DISTRIBUTIONS)
    if "norm_resp_mul" in archive:
        link = links.affine(1 / archive.number("norm_resp_mul"), archive.number("norm_resp_sub")).then(link)
    return network, link, columns


def _layers(archive: Archive, n_outputs: int) -> list[Layer]:
    """Dropout scales the activations, and so the next weights. Maxout has two sums for each unit."""
    names = {f"{name}{suffix}": each for name, each in links.ACTIVATIONS.items() for suffix in ("", "WithDropout")}
    activation, sizes = archive.choice("activation", names), archive.numbers("neural_network_sizes").astype(int)
    if len(sizes) < 2 or sizes.min() < 1 or sizes[-1] != n_outputs:
        raise unreadable_model_error("the sizes of its layers do not suit its classes")
    kept, layers = [1, *(1 - archive.numbers("hidden_dropout_ratios", len(sizes) - 1))], []
    for i, (n_in, n_out) in enumerate(pairwise(map(int, sizes))):
        sums = 2 if activation is links.ACTIVATIONS["Maxout"] and i < len(sizes) - 2 else 1
        stored = astype_quiet(archive.numbers(f"weight_layer{i}", n_out * n_in * sums), F32).astype(F64)
        weights = stored.reshape(n_out, n_in, sums).transpose(1, 0, 2).reshape(n_in, -1)
        layers.append(Layer(activation, weights * kept[i], archive.numbers(f"bias_layer{i}", n_out * sums)))
    return layers


def _require_imputation(archive: Archive) -> None:
    if not archive.flag("mean_imputation"):
        raise UnsupportedModelError(
            "it skips rows with missing values, which H2O's scorers do not treat alike. "
            "Refit with missing_values_handling='MeanImputation'."
        )


def _one_hot(archive: Archive, has_missing_slot: bool) -> tuple[Columns, list[list[float]]]:
    """The categorical columns come first. For each: the level of each of its one-hot features, or NaN for missing."""
    columns, count, first = features_of(archive), archive.count("cats"), 1 - archive.flag("use_all_factor_levels")
    levels, missing = list(columns.levels.values()), [np.nan] * has_missing_slot
    slots = [[*map(float, range(first, len(each or ()))), *missing] for each in levels[:count]]
    offsets = archive.numbers("cat_offsets", count + 1) if count else [0]
    if None in levels[:count] or any(levels[count:]) or not np.array_equal(np.diff(offsets), [*map(len, slots)]):
        raise unreadable_model_error("its one-hot features do not match its categorical columns")
    return columns, slots


def _network(
    columns: Columns, slots: Sequence[Sequence[float]], weights: Array, bias: Array, fill: Array, center: Array
) -> MojoNetwork:
    """`weights` has a row for each of the `slots`, and then for each number."""
    *parts, of_numbers = np.split(weights, np.cumsum([*map(len, slots)], dtype=int))
    if len(of_numbers) != len(fill) or not np.isfinite([weights.sum(), bias.sum()]).all():
        raise unreadable_model_error("its weights do not match its columns, or are not finite")
    tables = [np.zeros((len(each or ()) + 1, len(bias))) for each in list(columns.levels.values())[: len(slots)]]
    for table, levels, part in zip(tables, slots, parts, strict=True):
        table[np.nan_to_num(levels, nan=-1).astype(int)] = part
    return MojoNetwork(columns, tables, fill, center, of_numbers, bias)
