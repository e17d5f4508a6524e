"""What is public about a model: how to lay out rows for it, and how to read its answers."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InputError
from ._rows import Unreadable, columns_of

# Gives the answers to the caller's rows, and notes those that it could not read.
Evaluate = Callable[[Unreadable], _native.Answers]
Parts = list[tuple[str, NDArray[Any]]]

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class _Head:
    """A row's numbers hold its labels or values from `start` on, and then its scores."""

    def __init__(self, about: dict[str, Any], start: int) -> None:
        names = about["head"]["classes"]
        is_numbered = all(map(_WHOLE_NUMBER.fullmatch, names))
        self.name: str = about["head"]["name"]
        # Fixed-width text would let one long name from a server swell every label.
        self.classes = np.array(list(map(int, names))) if is_numbered else np.array(names, object)
        self.has_one_label: bool = about["has_one_label"]
        self.has_values: bool = about["has_values"]
        self.has_scores: bool = about["has_scores"]
        self.has_shares = "Shares" in about["head"]["readout"]
        self.shape: list[int] = about["shape"]
        self.is_named: bool = self.has_one_label or (about["is_map"] and not self.has_values)
        self.score_shape = [len(names), *self.shape] if self.is_named else self.shape
        self.start = start
        self.middle = start + math.prod(self.shape)
        self.end = self.middle + (math.prod(self.score_shape) if self.has_scores else 0)

    def labels(self, numbers: NDArray[np.float64]) -> NDArray[Any]:
        own = numbers[:, self.start : self.middle].reshape(-1, *self.shape)
        if self.is_named:
            labels: NDArray[Any] = self.classes[own.astype(np.intp)]
            return labels
        return own if self.has_values else own.astype(np.int64)

    def scores(self, numbers: NDArray[np.float64]) -> NDArray[Any]:
        scores = numbers[:, self.middle : self.end].reshape(-1, *self.score_shape)
        if self.has_shares:
            # Each is rounded by itself, and scikit-learn's measures want them to add up to 1.
            scores = scores / np.maximum(scores.sum(axis=1, keepdims=True), 0.5)
        return scores


class Card:
    def __init__(self, description: str) -> None:
        card = json.loads(description)
        self.schema: dict[str, Any] = card["schema"]
        self.columns = columns_of(card["schema"])
        self.heads: list[_Head] = []
        for head in card["heads"]:
            self.heads.append(_Head(head, self.heads[-1].end if self.heads else 0))

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def classes(self) -> NDArray[Any]:
        return next((head for head in self.heads if len(head.classes)), self.heads[0]).classes

    def labels(self, evaluate: Evaluate) -> NDArray[Any]:
        return self._answer(
            evaluate, lambda rows: [(it.name, it.labels(rows)) for it in self.heads]
        )

    def scores(self, evaluate: Evaluate) -> NDArray[Any]:
        heads = [head for head in self.heads if head.has_scores]
        if not heads:
            raise InputError('the model reveals no scores; its owner can choose reveal="scores"')
        return self._answer(evaluate, lambda rows: [(it.name, it.scores(rows)) for it in heads])

    def _answer(
        self, evaluate: Evaluate, read: Callable[[NDArray[np.float64]], Parts]
    ) -> NDArray[Any]:
        unreadable: Unreadable = {}
        answers = evaluate(unreadable)
        numbers = np.frombuffer(answers.numbers()).reshape(-1, self.heads[-1].end)
        answered, error = self._joined(read(numbers)), None
        if refused := dict(answers.refusals) | unreadable:
            count = f"{len(refused)} of {len(refused) + len(answered)} rows got no answer"
            error = InputError(f"{refused[min(refused)]} ({count})")
            error.refused, error._answered = refused, answered
        answers.settle()
        try:
            if error:
                raise error
            return answered
        finally:
            # Its traceback holds this frame, and a cycle would be collected at some later request.
            del error

    def _joined(self, parts: Parts) -> NDArray[Any]:
        if len(self.heads) == 1:
            return parts[0][1]
        fields = [(name, part.dtype, part.shape[1:]) for name, part in parts]
        joined = np.empty(len(parts[0][1]), fields)
        for field, (_, part) in zip(joined.dtype.names or (), parts, strict=True):
            joined[field] = part
        return joined
