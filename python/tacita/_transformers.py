"""scikit-learn's transformers, in the very arithmetic that each uses.

A later threshold may lie at a value's last bit, so the order and the precision of steps count.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._block import Block, by_class, is_single, refusal
from ._rows import is_frame

# An operator, and its constant for all columns or for each.
Steps = list[tuple[str, Any]]


def transform(step: Any, block: Block) -> Block:
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return block
    export = by_class(step, _TRANSFORMERS)
    # A step may work in place.
    sample = step.transform(block.sample.copy())
    return block.then(export(step, block, is_single(sample)), sample)


def _chain(step: Any, block: Block, _: bool) -> list[int]:
    for _name, inner in step.steps:
        block = transform(inner, block)
    return block.ids


def _joined(step: Any, parts: list[tuple[str, Any, Block]]) -> list[int]:
    ids = []
    for name, inner, block in parts:
        if block.ids and not (isinstance(inner, str) and inner == "drop"):
            own, weight = transform(inner, block), (step.transformer_weights or {}).get(name)
            steps = [] if weight is None else [("Mul", weight)]
            ids += _arithmetic(step, own, is_single(own.sample), steps) if steps else own.ids
    return ids


def _by_columns(step: Any, block: Block, _: bool) -> list[int]:
    places = step._transformer_to_input_indices
    parts = [(name, inner, block.columns(places[name])) for name, inner, _ in step.transformers_]
    return _joined(step, parts)


def _union(step: Any, block: Block, _: bool) -> list[int]:
    return _joined(step, [(name, inner, block) for name, inner in step.transformer_list])


def _arithmetic(step: Any, block: Block, single: bool, steps: Steps) -> list[int]:
    graph, ids = block.graph, block.numbers(step)
    for name, constants in steps:
        pairs = zip(ids, np.broadcast_to(constants, len(ids)).tolist(), strict=True)
        ids = [graph.beside(name, x, constant) for x, constant in pairs]
        ids = [graph.single(x) for x in ids] if single else ids
    return ids


def _divided(block: Block, scale: Any) -> Steps:
    return [("Mul", 1 / scale) if block.is_sparse else ("Div", scale)]


def _standard(step: Any, block: Block, single: bool) -> list[int]:
    kind = np.float32 if single and not block.is_sparse else np.float64
    steps = [("Sub", step.mean_.astype(kind))] if step.with_mean else []
    steps += _divided(block, step.scale_.astype(kind)) if step.with_std else []
    return _arithmetic(step, block, single, steps)


def _robust(step: Any, block: Block, single: bool) -> list[int]:
    steps = [("Sub", step.center_)] if step.with_centering and not block.is_sparse else []
    steps += _divided(block, step.scale_) if step.with_scaling else []
    return _arithmetic(step, block, single, steps)


def _min_max(step: Any, block: Block, single: bool) -> list[int]:
    clip = list(zip(("Max", "Min"), step.feature_range, strict=True)) if step.clip else []
    return _arithmetic(step, block, single, [("Mul", step.scale_), ("Add", step.min_), *clip])


def _max_abs(step: Any, block: Block, single: bool) -> list[int]:
    clip = [("Max", -1.0), ("Min", 1.0)] if getattr(step, "clip", False) else []
    return _arithmetic(step, block, single, [*_divided(block, step.scale_), *clip])


def _power(step: Any, block: Block, single: bool) -> list[int]:
    graph = block.graph

    def box_cox(x: int, power: float) -> int:
        if abs(power) < np.spacing(1.0):
            return graph.apply("Log", x)
        return graph.sum(-1 / power, [graph.beside("Pow", x, power)], [1 / power])

    def yeo_johnson(x: int, power: float) -> int:
        above, below = (graph.sum(1.0, [x], [sign]) for sign in (1.0, -1.0))
        negative = graph.sum(0.0, [box_cox(below, 2 - power)], [-1.0])
        return graph.apply("Where", graph.beside("Less", x, 0.0), negative, box_cox(above, power))

    curve = box_cox if step.method == "box-cox" else yeo_johnson
    ids = list(map(curve, block.numbers(step), step.lambdas_.tolist()))
    curved = block.then(ids, block.sample)
    return _standard(step._scaler, curved, single) if step.standardize else ids


def _function(step: Any, block: Block, single: bool) -> list[int]:
    if step.func is None:
        return block.ids
    names = {np.log: "Log", np.log1p: "Log", np.sqrt: "Sqrt", np.abs: "Abs"}
    if step.func not in names:
        raise refusal(step, "its function is none of NumPy's log, log1p, sqrt and abs")
    ids = _arithmetic(step, block, False, [("Add", 1.0)] if step.func is np.log1p else [])
    ids = [block.graph.apply(names[step.func], x) for x in ids]
    return [block.graph.single(x) for x in ids] if single else ids


def _binarizer(step: Any, block: Block, _: bool) -> list[int]:
    return [block.graph.beside("Greater", x, step.threshold) for x in block.without_gaps(step)]


def _bins(step: Any, block: Block, single: bool) -> list[int]:
    graph, ids = block.graph, []
    for x, edges in zip(block.without_gaps(step), step.bin_edges_, strict=True):
        value = graph.single(x) if single else x
        passed = [graph.beside("GreaterOrEqual", value, edge) for edge in edges[1:-1].tolist()]
        number = graph.sum(0.0, passed, [1.0] * len(passed))
        each = [graph.beside("Equal", number, own) for own in range(len(passed) + 1)]
        ids += [number] if step.encode == "ordinal" else each
    return ids


def _polynomial(step: Any, block: Block, _: bool) -> list[int]:
    ids, graph = block.without_gaps(step), block.graph
    known: dict[tuple[int, ...], int] = {(): graph.constant(1.0)} | {(x,): x for x in ids}

    def product(factors: tuple[int, ...]) -> int:
        if factors not in known:
            known[factors] = graph.apply("Mul", product(factors[:-1]), factors[-1])
        return known[factors]

    return [product(tuple(np.repeat(ids, powers).tolist())) for powers in step.powers_]


def _indicator(step: Any, block: Block, _: bool) -> list[int]:
    ids = [block.ids[place] for place in step.features_]
    return [block.graph.is_missing(x, block.number(step.missing_values, x)) for x in ids]


def _imputer(step: Any, block: Block, single: bool) -> list[int]:
    ids = []
    for x, statistic in zip(block.ids, step.statistics_, strict=True):
        if block.has_codes(x) and step.strategy in ("mean", "median"):
            raise refusal(step, f"it takes their {step.strategy}")
        fill = block.number(statistic, x)
        # A column that had no values is dropped.
        if not math.isnan(fill):
            fill = float(np.float32(fill)) if single and x not in block.texts else fill
            ids.append(block.graph.impute(x, block.number(step.missing_values, x), fill))
            block.texts.update(ids[-1:] if x in block.texts else ())
    return ids + (_indicator(step.indicator_, block, single) if step.add_indicator else [])


def _encoder(step: Any, block: Block, _: bool) -> list[int]:
    """Asks the encoder itself what each value becomes, so that all its options hold."""
    first = [known[0] for known in step.categories_]

    def ask(place: int, values: list[Any]) -> list[Any]:
        """The row of results for each value, or none if they are refused."""
        rows = np.array([[*first[:place], it, *first[place + 1 :]] for it in values], object)
        names = block.sample.columns if is_frame(block.sample) else None
        try:
            results = step.transform(
                rows if names is None else type(block.sample)(rows, None, names, object)
            )
        except ValueError:
            return []
        return list(np.asarray(results.toarray() if hasattr(results, "nnz") else results, float))

    [usual] = ask(0, first[:1])
    ids = [block.graph.constant(it) for it in usual.tolist()]
    for place, (x, known) in enumerate(zip(block.ids, step.categories_, strict=True)):
        keys, results = [block.category(it, x) for it in known], ask(place, list(known))
        listed = [pair for pair in zip(keys, results, strict=True) if not math.isnan(pair[0])]
        gaps = [row for key, row in zip(keys, results, strict=True) if math.isnan(key)]
        if x in block.texts and not block.has_codes(x):
            stranger: Any = "".join(map(str, known)) + "?"
        else:
            sizes = [abs(float(it)) for it in known if isinstance(it, int | float | np.number)]
            stranger = 2 * np.nanmax([1.0, *sizes]) + 1.5
        other = ask(place, [stranger])
        gaps = gaps or ask(place, [math.nan])
        taken = [(key, 1.0) for key, _ in listed]
        block.graph.demand(block.graph.table(x, taken, len(other), len(gaps)))
        seen = np.array([*results, *other, *gaps])
        varies = ((seen != usual) & ~(np.isnan(seen) & np.isnan(usual))).any(axis=0)
        for at in np.flatnonzero(varies):
            entries = [(key, row[at]) for key, row in listed]
            ids[at] = block.graph.table(x, entries, *([*it, usual][0][at] for it in (other, gaps)))
    return ids


def _components(step: Any, block: Block, _: bool) -> list[int]:
    axes = step.components_ / (np.sqrt(step.explained_variance_)[:, None] if step.whiten else 1.0)
    return block.sums(step, axes, -axes @ step.mean_)


_TRANSFORMERS: dict[str, Callable[[Any, Block, bool], list[int]]] = {
    "Pipeline": _chain,
    "ColumnTransformer": _by_columns,
    "FeatureUnion": _union,
    "FunctionTransformer": _function,
    "SimpleImputer": _imputer,
    "MissingIndicator": _indicator,
    "OneHotEncoder": _encoder,
    "OrdinalEncoder": _encoder,
    "TargetEncoder": _encoder,
    "StandardScaler": _standard,
    "RobustScaler": _robust,
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "PowerTransformer": _power,
    "Binarizer": _binarizer,
    "KBinsDiscretizer": _bins,
    "PolynomialFeatures": _polynomial,
    "PCA": _components,
    "SelectorMixin": lambda step, block, _: [block.ids[it] for it in step.get_support(True)],
}
