"""Private prediction and federated training over QUIC."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import Error, InputError, UnopenedError
from ._keys import keygen

if TYPE_CHECKING:
    from ._arrays import save_start
    from ._federation import Coordinator, Outcome, Round, join, train
    from ._model import Model, compile
    from ._prediction import Client, Server
    from ._trainer import PrivateTrainer, Trainer
    from ._wisard import Wisard as Wisard

# Wisard is left out, since it alone needs scikit-learn.
__all__ = [
    "Client",
    "Coordinator",
    "Error",
    "InputError",
    "Model",
    "Outcome",
    "PrivateTrainer",
    "Round",
    "Server",
    "Trainer",
    "UnopenedError",
    "compile",
    "join",
    "keygen",
    "save_start",
    "train",
]

# Imported on first use, so that the command starts without loading NumPy.
_HOMES = {
    **dict.fromkeys(["Coordinator", "Outcome", "Round", "join", "train"], "._federation"),
    **dict.fromkeys(["Model", "compile"], "._model"),
    **dict.fromkeys(["Client", "Server"], "._prediction"),
    **dict.fromkeys(["PrivateTrainer", "Trainer"], "._trainer"),
    "save_start": "._arrays",
    "Wisard": "._wisard",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tacita' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
