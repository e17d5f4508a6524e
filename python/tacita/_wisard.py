"""A WiSARD as a scikit-learn classifier."""

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._errors import InputError
from ._keys import Path
from ._model import Model
from ._rows import Rows, is_frame, numbers, to_array


class Wisard(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A weightless network, which trains in one pass and can be served privately.

    The parameters are the keys of a job file's WiSARD, and `None` leaves one at its default. Rows
    of two or three axes are images, with any channels first; `image` says that flat rows are too.

    Attributes:
        model_: The trained `Model`.
        classes_: The labels.
    """

    def __init__(
        self,
        *,
        encoding: Literal["thermometer", "rank"] = "thermometer",
        levels: int | None = None,
        thresholds: Sequence[float] | None = None,
        rams: int | None = None,
        tuple: int | None = None,
        window: int | None = None,
        address_bits: int | None = None,
        hashes: int | None = None,
        bleaching: int | None = None,
        contrast: float | None = None,
        balance: bool = True,
        reveal: Literal["label", "scores"] = "label",
        image: Sequence[int] | None = None,
        seed: int = 0,
    ) -> None:
        self.encoding = encoding
        self.levels = levels
        self.thresholds = thresholds
        self.rams = rams
        self.tuple = tuple
        self.window = window
        self.address_bits = address_bits
        self.hashes = hashes
        self.bleaching = bleaching
        self.contrast = contrast
        self.balance = balance
        self.reveal = reveal
        self.image = image
        self.seed = seed

    def fit(self, X: Rows, y: ArrayLike) -> Self:
        """Train on rows and their labels. In a table, NaN marks a missing value."""
        label = getattr(y, "name", None)
        flat, y = validate_data(self, _flattened(X), y, **_ACCEPTED)
        check_classification_targets(y)
        self.classes_, numbered = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class, and a classifier needs two")
        rows = _shaped_like(X, flat)
        job = self._job(rows.shape[1:], label if isinstance(label, str) else "label")
        self.model_ = Model(_native.train_wisard(job, rows, numbered.tolist()))
        return self

    def predict(self, X: Rows) -> NDArray[Any]:
        """Return each row's label, computed in the clear."""
        numbered = self._classify(X, leads=False)[:, 0].astype(np.intp)
        labels: NDArray[Any] = self.classes_[numbered]
        return labels

    def decision_function(self, X: Rows) -> NDArray[np.float64]:
        """Return each class's votes less the best of the others; with two classes, the second's."""
        leads = self._classify(X, leads=True)[:, 1:]
        return leads[:, 1] if len(self.classes_) == 2 else leads

    def save(self, path: Path) -> None:
        """Write the model as a `.tacita` file, which can be served."""
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.image is None and not self._shares_thresholds()
        return tags

    def _shares_thresholds(self) -> bool:
        return self.thresholds is not None or self.encoding == "rank"

    def _classify(self, X: Rows, leads: bool) -> NDArray[np.float64]:
        check_is_fitted(self)
        rows = _shaped_like(X, validate_data(self, _flattened(X), reset=False, **_ACCEPTED))
        return np.frombuffer(self.model_._native.classify(rows, leads)).reshape(len(rows), -1)

    def _job(self, shape: Sequence[int], label: str) -> str:
        model = self.get_params()
        image, seed = model.pop("image"), model.pop("seed")
        data: dict[str, object] = {"classes": [str(name) for name in self.classes_]}
        names = getattr(self, "feature_names_in_", None)
        if image is None and names is not None and not self._shares_thresholds():
            # A series that was worked out from a feature keeps its name.
            data |= {"features": names, "label": f"{label} class" if label in names else label}
        else:
            if names is not None:
                warnings.warn(
                    "this model keeps no column names: give its columns in this order", stacklevel=3
                )
            shape = list(shape if image is None else image)
            data["image"] = [1, *shape] if len(shape) == 2 else shape
        return "\n".join(
            [
                'name = "wisard"',
                _table("data", data),
                _table("model", {"kind": "wisard", **model}),
                _table("training", {"seed": seed}),
            ]
        )


# The native half refuses infinities, and NaN in an image.
_ACCEPTED = {"dtype": [np.float32, np.uint8, np.bool_], "ensure_all_finite": False}


def _is_images(rows: object) -> bool:
    return isinstance(rows, np.ndarray) and rows.ndim > 2


def _flattened(rows: Any) -> Any:
    if is_frame(rows):
        # scikit-learn would take dates and durations for numbers.
        frame: Any = type(rows)
        return frame(numbers(rows), columns=rows.columns)
    return rows.reshape(len(rows), -1) if _is_images(rows) else rows


def _shaped_like(given: Any, flat: NDArray[Any]) -> NDArray[Any]:
    return to_array(flat.reshape(given.shape) if _is_images(given) else flat, [])


def _table(name: str, keys: Mapping[str, object]) -> str:
    """JSON spells these values as TOML does, but for infinity."""
    lines = [f"[{name}]"]
    for key, value in keys.items():
        if value is not None:
            plain = np.asarray(value).tolist()
            text = "inf" if plain == np.inf else json.dumps(plain, ensure_ascii=False)
            lines.append(f"{key} = {text}")
    return "\n".join(lines)
