"""From a fitted estimator to a pipeline, and the check of its model against the estimator."""

import warnings
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._block import WHOLE_SINGLES, Block, refusal
from ._errors import InputError
from ._estimators import Scores, scores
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


def _inputs(rows: Any, long_codes: set[int]) -> Block:
    graph, ids, texts, with_none = _native.Graph(), [], set(), []
    names: list[Any] = header(rows) if is_frame(rows) else [None] * rows.shape[1]
    for place, name in enumerate(names):
        cells = np.asarray(rows.iloc[:, place] if is_frame(rows) else rows[:, place])
        numbers = (
            [it for it in cells if isinstance(it, int | float)] if cells.dtype == object else cells
        )
        if cells.dtype == np.float32:
            ids.append(graph.singles(name))
        elif place in long_codes:
            ids.append(graph.codes(name))
            texts.add(ids[-1])
        elif cells.dtype.kind in "biuf" or not any(isinstance(it, str) for it in cells):
            seen = np.unique(np.asarray(numbers if cells.dtype.kind in "biufO" else [], float))
            ids.append(graph.doubles(name, seen[np.isfinite(seen)].tolist()))
        else:
            ids.append(graph.texts(name))
            texts.add(ids[-1])
            if any(it is None for it in cells):
                with_none.append(ids[-1])
    sample = (rows.iloc if is_frame(rows) else rows)[:_SAMPLE_ROWS]
    block = Block(graph, ids, sample, texts, long_codes)
    for x in with_none:
        block.number(None, x)
    return block


def _traced(estimator: Any, rows: Any) -> tuple[Block, Scores]:
    block = _inputs(rows, set())
    found = scores(estimator, block)
    if not (block.long_codes and is_frame(rows)):
        return block, found
    block = _inputs(rows, block.long_codes)
    try:
        return block, scores(estimator, block)
    except InputError as error:
        names = _columns([header(rows)[place] for place in sorted(block.long_codes)])
        raise InputError(
            f"{names}: categories of {WHOLE_SINGLES} or more are sent as texts, so no step may "
            f"compute with them; {error}"
        ) from error


def _columns(names: list[str]) -> str:
    return " and ".join(f"column {name!r}" for name in names)


def _name(label: Any) -> str:
    is_number = isinstance(label, float | np.floating | np.bool_) and label == int(label)
    return str(int(label) if is_number else label)


def export(estimator: Any, rows: Any, needs_chances: bool) -> tuple[_native.Pipeline, float | None]:
    """The pipeline, and the estimator's own threshold if it has one."""
    with warnings.catch_warnings():
        # Its steps are asked about unknown values, which they may warn of.
        warnings.simplefilter("ignore")
        try:
            estimator.predict((rows.iloc if is_frame(rows) else rows)[:_SAMPLE_ROWS])
        except (ValueError, AttributeError) as error:
            raise InputError(f"the estimator cannot predict these rows: {error}") from error
        block, found = _traced(estimator, rows)
        if (needs_chances or found.threshold is not None) and hasattr(estimator, "predict_proba"):
            found.probabilities(estimator)
    if not hasattr(estimator, "classes_"):
        return block.graph.regressor(found.results), None
    if len(found.results) != len(estimator.classes_):
        raise refusal(estimator, "it has several labels for a row")
    names = [_name(label) for label in estimator.classes_]
    return block.graph.classifier(names, found.results, found.chances), found.threshold


def _labels(estimator: Any, rows: Any) -> Any:
    places = {label: place for place, label in enumerate(estimator.classes_)}
    return np.array([places[label] for label in np.ravel(estimator.predict(rows))])


def _labels_and_margins(estimator: Any, rows: Any, threshold: float | None) -> tuple[Any, Any]:
    """The place of each row's class, and how far that is from changing."""
    labels = _labels(estimator, rows)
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
    estimator: Any,
    rows: Any,
    found: NDArray[Any],
    chances: Any,
    threshold: float | None,
    is_own_threshold: bool,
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
        labels = _labels(estimator, rows) if is_own_threshold else labels
        wrong, what = (found != labels) & (margins > _TIE), "labels"
        if chances is not None and hasattr(estimator, "predict_proba") and not wrong.any():
            errors = abs(chances - estimator.predict_proba(rows))
            wrong, what = (errors > _TOLERANCE).any(axis=1), "probabilities"
    if not wrong.any():
        return None
    count, first = f"{wrong.sum()} of {len(rows)} rows", wrong.argmax() + 1
    why = f"the model's {what} differ from the estimator's in {count}, first in row {first}"
    if names := _long_numbers(rows, wrong):
        why += (
            f": it may depend on more digits of {names} than the seven that are sent. Subtract a "
            "fixed origin, or give a difference its own column, and fit it again"
        )
    return why


def _long_numbers(rows: Any, wrong: NDArray[np.bool_]) -> str:
    """The columns in which single precision moves whole numbers of the `wrong` rows."""

    def is_moved(cells: NDArray[Any]) -> bool:
        if cells.dtype.kind not in "iuf":
            return False
        long = cells[abs(cells) > WHOLE_SINGLES]
        return bool((long.astype(np.float32) != long).any())

    if not is_frame(rows):
        return " and ".join(f"value {at}" for at, it in enumerate(rows[wrong].T, 1) if is_moved(it))
    places = enumerate(header(rows))
    return _columns([name for at, name in places if is_moved(np.asarray(rows.iloc[wrong, at]))])
