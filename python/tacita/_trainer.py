"""A site's own trainer, as the native half calls it."""

import json
import numbers
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Arrays, Form, Shaped, as_numpy, shaped
from ._errors import InputError
from ._keys import Path

Config = dict[str, Any]
Gradients = Mapping[str, Any] | Sequence[Any]
Batch = tuple[int, list[NDArray[np.float32]]]


class Trainer(Protocol):
    """For a job without an epsilon: the methods of Flower's `NumPyClient`.

    `config` holds the job's `[config]`, and `server_round`, counted from 1.
    """

    def fit(self, parameters: Arrays, config: Config, /) -> tuple[Arrays, int, object]:
        """Return the trained arrays, the number of rows, and means by name."""

    def evaluate(
        self, parameters: Arrays, config: Config, /
    ) -> tuple[float, int, Mapping[str, object]]:
        """Return the mean loss, the number of rows, and other means by name."""


class PrivateTrainer(Protocol):
    """For a job with an epsilon. It may have `evaluate` too, whose result stays at the site."""

    def __len__(self) -> int:
        """Return the number of training rows."""

    def gradients(
        self, parameters: Arrays, rows: NDArray[np.int64], config: Config, /
    ) -> Gradients | Iterator[Gradients]:
        """Return the gradient of each of these rows' own loss, or yield them in batches.

        They come as an array or tensor for each array of the job that is no buffer, by name or in
        order, with a first axis for the rows. A gradient must depend on no other row, and nothing
        of `rows` may be kept or shown.
        """


class CustomJob:
    """A job's arrays and `[config]`. A built-in job has neither."""

    def __init__(self, path: Path) -> None:
        arrays, config, self.is_private = json.loads(_native.describe_custom_job(path))
        self.forms = [Form(**label, shape=tuple(shape)) for label, shape in arrays]
        self.config = dict(_flattened(config))

    def arrays(self, contents: list[bytearray]) -> Arrays:
        return [form.array(content) for form, content in zip(self.forms, contents)]

    def in_order(self, named: Mapping[str, Any], method: str, buffers: bool = True) -> list[Any]:
        """The arrays that `method` gave by name, with or without the job's buffers."""
        wanted = [form.name for form in self.forms if buffers or not form.is_buffer]
        if missing := [name for name in wanted if name not in named]:
            advice = "" if buffers else "; if it is not learned, list it in model.buffers"
            raise InputError(f"{method} gave no array named {missing[0]!r}{advice}")
        if strange := named.keys() - {form.name for form in self.forms}:
            raise InputError(f"{method} gave {min(strange)!r}, which model.start does not hold")
        return [named[name] for name in wanted]


def _flattened(table: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested keys are joined by dots, as in Flower."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class Adapter:
    """What the native half calls."""

    def __init__(self, trainer: Any, job: CustomJob) -> None:
        self._trainer, self._job = trainer, job
        if job.is_private and not all(hasattr(trainer, it) for it in ["gradients", "__len__"]):
            raise InputError(
                "with an epsilon, a trainer needs the methods gradients and __len__, since nothing "
                "bounds what fit reveals"
            )
        if not job.is_private and not hasattr(trainer, "fit"):
            raise InputError("without an epsilon, a trainer needs a fit method")

    def __len__(self) -> int:
        return len(self._trainer)

    def fit(
        self, contents: list[bytearray], round: int
    ) -> tuple[list[Shaped], int, dict[str, float]]:
        result = self._trainer.fit(self._job.arrays(contents), self._config(round))
        arrays, rows, metrics = _triple(result, "fit must return (arrays, rows, metrics)")
        return shaped(arrays), _count(rows), _numbers(metrics)

    def evaluate(self, contents: list[bytearray], round: int) -> tuple[dict[str, float], int]:
        if not hasattr(self._trainer, "evaluate"):
            return {}, 0
        result = self._trainer.evaluate(self._job.arrays(contents), self._config(round))
        loss, rows, others = _triple(result, "evaluate must return (loss, rows, metrics)")
        return _numbers(others) | ({} if loss is None else {"loss": float(loss)}), _count(rows)

    def gradients(self, contents: list[bytearray], round: int, rows: list[int]) -> Iterator[Batch]:
        if not rows:
            return iter([])
        parameters, places = self._job.arrays(contents), np.array(rows, np.int64)
        given = self._trainer.gradients(parameters, places, self._config(round))
        return map(self._batch, given if isinstance(given, Iterator) else [given])

    def _batch(self, given: Gradients) -> Batch:
        if isinstance(given, Mapping):
            given = self._job.in_order(given, "gradients", buffers=False)
        arrays = [as_numpy(array) for array in given]
        forms = [form for form in self._job.forms if not form.is_buffer]
        if len(arrays) != len(forms):
            raise InputError(
                f"gradients gave {len(arrays)} arrays, but the job learns {len(forms)}"
            )
        rows = len(arrays[0]) if arrays[0].ndim else 1
        for array, form in zip(arrays, forms):
            if array.shape != (rows, *form.shape):
                raise InputError(
                    f"gradients gave the shape {array.shape} for {form.name!r}, not an axis for "
                    f"the rows and then {form.shape}"
                )
        return rows, [np.require(it, np.float32, ["C", "A"]).ravel() for it in arrays if it.size]

    def _config(self, round: int) -> Config:
        return {**self._job.config, "server_round": round}


def _numbers(metrics: object) -> dict[str, float]:
    named = metrics.items() if isinstance(metrics, Mapping) else []
    return {str(name): float(value) for name, value in named if _is_number(value)}


def _is_number(value: object) -> bool:
    is_lone = getattr(value, "ndim", None) == 0 and not isinstance(value, str | bytes)
    return isinstance(value, numbers.Real) or is_lone


def _triple(result: object, demand: str) -> tuple[Any, ...]:
    if not isinstance(result, tuple) or len(result) != 3:
        raise TypeError(demand)
    return result


def _count(rows: Any) -> int:
    if not 0 <= operator.index(rows) < 2**63:
        raise InputError(f"{rows} is not a number of rows")
    return operator.index(rows)
