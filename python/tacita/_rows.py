"""From arrays, lists and data frames to the rows that the native half takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import InputError


class Frame(Protocol):
    """As much of a pandas frame as is needed here."""

    @property
    def columns(self) -> Any: ...
    @property
    def iloc(self) -> Any: ...


Rows = ArrayLike | Frame
# An array or a frame for each input or column, by its name.
Inputs = Mapping[str, Rows]
# Why some rows could not be read, by their places.
Unreadable = dict[int, str]
# The category of `None`, where a pipeline tells it from NaN.
NONE = "<None>"


@dataclass(frozen=True)
class Column:
    name: str
    categories: Sequence[str] = ()
    missing_codes: Sequence[float] = ()
    takes_others: bool = False
    is_verbatim: bool = False


def columns_of(schema: dict[str, Any]) -> list[Column]:
    """There are none if the model takes an array, even among other inputs."""
    inputs = schema.get("Inputs", [])
    if inputs and all(it["columns"] for it in inputs):
        return [Column(name) for it in inputs for name in it["columns"]]
    return [Column(**column) for column in schema.get("Table", [])]


def is_frame(rows: object) -> TypeGuard[Frame]:
    return hasattr(rows, "iloc") and hasattr(rows, "columns")


def header(frame: Frame) -> list[str]:
    return [str(name) for name in np.asarray(frame.columns)]


def select(frame: Frame, names: Sequence[str]) -> Any:
    """The frame of just these columns."""
    present = header(frame)
    found = _native.find("columns", names, present)
    return frame if found == list(range(len(present))) else frame.iloc[:, found]


def to_array(
    rows: Rows, columns: Sequence[Column], unreadable: Unreadable | None = None
) -> NDArray[Any]:
    """Contiguous bytes or 32-bit floats. The native half checks their shape and values.

    With `unreadable`, a frame's cell that cannot be read is noted there and becomes infinite.
    """
    if columns and hasattr(rows, "to_frame"):
        # One row of a frame, whose names must count as the frame's do.
        rows = rows.to_frame().T.infer_objects()
    if columns and is_frame(rows):
        return _table(select(rows, [it.name for it in columns]), columns, unreadable)
    if is_frame(rows):
        return numbers(rows, unreadable)
    if hasattr(rows, "columns"):
        raise TypeError("only a pandas frame is read by its columns' names; convert this one")
    try:
        array = np.asarray(rows)
    except ValueError as error:
        raise InputError(f"the rows do not form an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"rows must hold real numbers, not {array.dtype}; NaN marks a gap")
    if array.ndim == 0:
        raise InputError("rows must be an array or a list, not a single number")
    if isinstance(rows, np.ma.MaskedArray) and rows.mask.any():
        array = np.where(rows.mask, np.nan, array)
    return np.ascontiguousarray(array, np.uint8 if array.dtype == np.uint8 else np.float32)


def to_arrays(
    rows: Rows | Inputs, schema: dict[str, Any], unreadable: Unreadable | None = None
) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """`to_array` of the rows, or of each of their inputs."""
    if not isinstance(rows, Mapping):
        columns = columns_of(schema)
        if "Inputs" in schema and not columns:
            names = [it["name"] for it in schema["Inputs"]]
            raise InputError(f"the model has the inputs {names}; pass a dictionary of them")
        return to_array(rows, columns, unreadable)
    wanted = {it["name"]: it["columns"] for it in schema.get("Inputs", [])}
    wanted |= {it["name"]: [it["name"]] for it in schema.get("Table", [])}
    return {
        name: to_array(part, [Column(it) for it in wanted[name] if is_frame(part)], unreadable)
        for name, part in rows.items()
        if name in wanted
    }


def numbers(frame: Frame, unreadable: Unreadable | None = None) -> NDArray[np.float32]:
    """All of a frame's columns, in their order."""
    return _table(frame, [Column(name) for name in header(frame)], unreadable)


def places(what: str, values: ArrayLike, among: Sequence[str]) -> NDArray[np.intp]:
    """The place of each value's text in `among`."""
    distinct, inverse = np.unique(np.asarray(values, str), return_inverse=True)
    return np.array(_native.find(what, distinct.tolist(), among), np.intp)[inverse]


def _table(
    frame: Any, columns: Sequence[Column], unreadable: Unreadable | None
) -> NDArray[np.float32]:
    if not any(column.categories for column in columns):
        whole: NDArray[Any] = frame.to_numpy()
        if whole.dtype.kind in "biuf":
            return np.ascontiguousarray(whole, np.float32)
    # Taking columns from a frame one by one is slow.
    kinds = enumerate(zip(frame.dtypes, columns, strict=True))
    plain = [at for at, (dtype, column) in kinds if dtype.kind in "biuf" and not column.categories]
    block = frame.iloc[:, plain].to_numpy(np.float32, na_value=np.nan)
    parts = dict(zip(plain, block.T, strict=True))
    for at, column in enumerate(columns):
        if at not in parts:
            parts[at] = _values(frame.iloc[:, at], column, unreadable)
    return np.ascontiguousarray(np.column_stack([parts[at] for at in range(len(columns))]))


def _values(cells: Any, column: Column, unreadable: Unreadable | None) -> NDArray[np.float32]:
    """Reads cells as their text would be in a file, so that a date never becomes a number."""
    if cells.dtype == object and NONE in column.categories:
        cells = cells.mask(np.array([it is None for it in cells], bool), NONE)
    codes, distinct = cells.factorize()
    texts = distinct.astype(str).tolist()
    read, faults = _native.read_cells(
        column.categories, column.missing_codes, column.takes_others, column.is_verbatim, texts
    )
    causes = dict(faults)
    for place, code in enumerate(codes.tolist() if causes else []):
        if code not in causes:
            continue
        if unreadable is None and not column.categories:
            cause = f"row {place + 1}: {causes[code]}"
            raise TypeError(f"column {column.name!r} must hold numbers: {cause}")
        message = f"row {place + 1}, column {column.name!r}: {causes[code]}"
        if unreadable is None:
            raise InputError(message)
        unreadable.setdefault(place, message)
    values = np.frombuffer(read, np.float32).reshape(-1, len(column.categories) or 1)
    # A gap has the code -1.
    padded: NDArray[np.float32] = np.pad(values, [(0, 1), (0, 0)], constant_values=np.nan)[codes]
    return padded
