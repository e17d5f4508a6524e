"""Columns on their way through a pipeline that is being exported.

No library is imported: an estimator is known by the names of its classes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from . import _native
from ._errors import InputError
from ._rows import NONE, is_frame

T = TypeVar("T")
# Single precision tells apart all whole numbers below this.
WHOLE_SINGLES = 2**24
# Below this, a table's `12.0` is read as the category `12`.
_WHOLE_DOUBLES = 1e15


@dataclass(frozen=True)
class Block:
    graph: _native.Graph
    # The graph's number for each column.
    ids: list[int]
    # A few rows, as the library itself has them at this point.
    sample: Any
    # Which of the graph's numbers are texts. All blocks share it.
    texts: set[int]
    # The places of the frame's columns of numbers with categories too long for single precision.
    # All blocks share it. An export that finds any is repeated, with those columns among the texts.
    long_codes: set[int]

    def then(self, ids: list[int], sample: Any) -> "Block":
        return replace(self, ids=ids, sample=sample)

    def columns(self, places: Sequence[int]) -> "Block":
        picked = (self.sample.iloc if is_frame(self.sample) else self.sample)[:, list(places)]
        return self.then([self.ids[place] for place in places], picked)

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.sample, "nnz")

    def numbers(self, reader: object) -> list[int]:
        """The ids, for a `reader` that takes no texts."""
        if not self.texts.isdisjoint(self.ids):
            raise refusal(reader, "it is given a column of texts")
        return self.ids

    def without_gaps(self, reader: object) -> list[int]:
        """The same, with gaps refused as the `reader` refuses them."""
        for x in self.numbers(reader):
            self.graph.demand(self.graph.apply("Not", self.graph.is_missing(x, math.nan)))
        return self.ids

    def number(self, value: Any, beside: int) -> float:
        """What stands for `value` in a column. A text becomes one of its categories."""
        if isinstance(value, str):
            return self.graph.text(value, beside)
        is_number = isinstance(value, int | float | np.number | np.bool_)
        number = float(value) if is_number else math.nan
        if beside not in self.texts:
            return number
        if value is None or math.isnan(number):
            # A gap is NaN, or else None if the pipeline knows no other.
            number = self.graph.text(NONE, beside) if value is None else number
            self.graph.spell_gaps(beside, number, value is not None)
            return number
        is_whole = isinstance(value, int | np.integer) or (
            number.is_integer() and abs(number) < _WHOLE_DOUBLES
        )
        return self.graph.text(str(int(value) if is_whole else number), beside)

    def category(self, value: Any, beside: int) -> float:
        """The same for a value that must be told from all others."""
        number, column = self.number(value, beside), self.graph.column_of(beside)
        if abs(number) >= WHOLE_SINGLES and column is not None:
            self.long_codes.add(column)
        return number

    def has_codes(self, x: int) -> bool:
        """Whether it holds numbers that are taken as texts."""
        return x in self.texts and self.graph.column_of(x) in self.long_codes

    def sums(self, reader: object, weights: Any, biases: Any) -> list[int]:
        """`weights` has a row for each sum."""
        rows = np.atleast_2d(weights.toarray() if hasattr(weights, "toarray") else weights)
        pairs = zip(np.broadcast_to(biases, len(rows)).tolist(), rows.tolist(), strict=True)
        return [self.graph.sum(bias, self.numbers(reader), row) for bias, row in pairs]


def is_single(sample: Any) -> bool:
    types = sample.dtypes if hasattr(sample, "iloc") else [sample.dtype]
    return all(it == np.float32 for it in types)


def by_class(estimator: object, choices: Mapping[str, T]) -> T:
    """The choice for its own class, or for the nearest that it derives from."""
    for kind in type(estimator).__mro__:
        if kind.__name__ in choices:
            return choices[kind.__name__]
    raise InputError(f"{type(estimator).__name__} is not supported in a pipeline")


def refusal(estimator: object, reason: str) -> InputError:
    return InputError(f"this {type(estimator).__name__} is not supported: {reason}")
