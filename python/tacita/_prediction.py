"""Both ends of a private prediction."""

import json
import os
import threading
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal, Self

from numpy.typing import NDArray

from . import _native
from ._card import Card
from ._errors import InputError
from ._keys import Path
from ._model import Described, Model
from ._rows import Inputs, Rows, Unreadable, is_frame, to_arrays


def listed(paths: Path | Iterable[Path]) -> list[Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


class Server:
    """Serves private predictions on threads of its own, until it is closed.

    Args:
        models: A model or its file, or several by name. A file is named as by `tacita serve`,
            and a lone `Model` is called "model".
        key: The server's `.key` file.
        allow: One or more files of clients' public keys.
        listen: For UDP and TCP. Port 0 picks a free one, which `address` gives.
        engine: "auto" lets each client suit its link. The others force one method.
        trust_clients: Assume that clients keep to the protocol. It is faster, but one that
            cheats can extract the models.
        budget: Rows per key per day; 100,000 by default.
        state: The folder that keeps count of the budgets; by default beside the key.
    """

    def __init__(
        self,
        models: Model | Path | Mapping[str, Model | Path],
        *,
        key: Path,
        allow: Path | Iterable[Path],
        listen: str = "127.0.0.1:0",
        engine: Literal["auto", "hybrid", "boolean", "lattice", "ripple", "prefix"] = "auto",
        trust_clients: bool = False,
        budget: int | None = None,
        state: Path | None = None,
    ) -> None:
        if isinstance(models, Model):
            models = {"model": models}
        elif not isinstance(models, Mapping):
            models = {os.path.basename(models).removesuffix(".tacita"): models}
        if not models:
            raise InputError("there is no model to serve")
        named = [
            (name, (model if isinstance(model, Model) else Model.load(model))._native)
            for name, model in models.items()
        ]
        settings = engine, trust_clients, budget, state
        self._native = _native.Server(named, (key, listed(allow), listen), settings)

    @property
    def address(self) -> str:
        """The `HOST:PORT` that it listens on."""
        return self._native.address

    def close(self) -> None:
        """End every connection at once, and free the address."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client(Described):
    """Asks a server, or several replicas, for predictions without showing them the rows.

    It keeps its connections between calls, and makes new ones for those that end. Rows that a lost
    connection leaves unanswered are asked for again; an output that does not open never is. Calls
    from several threads take turns.

    Args:
        address: The server's `HOST:PORT`, or several. A name may have several records.
        server_key: The server's `.pub` file, or a file with the keys of all replicas.
        key: This client's `.key` file.
        model: A model's name, if the server has several.
        card: The only card to accept: its hash, as the model's owner has published it.
        connections: How many to make to each address.
        memory: The MiB that a server's model may take for each connection; 3,072 by default.
        link: The link to plan for: "lan", "wan", or as in "100mbit,40ms". By default it is
            measured when that matters.
        prefer: "time", or "bytes" for a metered link.
    """

    def __init__(
        self,
        address: str | Iterable[str],
        *,
        server_key: Path,
        key: Path,
        model: str | None = None,
        card: str | None = None,
        connections: int = 1,
        memory: int | None = None,
        link: str | None = None,
        prefer: Literal["time", "bytes"] = "time",
    ) -> None:
        if not 1 <= connections <= 64:
            raise InputError(f"connections must be 1 to 64, not {connections}")
        if memory is not None and not 1 <= memory < 2**32:
            raise InputError(f"memory must be a number of MiB, not {memory}")
        addresses = [address] if isinstance(address, str) else list(address)
        # The folder may have changed by the time it connects again.
        keys = os.path.abspath(server_key), os.path.abspath(key)
        limits, goal = (connections, memory), (link, prefer)
        self._dial = partial(_native.Client, addresses, *keys, (model, card), limits, goal)
        self._lock = threading.Lock()
        self._is_closed = False
        self._native = self._dial()
        self._card = Card(self._native.description)

    @property
    def is_trusted(self) -> bool:
        """Whether the server assumes that its clients keep to the protocol. Rows are as private."""
        return self._native.is_trusted

    @property
    def stats(self) -> dict[str, Any]:
        """What it has cost since it last had no connection, under the keys of `tacita predict --stats`."""
        stats: dict[str, Any] = json.loads(self._native.stats())
        return stats

    def predict(self, rows: Rows | Inputs) -> NDArray[Any]:
        """Return each row's label, its labels or its mask as 0s and 1s, or its values.

        `rows` is an array, a list, or a pandas frame, whose columns are matched by name. With
        several heads, the result has a field for each.

        A row that the model refuses travels as a dummy, and is charged. `InputError` is raised after
        all rows, and has the others' `answers`. Pass all rows in one call: a loop that stops at the
        exception shows the server which row it was.
        """
        return self._card.labels(partial(self._ask, rows))

    def scores(self, rows: Rows | Inputs) -> NDArray[Any]:
        """Return a score for each row and class, if the model reveals them."""
        return self._card.scores(partial(self._ask, rows))

    def prepare(self, n: int) -> None:
        """Fetch ahead all that does not depend on the data, for `n` queries of one row."""
        if n < 0:
            raise InputError(f"cannot prepare {n} queries")
        self._connected().prepare(n)

    def close(self) -> None:
        """End the connections for good."""
        self._is_closed = True
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, rows: Any, unreadable: Unreadable) -> _native.Answers:
        native, schema = self._connected(), self._card.schema
        parts = rows.values() if isinstance(rows, Mapping) else [rows]
        frames = [part for part in parts if hasattr(part, "iloc")]
        if not frames:
            return native.predict(to_arrays(rows, schema))
        count = max(len(frame) if is_frame(frame) or frame is not rows else 1 for frame in frames)
        if count > native.most_rows:
            raise InputError(f"for this model, a call has memory for {native.most_rows} rows")
        # How long a frame takes to read depends on its cells.
        pace = native.start_reading()
        arrays = to_arrays(rows, schema, unreadable)
        pace.finish(count)
        return native.predict(arrays)

    def _connected(self) -> _native.Client:
        with self._lock:
            if self._is_closed:
                raise InputError("the client is closed")
            if not self._native.is_connected():
                native = self._dial()
                # The caller's arrays follow the columns and classes that it was told at first.
                if native.description != self._native.description:
                    native.close()
                    raise InputError("the server's model has other columns or classes now")
                self._native = native
            return self._native
