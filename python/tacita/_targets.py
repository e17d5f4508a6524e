"""The way back from a transformed target to a regression's own values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._block import by_class, refusal
from ._native import Graph


def restore(step: Any, graph: Graph, ids: list[int]) -> list[int]:
    """What `step.inverse_transform` makes of these numbers."""
    return by_class(step, _INVERSES)(step, graph, ids)


def _chain(pipeline: Any, graph: Graph, ids: list[int]) -> list[int]:
    for _, step in reversed(pipeline.steps):
        ids = ids if step in (None, "passthrough") else restore(step, graph, ids)
    return ids


def _scaler(step: Any, graph: Graph, ids: list[int]) -> list[int]:
    origins, ends = step.inverse_transform(np.outer([0.0, 1.0], np.ones(len(ids))))
    lines = zip(ids, origins.tolist(), (ends - origins).tolist(), strict=True)
    return [graph.sum(origin, [x], [slope]) for x, origin, slope in lines]


def _function(step: Any, graph: Graph, ids: list[int]) -> list[int]:
    inverses: dict[Any, Callable[[int], int]] = {
        None: lambda x: x,
        np.exp: lambda x: graph.apply("Exp", x),
        np.expm1: lambda x: graph.beside("Sub", graph.apply("Exp", x), 1.0),
        np.log: lambda x: graph.apply("Log", x),
        np.log1p: lambda x: graph.apply("Log", graph.beside("Add", x, 1.0)),
        np.square: lambda x: graph.apply("Mul", x, x),
    }
    if step.inverse_func not in inverses:
        raise refusal(step, "its inverse is none of NumPy's exp, expm1, log, log1p and square")
    return list(map(inverses[step.inverse_func], ids))


_INVERSES: dict[str, Callable[[Any, Graph, list[int]], list[int]]] = {
    "Pipeline": _chain,
    "FunctionTransformer": _function,
    "StandardScaler": _scaler,
    "RobustScaler": _scaler,
    "MinMaxScaler": _scaler,
    "MaxAbsScaler": _scaler,
}
