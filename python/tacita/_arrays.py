"""A custom job's arrays: in its start file, and as the native half takes them."""

import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError
from ._keys import Path

Arrays = list[NDArray[Any]]
Shaped = tuple[tuple[int, ...], NDArray[Any]]


def save_start(path: Path, model: Any) -> None:
    """Write the npz file that a custom job names as `start`, to hand to every party.

    Args:
        path: Where to write it.
        model: A PyTorch module, a dictionary of arrays or tensors by name, or a list of them in
            the order that the trainers use. Names tell running statistics from weights.
    """
    arrays = model.state_dict() if hasattr(model, "state_dict") else model
    if not isinstance(arrays, Mapping):
        arrays = {f"arr_{place}": array for place, array in enumerate(arrays)}
    named = {name: as_numpy(array) for name, array in arrays.items()}
    for array in named.values():
        _widened(array.dtype)
    # `numpy.savez` would take some names for its own arguments.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in named.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


def as_numpy(array: Any) -> NDArray[Any]:
    """Also of PyTorch's tensors, wherever they are, and of Flower's arrays."""
    array = array.detach().cpu() if hasattr(array, "detach") else array
    return np.asarray(array.numpy() if hasattr(array, "numpy") else array)


@dataclass(frozen=True)
class Form:
    """One array of a job."""

    name: str
    dtype: str
    is_buffer: bool
    shape: tuple[int, ...]

    def array(self, content: bytearray) -> NDArray[Any]:
        dtype = np.dtype(self.dtype)
        array = np.frombuffer(content, _widened(dtype))
        if dtype.kind in "iu":
            # Rounding may carry a mean just past the type's range, where it would wrap.
            limits = np.iinfo(dtype)
            array = array.clip(limits.min, min(limits.max, np.iinfo(np.int64).max))
        return array.astype(dtype, copy=False).reshape(self.shape)


def shaped(arrays: Iterable[Any]) -> list[Shaped]:
    return [_shaped(as_numpy(array)) for array in arrays]


def _shaped(array: NDArray[Any]) -> Shaped:
    if array.dtype == np.uint64 and array.max(initial=0) > np.iinfo(np.int64).max:
        raise InputError("integers must be below 2**63")
    return array.shape, np.require(array.ravel(), _widened(array.dtype), "A")


def _widened(dtype: np.dtype[Any]) -> type[np.generic]:
    if dtype.kind in "biu":
        return np.int64
    if dtype.kind == "f" and dtype.itemsize <= 8:
        return np.float64 if dtype.itemsize == 8 else np.float32
    raise TypeError(f"a model's arrays must hold real numbers, not {dtype}")
