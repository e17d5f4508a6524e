"""The classifiers and regressors that end a pipeline."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._block import Block, by_class, refusal
from ._rows import is_frame
from ._targets import restore
from ._transformers import transform
from ._trees import is_tree_model, trees_of

# A score that equals its threshold counts for the positive class, however the circuit rounds it.
_SLACK = 1e-5


@dataclass(frozen=True)
class Scores:
    # A regressor's values. For a classifier a score for each class, of which the largest wins.
    results: list[int]
    # What `predict_proba` and `decision_function` give, if the estimator has them.
    chances: list[int] | None = None
    decisions: list[int] | None = None
    # The probability above which the second of two classes wins, in place of the larger result.
    threshold: float | None = None

    def responses(self, estimator: object) -> list[int]:
        """What calibration and one-vs-rest read. Of two classes, that is the second's alone."""
        if self.decisions is not None:
            return self.decisions
        chances = self.probabilities(estimator)
        return chances[1:] if len(chances) == 2 else chances

    def probabilities(self, estimator: object) -> list[int]:
        if self.chances is None:
            raise refusal(estimator, "its probabilities cannot be exported")
        return self.chances


def scores(estimator: Any, block: Block) -> Scores:
    export = _trees if is_tree_model(estimator) else by_class(estimator, _ESTIMATORS)
    return export(estimator, block)


def _chain(pipeline: Any, block: Block) -> Scores:
    for _, step in pipeline.steps[:-1]:
        block = transform(step, block)
    return scores(pipeline.steps[-1][1], block)


def _trees(estimator: Any, block: Block) -> Scores:
    graph = block.graph
    trees = trees_of(estimator, block.sample if is_frame(block.sample) else None)
    ids = list(block.ids)
    for place, known in trees.categories.items():
        codes = [(block.category(it, ids[place]), float(code)) for code, it in enumerate(known)]
        ids[place] = graph.table(ids[place], codes, math.nan, math.nan)
    features = block.then(ids, block.sample)
    ids = features.numbers(estimator) if trees.takes_gaps else features.without_gaps(estimator)
    if block.is_sparse and hasattr(estimator, "get_booster"):
        # XGBoost takes what a sparse matrix leaves out for missing.
        gap = graph.constant(math.nan)
        ids = [graph.apply("Where", graph.beside("Equal", x, 0.0), gap, x) for x in ids]
    ids = [graph.single(x) for x in ids] if trees.is_single else ids
    sums, results = graph.trees(trees.trees, trees.base, trees.link, ids)
    if trees.link in ("identity", "exp"):
        return Scores(results)
    decisions = [graph.sum(0.0, [it], [1 / trees.gain]) for it in sums]
    return Scores(results, results, decisions if hasattr(estimator, "decision_function") else None)


def _classified(block: Block, decisions: list[int], chances: list[int] | None) -> Scores:
    rivals = [block.graph.constant(0.0), *decisions] if len(decisions) == 1 else decisions
    return Scores(rivals, chances, decisions)


def _each_against_the_rest(block: Block, shares: list[int]) -> list[int]:
    return block.graph.both(shares[0]) if len(shares) == 1 else block.graph.normalise(shares)


def _linear_classifier(estimator: Any, block: Block) -> Scores:
    graph, decisions = block.graph, block.sums(estimator, estimator.coef_, estimator.intercept_)
    loss = getattr(estimator, "loss", None)
    is_joint = loss is None and getattr(estimator, "multi_class", None) != "ovr"
    if not hasattr(estimator, "predict_proba"):
        chances = None
    elif loss == "modified_huber":
        line = [(-1.0, 0.0), (1.0, 1.0)]
        chances = _each_against_the_rest(block, [graph.interpolate(it, line) for it in decisions])
    elif is_joint and len(decisions) > 1:
        chances = graph.softmax(decisions)
    else:
        chances = _each_against_the_rest(block, [graph.apply("Sigmoid", it) for it in decisions])
    return _classified(block, decisions, chances)


def _support_vectors(estimator: Any, block: Block) -> Scores:
    if estimator.kernel != "linear" or len(estimator.intercept_) > 1:
        raise refusal(estimator, "it needs a linear kernel, and at most two classes")
    sums = block.sums(estimator, estimator.coef_, estimator.intercept_)
    return _classified(block, sums, None) if hasattr(estimator, "classes_") else Scores(sums)


def _linear_regressor(estimator: Any, block: Block) -> Scores:
    sums = block.sums(estimator, estimator.coef_, estimator.intercept_)
    link = getattr(getattr(estimator, "_base_loss", None), "link", None)
    is_logarithm = type(link).__name__ == "LogLink"
    return Scores([block.graph.apply("Exp", it) for it in sums] if is_logarithm else sums)


def _perceptron(estimator: Any, block: Block) -> Scores:
    graph = block.graph
    activations: dict[str, Callable[[int], int]] = {
        "identity": lambda x: x,
        "relu": lambda x: graph.beside("Max", x, 0.0),
        "tanh": lambda x: graph.apply("Tanh", x),
        "logistic": lambda x: graph.apply("Sigmoid", x),
        "exp": lambda x: graph.apply("Exp", x),
    }
    for weights, biases in zip(estimator.coefs_, estimator.intercepts_, strict=True):
        sums = block.sums(estimator, weights.T, biases)
        block = block.then(list(map(activations[estimator.activation], sums)), None)
    last = estimator.out_activation_
    results = graph.softmax(sums) if last == "softmax" else list(map(activations[last], sums))
    if last == "logistic":
        if len(results) > 1:
            raise refusal(estimator, "it has several labels for a row")
        results = graph.both(results[0])
    return Scores(results, results if hasattr(estimator, "classes_") else None)


def _mean(block: Block, members: list[list[int]], weights: Any = None) -> list[int]:
    shares = np.ones(len(members)) if weights is None else np.asarray(weights, float)
    columns = zip(*members, strict=True)
    return [block.graph.sum(0.0, it, (shares / shares.sum()).tolist()) for it in columns]


def _one_vs_rest(estimator: Any, block: Block) -> Scores:
    if estimator.multilabel_:
        raise refusal(estimator, "it has several labels for a row")
    members = [scores(member, block) for member in estimator.estimators_]
    if len(members) == 1:
        return replace(members[0], threshold=None)
    rivals = [member.responses(estimator)[0] for member in members]
    shares = [member.chances[1] for member in members if member.chances]
    chances = block.graph.normalise(shares) if shares else None
    return Scores(rivals, chances, None if members[0].decisions is None else rivals)


def _voting(estimator: Any, block: Block) -> Scores:
    members, graph = [scores(member, block) for member in estimator.estimators_], block.graph
    kind, weights = getattr(estimator, "voting", None), estimator._weights_not_none
    if kind is None:
        return Scores(_mean(block, [member.results for member in members], weights))
    if kind == "soft":
        votes = [member.probabilities(estimator) for member in members]
    elif any(member.threshold is not None for member in members):
        raise refusal(estimator, "a member of a hard vote has its own threshold")
    else:
        labels, classes = [graph.largest(it.results) for it in members], len(estimator.classes_)
        votes = [[graph.beside("Equal", it, own) for own in range(classes)] for it in labels]
    shares = _mean(block, votes, weights)
    return Scores(shares, shares)


def _calibrated(estimator: Any, block: Block) -> Scores:
    graph, classes = block.graph, list(estimator.classes_)

    def curve(calibrator: Any, x: int) -> int:
        if hasattr(calibrator, "a_"):
            return graph.apply("Sigmoid", graph.sum(-calibrator.b_, [x], [-calibrator.a_]))
        points = zip(calibrator.X_thresholds_, calibrator.y_thresholds_, strict=True)
        return graph.interpolate(x, [(float(x), float(y)) for x, y in points])

    def fold(member: Any) -> list[int]:
        if member.method not in ("sigmoid", "isotonic"):
            raise refusal(estimator, f"its method is {member.method}")
        responses = scores(member.estimator, block).responses(estimator)
        shares = list(map(curve, member.calibrators, responses))
        if len(classes) > 2:
            # A fold may have met only some classes.
            own = dict(zip(member.estimator.classes_, shares, strict=False))
            shares = [own.get(it, graph.constant(0.0)) for it in classes]
        return _each_against_the_rest(block, shares)

    folds = [fold(member) for member in estimator.calibrated_classifiers_]
    chances = folds[0] if len(folds) == 1 else _mean(block, folds)
    return Scores(chances, chances)


def _logistic(logits: Any) -> Any:
    return np.exp(-np.logaddexp(0.0, -logits))


def _thresholded(estimator: Any, block: Block) -> Scores:
    inner = getattr(estimator, "estimator_", estimator.estimator)
    has_chances = hasattr(inner, "predict_proba")
    reads_chances = has_chances and estimator.response_method != "decision_function"
    if hasattr(estimator, "best_threshold_"):
        cut, positive = estimator.best_threshold_, estimator._curve_scorer._get_pos_label()
    else:
        cut, positive = estimator.threshold, estimator.pos_label
    cut = (0.5 if reads_chances else 0.0) if isinstance(cut, str) else float(cut)
    if reads_chances:
        threshold = cut - min(_SLACK, cut / 2)
    else:
        threshold = float(_logistic(cut - _SLACK))
        decided = _logistic(inner.decision_function(block.sample))
        if has_chances and not np.allclose(inner.predict_proba(block.sample)[:, 1], decided):
            raise refusal(estimator, 'it needs response_method="predict_proba"')
    if not 0 < threshold < 1:
        raise refusal(estimator, f"its threshold, {cut}, is no cut between two probabilities")
    is_first = positive is not None and positive == estimator.classes_[0]
    return replace(scores(inner, block), threshold=1 - threshold if is_first else threshold)


def _transformed_target(estimator: Any, block: Block) -> Scores:
    values = scores(estimator.regressor_, block).results
    return Scores(restore(estimator.transformer_, block.graph, values))


_ESTIMATORS: dict[str, Callable[[Any, Block], Scores]] = {
    "Pipeline": _chain,
    "FrozenEstimator": lambda frozen, block: scores(frozen.estimator, block),
    "BaseSearchCV": lambda search, block: scores(search.best_estimator_, block),
    "LinearClassifierMixin": _linear_classifier,
    "LinearModel": _linear_regressor,
    "BaseSGDRegressor": _linear_regressor,
    "_GeneralizedLinearRegressor": _linear_regressor,
    "BaseLibSVM": _support_vectors,
    "BaseMultilayerPerceptron": _perceptron,
    "OneVsRestClassifier": _one_vs_rest,
    "VotingClassifier": _voting,
    "VotingRegressor": _voting,
    "CalibratedClassifierCV": _calibrated,
    "BaseThresholdClassifier": _thresholded,
    "TransformedTargetRegressor": _transformed_target,
}
