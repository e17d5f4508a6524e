"""From a fitted estimator to a pipeline, and the check of its model against the estimator."""

import warnings
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._block import NONE, Block, refusal
from ._errors import InputError
from ._estimators import scores
from ._rows import header, is_frame, select

# The most that a probability may be off, or a value as a share of the values' span.
_TOLERANCE = 0.002
# A label whose score is this close to changing is a tie.
_TIE = 1e-4
_SAMPLE_ROWS = 8


@runtime_checkable
class Estimator(Protocol):
    """A fitted estimator or pipeline of scikit-learn, XGBoost or LightGBM."""

    def predict(self, rows: Any, /) -> Any: ...
    def get_params(self) -> Any: ...


def own_rows(estimator: Any, rows: Any, names: list[str]) -> Any:
    """`rows` as the estimator takes them: a frame of just its features, or an array."""
    if not is_frame(rows):
        array = np.asarray(rows)
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise TypeError(
                "an estimator needs a pandas frame, or an array of numbers with two axes"
            )
        return array
    fitted = [str(name) for name in getattr(estimator, "feature_names_in_", ())]
    # LightGBM makes names up for an array.
    return select(rows, names if not fitted or fitted[0] == "Column_0" else fitted)


def _inputs(rows: Any) -> Block:
    graph, ids, texts = _native.Graph(), [], set()
    names: list[Any] = header(rows) if is_frame(rows) else [None] * rows.shape[1]
    for place, name in enumerate(names):
        cells = np.asarray(rows.iloc[:, place] if is_frame(rows) else rows[:, place])
        numbers = (
            [it for it in cells if isinstance(it, int | float)] if cells.dtype == object else cells
        )
        if cells.dtype == np.float32:
            ids.append(graph.singles(name))
        elif cells.dtype.kind in "biuf" or not any(isinstance(it, str) for it in cells):
            seen = np.unique(np.asarray(numbers if cells.dtype.kind in "biufO" else [], float))
            ids.append(graph.doubles(name, seen[np.isfinite(seen)].tolist()))
        else:
            ids.append(graph.texts(name))
            texts.add(ids[-1])
            if any(it is None for it in cells):
                graph.spell_gaps(ids[-1], NONE)
    return Block(graph, ids, (rows.iloc if is_frame(rows) else rows)[:_SAMPLE_ROWS], texts)


def _name(label: Any) -> str:
    is_number = isinstance(label, float | np.floating | np.bool_) and label == int(label)
    return str(int(label) if is_number else label)


def export(estimator: Any, rows: Any, needs_chances: bool) -> _native.Pipeline:
    with warnings.catch_warnings():
        # Its steps are asked about unknown values, which they may warn of.
        warnings.simplefilter("ignore")
        try:
            estimator.predict((rows.iloc if is_frame(rows) else rows)[:_SAMPLE_ROWS])
        except (ValueError, AttributeError) as error:
            raise InputError(f"the estimator cannot predict these rows: {error}") from error
        block = _inputs(rows)
        found = scores(estimator, block)
        if needs_chances and hasattr(estimator, "predict_proba"):
            found.probabilities(estimator)
    if not hasattr(estimator, "classes_"):
        return block.graph.regressor(found.results)
    if len(found.results) != len(estimator.classes_):
        raise refusal(estimator, "it has several labels for a row")
    names = [_name(label) for label in estimator.classes_]
    return block.graph.classifier(names, found.results, found.chances)


def _labels_and_margins(estimator: Any, rows: Any, threshold: float | None) -> tuple[Any, Any]:
    """The place of each row's class, and how far that is from changing."""
    places = {label: place for place, label in enumerate(estimator.classes_)}
    labels = np.array([places[label] for label in np.ravel(estimator.predict(rows))])
    if hasattr(estimator, "predict_proba"):
        each = estimator.predict_proba(rows)
        if threshold is not None:
            return each[:, 1] > threshold, abs(each[:, 1] - threshold)
    elif hasattr(estimator, "decision_function"):
        each = estimator.decision_function(rows)
        if each.ndim == 1:
            lead = each - (0.0 if threshold is None else np.log(threshold / (1 - threshold)))
            return lead > 0, abs(lead)
    else:
        return labels, np.full(len(labels), np.inf if threshold is None else 0.0)
    ranked = np.sort(each, axis=1)
    return labels, ranked[:, -1] - ranked[:, -2]


def difference(
    estimator: Any, rows: Any, found: NDArray[Any], chances: Any, threshold: float | None
) -> str | None:
    """How a model's answers differ from the estimator's own, if they do.

    `found` are values, or the places of classes. `chances` are the model's, if it reveals any.
    """
    if not hasattr(estimator, "classes_"):
        values = np.asarray(estimator.predict(rows), float).reshape(len(rows), -1)
        errors = abs(found.reshape(values.shape) - values)
        span = np.maximum(np.ptp(values, axis=0), abs(values).max(axis=0) / 1000)
        wrong, what = (errors > _TOLERANCE * span).any(axis=1), "values"
    else:
        labels, margins = _labels_and_margins(estimator, rows, threshold)
        wrong, what = (found != labels) & (margins > _TIE), "labels"
        if chances is not None and hasattr(estimator, "predict_proba") and not wrong.any():
            errors = abs(chances - estimator.predict_proba(rows))
            wrong, what = (errors > _TOLERANCE).any(axis=1), "probabilities"
    if not wrong.any():
        return None
    count, first = f"{wrong.sum()} of {len(rows)} rows", wrong.argmax() + 1
    return f"the model's {what} differ from the estimator's in {count}, first in row {first}"
