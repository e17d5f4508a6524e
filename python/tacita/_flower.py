"""Flower's clients and apps as trainers. Flower is imported only for one that needs it."""

import time
from collections.abc import Mapping
from typing import Any

from ._arrays import Arrays
from ._errors import Error, InputError
from ._trainer import Config, CustomJob

NODE = 1
"""Flower's number for this site. The coordinator's is 0."""
ROWS = "num-examples"


def as_trainer(given: Any, job: CustomJob, node_config: Mapping[str, Any]) -> Any:
    """A `Client`, a `client_fn` or a `ClientApp` is wrapped. Anything else is left as it is."""
    is_flowers = any(kind.__module__.startswith("flwr.") for kind in type(given).__mro__)
    is_trainer = hasattr(given, "fit") or hasattr(given, "gradients")
    if not is_flowers and (is_trainer or not callable(given)):
        return given
    from flwr.client import Client, ClientApp, NumPyClient

    if isinstance(given, NumPyClient):
        return given
    if hasattr(given, "numpy_client"):
        # What `to_client` has wrapped needs no messages.
        return given.numpy_client
    if isinstance(given, Client):
        app = ClientApp(lambda context: given)
    else:
        app = given if isinstance(given, ClientApp) else ClientApp(given)
    # Flower has no public way to tell an app with a `client_fn` from one with handlers.
    return (_ClientFunction if app._call else _Handlers)(app, job, node_config)


class _App:
    """Sends an app the messages that Flower's server would, so its mods and lifespan run too."""

    def __init__(self, app: Any, job: CustomJob, node_config: Mapping[str, Any]) -> None:
        from flwr.app import Context, RecordDict

        self._app, self._job = app, job
        self._context = Context(0, NODE, dict(node_config), RecordDict(), dict(job.config))

    def _ask(self, kind: str, keys: tuple[str, str], arrays: Arrays, config: Config) -> Any:
        """`keys` name the records of the arrays and of the config."""
        from flwr.app import Array, ArrayRecord, ConfigRecord, Message, Metadata, RecordDict

        round = config["server_round"]
        named = {form.name: Array(array) for form, array in zip(self._job.forms, arrays)}
        records = ArrayRecord(named), ConfigRecord({**config, "server-round": round})
        # An app's reply lapses with this message, however long it trains.
        metadata = Metadata(0, "", 0, NODE, "", str(round), time.time(), 1e9, kind)
        message = Message(content=RecordDict(dict(zip(keys, records))), metadata=metadata)
        reply = self._app(message, self._context)
        if reply.has_error():
            raise Error(f"the app failed to {kind}: {reply.error.reason}")
        return reply.content


class _ClientFunction(_App):
    """An app with a `client_fn`, whose records have fixed names."""

    def fit(self, parameters: Arrays, config: Config) -> tuple[list[Any], int, Any]:
        reply = self._ask("train", ("fitins.parameters", "fitins.config"), parameters, config)
        _check_status(reply["fitres.status"], "fit")
        rows = reply["fitres.num_examples"]["num_examples"]
        return list(reply["fitres.parameters"].values()), rows, reply["fitres.metrics"]

    def evaluate(self, parameters: Arrays, config: Config) -> tuple[float | None, int, Any]:
        from flwr.common import Code

        keys = "evaluateins.parameters", "evaluateins.config"
        reply = self._ask("evaluate", keys, parameters, config)
        if reply["evaluateres.status"]["code"] == Code.EVALUATE_NOT_IMPLEMENTED.value:
            return None, 0, {}
        _check_status(reply["evaluateres.status"], "evaluate")
        rows = reply["evaluateres.num_examples"]["num_examples"]
        return reply["evaluateres.loss"]["loss"], rows, reply["evaluateres.metrics"]


class _Handlers(_App):
    """An app with `@app.train()`, which is answered as by Flower's `FedAvg`."""

    def fit(self, parameters: Arrays, config: Config) -> tuple[list[Any], int, Any]:
        reply = self._ask("train", ("arrays", "config"), parameters, config)
        arrays = _only(reply.array_records, "ArrayRecord")
        # Flower numbers the arrays of a list.
        is_list = list(arrays) == [str(place) for place in range(len(arrays))]
        ordered = list(arrays.values()) if is_list else self._job.in_order(arrays, "train")
        return ordered, *_measures(reply)

    def evaluate(self, parameters: Arrays, config: Config) -> tuple[None, int, Any]:
        if "evaluate.default" not in self._app._registered_funcs:
            return None, 0, {}
        return None, *_measures(self._ask("evaluate", ("arrays", "config"), parameters, config))


def _check_status(status: Mapping[str, Any], method: str) -> None:
    if status["code"]:
        raise Error(f"{method} failed: {status['message']}")


def _measures(reply: Any) -> tuple[int, Any]:
    metrics = _only(reply.metric_records, "MetricRecord")
    if ROWS not in metrics:
        raise InputError(f"an app's MetricRecord must count its rows in {ROWS!r}")
    return metrics[ROWS], {name: value for name, value in metrics.items() if name != ROWS}


def _only(records: Mapping[str, Any], kind: str) -> Any:
    if len(records) != 1:
        raise InputError(f"an app's reply must hold one {kind}, not {len(records)}")
    return next(iter(records.values()))
