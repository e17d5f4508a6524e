"""The trees of fitted estimators, as each library itself walks them.

No library is imported here: an estimator is known by the names of its classes.
"""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ._block import refusal
from ._errors import InputError

# A feature, its test, the nodes for yes and for no, and whether a gap goes to yes. A number tests
# that the value is at most that, and a list that it is one of those.
Split = tuple[int, float | list[float], int, int, bool]
# Parents come before their children. A list is a leaf.
Nodes = list[Split | list[float]]


@dataclass
class Trees:
    """An ensemble whose scores are `base` plus a leaf of each tree."""

    # "identity", "exp", "logistic", "softmax" or "shares". One score of two classes is the second's.
    link: str
    base: list[float]
    # Each with the first score that its leaves add to.
    trees: list[tuple[int, Nodes]]
    # Whether the library casts features to single precision first.
    is_single: bool
    # For a feature of categories, the values that the codes from 0 stand for. Any other is a gap.
    categories: dict[int, list[Any]] = field(default_factory=dict)
    takes_gaps: bool = True
    # The scores are this many times what `decision_function` gives.
    gain: float = 1.0


def is_tree_model(estimator: object) -> bool:
    return _reader(estimator) is not None


def trees_of(estimator: Any, frame: Any = None) -> Trees:
    """`frame` is what the estimator itself is given, if that is a frame."""
    read = _reader(estimator)
    if read is None:
        raise refusal(estimator, "it is no ensemble of trees")
    if read is _lightgbm:
        return _lightgbm(estimator, frame)
    return _xgboost(estimator, frame) if read is _xgboost else read(estimator)


def _reader(estimator: object) -> Callable[[Any], Trees] | None:
    readers: dict[str, Callable[[Any], Trees]] = {
        "BaseDecisionTree": lambda tree: _averaged(tree, [tree]),
        "ForestClassifier": lambda forest: _averaged(forest, forest.estimators_),
        "ForestRegressor": lambda forest: _averaged(forest, forest.estimators_),
        "BaseGradientBoosting": _boosted,
        "BaseHistGradientBoosting": _histogram_boosted,
        "XGBModel": _xgboost,
        "LGBMModel": _lightgbm,
    }
    kinds = (kind.__name__ for kind in type(estimator).__mro__)
    return next((readers[kind] for kind in kinds if kind in readers), None)


def _is_classifier(estimator: object) -> bool:
    return hasattr(estimator, "predict_proba")


def _checked(estimator: object, link: str | None, objective: str) -> str:
    """A regression's `predict` gives no probabilities, and a classifier's no values."""
    if link is None or _is_classifier(estimator) != (link in ("logistic", "softmax")):
        raise refusal(estimator, f"its objective is {objective}")
    return link


def _plain_nodes(tree: Any, leaves: Any) -> Nodes:
    """Those of one of scikit-learn's ordinary trees, which has a row of `leaves` for each node."""
    columns = (tree.feature, tree.threshold, tree.children_left, tree.children_right)
    splits = zip(*(it.tolist() for it in (*columns, tree.missing_go_to_left > 0)), strict=True)
    pairs = zip(splits, leaves.tolist(), strict=True)
    return [leaf if split[2] < 0 else split for split, leaf in pairs]


def _averaged(estimator: Any, members: list[Any]) -> Trees:
    is_classifier = _is_classifier(estimator)
    if is_classifier and estimator.n_outputs_ > 1:
        raise refusal(estimator, "it has several labels for a row")

    def nodes(tree: Any) -> Nodes:
        values = tree.value.reshape(tree.node_count, -1)
        totals = values.sum(axis=1, keepdims=True) if is_classifier else 1.0
        return _plain_nodes(tree, values / totals / len(members))

    return Trees(
        "shares" if is_classifier else "identity",
        [0.0] * members[0].tree_.value[0].size,
        [(0, nodes(member.tree_)) for member in members],
        is_single=True,
        takes_gaps=estimator.__sklearn_tags__().input_tags.allow_nan,
    )


def _link_and_gain(estimator: Any) -> tuple[str, float]:
    name = type(estimator._loss.link).__name__
    links = {"IdentityLink": "identity", "LogLink": "exp", "MultinomialLogit": "softmax"}
    link = "logistic" if name in ("LogitLink", "HalfLogitLink") else links.get(name)
    return _checked(estimator, link, name), 2.0 if name == "HalfLogitLink" else 1.0


def _boosted(estimator: Any) -> Trees:
    start = estimator.init_
    is_constant = type(start).__name__.startswith("Dummy") and start.strategy != "stratified"
    if start != "zero" and not is_constant:
        raise refusal(estimator, "it starts from another model's predictions")
    link, gain = _link_and_gain(estimator)
    base = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), np.float32))[0]
    rate = gain * estimator.learning_rate
    trees = [
        (score, _plain_nodes(member.tree_, rate * member.tree_.value[:, 0]))
        for step in estimator.estimators_
        for score, member in enumerate(step)
    ]
    takes_gaps = estimator.__sklearn_tags__().input_tags.allow_nan
    return Trees(link, (gain * base).tolist(), trees, True, takes_gaps=takes_gaps, gain=gain)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _histogram_boosted(estimator: Any) -> Trees:
    features = list(range(estimator.n_features_in_))
    categories: dict[int, list[Any]] = {}
    if estimator._preprocessor is not None:
        # Its own encoder moves the columns of categories to the front.
        features.sort(key=lambda feature: not estimator.is_categorical_[feature])
        known = estimator._preprocessor.named_transformers_["encoder"].categories_
        for feature, values in zip(features, known, strict=False):
            categories[feature] = [it for it in values.tolist() if not _is_nan(it)]

    def node(it: Any, sets: Any) -> Split | list[float]:
        if it["is_leaf"]:
            return [float(it["value"])]
        test: float | list[float] = float(it["num_threshold"])
        if it["is_categorical"]:
            words = sets[it["bitset_idx"]].tolist()
            test = [float(code) for code in range(256) if words[code // 32] >> code % 32 & 1]
        feature, gap = features[it["feature_idx"]], bool(it["missing_go_to_left"])
        return feature, test, int(it["left"]), int(it["right"]), gap

    trees = [
        (score, [node(it, tree.raw_left_cat_bitsets) for it in tree.nodes])
        for step in estimator._predictors
        for score, tree in enumerate(step)
    ]
    base = estimator._baseline_prediction.ravel().tolist()
    return Trees(_link_and_gain(estimator)[0], base, trees, False, categories)


def _grown(root: Any, expand: Callable[[Any], Any]) -> Nodes:
    """`expand` gives a leaf, or a split whose children are what it is to be called with next. After
    a split's five fields comes a number that counts as a gap there, or NaN."""
    pending: list[Any] = [root]
    found = []
    for item in pending:
        node = expand(item)
        if isinstance(node, tuple):
            feature, test, yes, no, gap, mark = node
            is_yes = mark in test if isinstance(test, list) else mark <= test
            detour = [] if math.isnan(mark) or is_yes == gap else [mark]
            node = (feature, test, len(pending), gap, detour)
            pending += [yes, no]
        found.append(node)

    # A mark that would go the wrong way gets a split of its own, before that one.
    sizes = (1 + len(node[4]) if isinstance(node, tuple) else 1 for node in found)
    places, nodes = [0, *accumulate(sizes)], Nodes()
    for node in found:
        if isinstance(node, tuple):
            feature, test, first, gap, detour = node
            yes, no = places[first : first + 2]
            if detour:
                nodes.append((feature, detour, yes if gap else no, len(nodes) + 1, True))
            node = (feature, test, yes, no, gap)
        nodes.append(node)
    return nodes


def _singles(numbers: Iterable[float]) -> list[float]:
    """XGBoost writes floats with just the digits that tell them apart."""
    singles: list[float] = np.array(numbers, np.float32).astype(float).tolist()
    return singles


def _xgboost(estimator: Any, frame: Any = None) -> Trees:
    learner = json.loads(estimator.get_booster().save_raw("json"))["learner"]
    objective, booster = learner["objective"]["name"], learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise refusal(estimator, "its booster is linear")
    values = (
        "squarederror",
        "squaredlogerror",
        "absoluteerror",
        "pseudohubererror",
        "quantileerror",
    )
    links = {f"reg:{name}": "identity" for name in values}
    links |= dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"), "exp")
    links |= dict.fromkeys(("binary:logistic", "reg:logistic"), "logistic")
    links |= dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax")
    link = _checked(estimator, links.get(objective), objective)

    sizes, model = learner["learner_model_param"], booster.get("gbtree", booster)["model"]
    scores = max(int(sizes["num_class"]), int(sizes["num_target"]))
    if link == "logistic" and scores > 1:
        raise refusal(estimator, "it has several labels for a row")
    start = np.broadcast_to(_singles(np.ravel(json.loads(sizes["base_score"]))), scores)
    base = np.log(start / (1 - start)) if link == "logistic" else start
    base = np.log(start) if link == "exp" else base

    rounds = getattr(estimator, "best_iteration", -2) + 1
    kept = model["trees"][: model["iteration_indptr"][rounds]]
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * len(kept)
    mark = math.nan if estimator.missing is None else _singles([estimator.missing])[0]
    trees = [
        (score, _xgboost_nodes(tree, weight, mark))
        for tree, score, weight in zip(kept, model["tree_info"], weights, strict=False)
    ]
    return Trees(link, base.tolist(), trees, True, _xgboost_categories(model, frame))


def _xgboost_nodes(tree: dict[str, Any], weight: float, mark: float) -> Nodes:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise InputError("XGBoost's multi_output_tree is not supported; use one_output_per_tree")
    numbers = _singles(tree["split_conditions"])
    spans = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    members = (
        [float(it) for it in tree["categories"][first : first + size]] for first, size in spans
    )
    sets = dict(zip(tree["categories_nodes"], members, strict=True))

    def expand(at: int) -> Any:
        left, right = tree["left_children"][at], tree["right_children"][at]
        feature, gap_goes_left = tree["split_indices"][at], bool(tree["default_left"][at])
        if left < 0:
            return [weight * numbers[at]]
        if at in sets:
            return feature, sets[at], right, left, not gap_goes_left, mark
        return feature, math.nextafter(numbers[at], -math.inf), left, right, gap_goes_left, mark

    return _grown(0, expand)


def _xgboost_categories(model: dict[str, Any], frame: Any) -> dict[int, list[Any]]:
    typed = _typed_categories(frame)

    def values(feature: int, column: dict[str, Any]) -> list[Any]:
        if "offsets" not in column:
            return list(column["values"])
        text, ends = bytes(it % 256 for it in column["values"]), column["offsets"]
        names = [text[first:end] for first, end in pairwise(ends)]
        if text.isascii():
            return [name.decode() for name in names]
        # It counts characters for bytes, and so cuts the names in the wrong places.
        if len(set(names)) < len(names):
            raise InputError(
                f"XGBoost itself confuses the categories of column {feature + 1}; name them in ASCII"
            )
        known = [str(it) for it in typed.get(feature, [])]
        if len(known) != len(names) or not "".join(known).encode().startswith(text):
            raise InputError(f"column {feature + 1} must have the categories of its training rows")
        return known

    # Before version 3.1 it kept none, and took a frame's codes as they came.
    if "cats" not in model:
        return typed
    columns = ((at, values(at, column)) for at, column in enumerate(model["cats"]["enc"]))
    return {feature: known for feature, known in columns if known}


def _typed_categories(frame: Any) -> dict[int, list[Any]]:
    kinds = enumerate(getattr(frame, "dtypes", []))
    return {at: list(kind.categories) for at, kind in kinds if kind.name == "category"}


def _lightgbm(estimator: Any, frame: Any = None) -> Trees:
    model = estimator.booster_.dump_model()
    objective = model.get("objective", "custom")
    name, *options = objective.split()
    links = dict.fromkeys(
        ("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"
    )
    links |= dict.fromkeys(("poisson", "gamma", "tweedie"), "exp")
    links |= dict.fromkeys(("binary", "cross_entropy", "multiclassova"), "logistic")
    links["multiclass"] = "softmax"
    link = _checked(estimator, None if "sqrt" in options else links.get(name), objective)
    gain = next((float(it[8:]) for it in options if it.startswith("sigmoid:")), 1.0)
    scores, members = model["num_tree_per_iteration"], model["tree_info"]
    weight = gain * (scores / len(members) if model["average_output"] else 1.0)

    def expand(it: dict[str, Any]) -> Any:
        if "leaf_const" in it:
            raise refusal(estimator, "its leaves are linear models")
        if "leaf_value" in it:
            return [weight * it["leaf_value"]]
        feature, test, left, right = (
            it[key] for key in ("split_feature", "threshold", "left_child", "right_child")
        )
        if it["decision_type"] == "==":
            return (
                feature,
                [float(code) for code in str(test).split("||")],
                left,
                right,
                False,
                math.nan,
            )
        # Where it met no gap in training, it takes one for 0.
        gap = 0 <= test if it["missing_type"] == "None" else it["default_left"]
        mark = 0.0 if it["missing_type"] == "Zero" else math.nan
        return feature, float(test), left, right, gap, mark

    trees = [(at % scores, _grown(it["tree_structure"], expand)) for at, it in enumerate(members)]
    # It keeps the categories of a frame's columns, but not which columns those were.
    known = model.get("pandas_categorical") or []
    features = list(_typed_categories(frame))
    if len(features) != len(known):
        infos = (model["feature_infos"].get(name, {}) for name in model["feature_names"])
        features = [at for at, info in enumerate(infos) if known and info.get("values")]
    if len(features) != len(known):
        raise refusal(estimator, f"give the {len(known)} columns of categories the type category")
    categories = dict(zip(features, known, strict=True))
    return Trees(link, [0.0] * scores, trees, False, categories, gain=gain)
