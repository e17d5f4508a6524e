"""Models, and compiling one from ONNX or from a fitted estimator."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._card import Card
from ._errors import InputError
from ._export import Estimator, difference, export, own_rows
from ._keys import Path
from ._rows import Column, Inputs, Rows, Unreadable, header, is_frame, to_array, to_arrays

Answer = Literal["label", "labels", "mask", "values"]
# A flag of the command with any value, or else a user's text in quotes.
_FLAG = re.compile(
    r'"[^"]*"|(?<= )--(accept-error|label|features|classes|answer|reveal|threshold|bits'
    r"|preprocess|mean|deviation|fit|resize)\b(?: (scores|values|crop|pad|stretch)\b)?"
)


@runtime_checkable
class OnnxModel(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


class Described:
    """What a model and a client both know from the card."""

    _card: Card

    @property
    def features(self) -> list[str]:
        """The columns in the order that an array must have them; none if they have no names."""
        return self._card.features

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, in the order of `scores`. With several heads, the first classifier's."""
        return self._card.classes


class Model(Described):
    """A model that can be served. `compile`, `Model.load`, `Wisard` and federated jobs give one."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self._card = Card(native.describe())

    @staticmethod
    def load(path: Path) -> "Model":
        """Read a `.tacita` file."""
        return Model(_native.Model.load(path))

    def save(self, path: Path) -> None:
        """Write a `.tacita` file, whole or not at all, that only its owner can read.

        It replaces no file but another model.
        """
        self._native.save(path)

    def predict(self, rows: Rows | Inputs) -> NDArray[Any]:
        """Return what `Client.predict` would, computed in the clear."""
        return self._card.labels(partial(self._evaluate, rows))

    def scores(self, rows: Rows | Inputs) -> NDArray[Any]:
        """Return what `Client.scores` would, computed in the clear."""
        return self._card.scores(partial(self._evaluate, rows))

    def _evaluate(self, rows: Rows | Inputs, unreadable: Unreadable) -> _native.Answers:
        return self._native.predict(to_arrays(rows, self._card.schema, unreadable))

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._native.serialise(),)


def _from_bytes(content: bytes) -> Model:
    return Model(_native.Model(content))


def _arrays(rows: Rows | Inputs, names: list[str]) -> dict[str, NDArray[Any]] | NDArray[Any]:
    if isinstance(rows, Mapping):
        return {name: to_array(part, []) for name, part in rows.items()}
    return to_array(rows, [Column(name) for name in names])


def _as_keyword(flag: re.Match[str]) -> str:
    name, value = flag.groups()
    if name == "accept-error":
        return "accept_error=True"
    return f'{name}="{value}"' if value else f"{name}=" if name else flag[0]


@contextmanager
def _advice_in_keywords() -> Iterator[None]:
    """The native half's messages name the command's flags, which are keywords here."""
    try:
        yield
    except InputError as error:
        error.args = (_FLAG.sub(_as_keyword, str(error)),)
        raise


def compile(
    network: Path | bytes | OnnxModel | Estimator,
    calibrate: Rows | Inputs | Path,
    *,
    label: str | Sequence[str] | None = None,
    features: Iterable[str] = (),
    classes: Iterable[object] = (),
    answer: Answer | Sequence[Answer] = (),
    reveal: Literal["label", "scores"] = "label",
    threshold: float | None = None,
    bits: int | None = None,
    accept_error: bool = False,
    preprocess: Literal["none", "unit", "imagenet"] | None = None,
    mean: float | Sequence[float] = (),
    deviation: float | Sequence[float] = (),
    fit: Literal["crop", "pad", "stretch"] | None = None,
    resize: int | None = None,
) -> Model:
    """Turn a network or a pipeline into a model that can be served.

    Args:
        network: An ONNX file, its bytes, or an `onnx.ModelProto`. Or else a fitted estimator or
            pipeline of scikit-learn, XGBoost or LightGBM, whose model must give its own
            predictions for `calibrate`, a frame or an array.
        calibrate: Typical rows, such as the training data, or a data file. For several inputs,
            a dictionary of them by name.
        label: A table's column of labels, which is not a feature; or several.
        features: The network's inputs in order. By default a table's columns, less the label.
        classes: Names in the order of the network's scores. By default its own, or numbers.
        answer: What the answer is, for each output. By default what the graph shows, and for plain
            scores a label.
        reveal: What a client learns of each row.
        threshold: The probability above which the second of two classes, or each label, holds.
            By default an estimator's own, or one half.
        bits: Fixes the width of inputs and activations, which is otherwise chosen for each layer.
        accept_error: Keeps a model that misses its tolerance, with a warning. So does `bits`.
            Otherwise that is an `InputError`.
        preprocess: What the network expects of pixels, unless its graph scales them: 0 to 255,
            0 to 1, or torchvision's steps for ImageNet.
        mean: In place of `preprocess`, what is taken off pixels from 0 to 1, for each channel.
        deviation: What they are then divided by.
        fit: What becomes of a photo of another aspect, which is otherwise refused.
        resize: The pixels that a photo's shorter side gets before it is cropped.
    """
    if isinstance(features, str) or isinstance(classes, str):
        raise TypeError("features and classes are lists of names, not one string")
    names = [str(name) for name in features]
    are_stated = bool(names)
    labels = [label] if isinstance(label, str) else list(label or ())
    if is_frame(calibrate) and not names:
        apart = _native.find("columns", labels, header(calibrate))
        names = [name for place, name in enumerate(header(calibrate)) if place not in apart]
    choices: dict[str, Any] = {
        "label": ",".join(labels) or None,
        "has_several_labels": len(labels) > 1,
        "features": names,
        "classes": [str(name) for name in classes],
        "reveal": reveal,
        "threshold": threshold,
        "bits": bits,
        "accept_error": accept_error,
        "answer": [answer] if isinstance(answer, str) else list(answer),
        "preprocess": preprocess,
        "mean": np.ravel(mean).tolist(),
        "deviation": np.ravel(deviation).tolist(),
        "fit": fit,
        "resize": resize,
    }
    is_file = isinstance(calibrate, str | os.PathLike)
    with _advice_in_keywords():
        if isinstance(network, Estimator):
            return _of_estimator(network, own_rows(network, calibrate, names), choices)
        content = network.SerializeToString() if isinstance(network, OnnxModel) else network
        if pipeline := _native.Pipeline.read(content, choices):
            return _of_pipeline(pipeline, calibrate, (names, are_stated), choices)
        data: Any = calibrate
        data = data if is_file else _arrays(data, names)
        return _warned(*_native.compile(content, data, choices))


def _of_pipeline(
    pipeline: _native.Pipeline, data: Any, names: tuple[list[str], bool], choices: dict[str, Any]
) -> Model:
    if not isinstance(data, str | os.PathLike):
        data = to_arrays(data, json.loads(pipeline.lay_out(*names)))
    return _warned(*pipeline.compile(data, choices))


def _of_estimator(estimator: Estimator, rows: Any, choices: dict[str, Any]) -> Model:
    shows_scores = choices["reveal"] == "scores"
    is_stated = choices["threshold"] is not None
    pipeline, own_threshold = export(estimator, rows, shows_scores or is_stated)
    choices = choices if is_stated else choices | {"threshold": own_threshold}
    names = [] if is_frame(rows) else choices["features"]
    model = _of_pipeline(pipeline, rows, (names, bool(names)), choices)
    found, chances = model.predict(rows), None
    if len(model.classes):
        found = (found[:, None] == model.classes).argmax(axis=1)
        chances = model.scores(rows) if shows_scores else None
    if why := difference(estimator, rows, found, chances, choices["threshold"], not is_stated):
        if not choices["accept_error"]:
            raise InputError(f"{why}; to keep it all the same, pass accept_error=True")
        warnings.warn(why, stacklevel=3)
    return model


def _warned(native: _native.Model, shortfall: str | None) -> Model:
    if shortfall:
        warnings.warn(shortfall, stacklevel=3)
    return Model(native)
