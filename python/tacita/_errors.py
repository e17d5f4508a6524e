"""What the package raises, with the command line's messages."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Error(Exception):
    """A failure, such as a lost connection."""

    __module__ = "tacita"


class InputError(Error, ValueError):
    """Bad usage or input: the caller must change something.

    If a model refused some of a call's rows, `refused` has the reason for each by its place, from 0,
    and `answers` has what the other rows got.
    """

    __module__ = "tacita"

    refused: Mapping[int, str] = {}
    _answered: "NDArray[Any] | None" = None

    @property
    def answers(self) -> "NDArray[Any] | None":
        """What the call would have returned, with the refused rows masked.

        Under the mask is NaN or None, so whole numbers become objects: 0 could pass for a label.
        """
        import numpy as np

        if self._answered is None:
            return None
        rows = len(self._answered) + len(self.refused)
        blank = _blank(self._answered.dtype, (rows, *self._answered.shape[1:]))
        answers: NDArray[Any] = np.ma.MaskedArray(blank, mask=True)
        answers[np.delete(np.arange(rows), list(self.refused))] = self._answered
        return answers


def _blank(dtype: Any, shape: tuple[int, ...]) -> "NDArray[Any]":
    import numpy as np

    if not dtype.names:
        return np.full(shape, np.nan, dtype) if dtype.kind == "f" else np.full(shape, None)
    fields = {name: _blank(dtype[name].base, shape + dtype[name].shape) for name in dtype.names}
    blank = np.empty(shape, [(name, it.dtype, dtype[name].shape) for name, it in fields.items()])
    for name, field in fields.items():
        blank[name] = field
    return blank


class UnopenedError(Exception):
    """An answer did not open: the server is faulty or cheating.

    A server can make that depend on the row, and learn from a retry. So this is not an `Error`,
    which a caller may well catch and retry.
    """

    __module__ = "tacita"
