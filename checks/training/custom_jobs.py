"""Runs Flower's own examples in custom jobs, and sets a private one against Opacus.

Needs the tacita package, torch, torchvision, flwr and opacus. DATA is a folder that holds `mnist/`,
or holds it under `data/`. EXAMPLES is the `examples` folder of github.com/adap/flower at cdaa5324ef.
The status is 1 if a line says MISSED.

Usage: python checks/training/custom_jobs.py DATA EXAMPLES [PART...]

The parts are client, app and opacus; by default all run.
"""

import contextlib
import importlib
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))

import numpy as np
import pytorch_private as private
import torch
from torch.utils.data import DataLoader, StackDataset, TensorDataset

import tacita

# A line to print, and whether it meets its goal.
Line = tuple[str, bool]

SITE_ROWS, HELD_OUT = 800, 200
LEAST_ACCURACY = 0.8
MOST_POINTS = 2
# Of the rates 0.5, 1, 2, 3, 4 and 8, this did best in a simulation, on held-out training rows.
OPACUS = {"batch": 512, "epochs": 15, "rate": 3, "clip": 1.0, "delta": 1e-6}


def flower_example(package: str, mnist: Path) -> Any:
    """Its `client_app`, where `load_data` gives MNIST in the shape of CIFAR-10."""
    # Only the example's own loader uses these.
    for name in ["datasets", "flwr_datasets", "flwr_datasets.partitioner"]:
        sys.modules[name] = MagicMock()
    data = np.load(mnist / "train.npz")
    digits, labels = data["x"], torch.tensor(data["y"]).long()

    def load_data(partition: int, partitions: int, batch: int = 32) -> tuple[Any, Any]:
        own = slice(partition, partitions * (SITE_ROWS + HELD_OUT), partitions)
        padded = np.pad(digits[own, None], [(0, 0), (0, 0), (2, 2), (2, 2)])
        images = (torch.tensor(padded) / 127.5 - 1).expand(-1, 3, -1, -1)
        training, test = (
            StackDataset(img=images[part], label=labels[own][part])
            for part in [slice(SITE_ROWS), slice(SITE_ROWS, None)]
        )
        return DataLoader(training, batch, shuffle=True), DataLoader(test, batch)

    module = importlib.import_module(f"{package}.client_app")
    module.load_data = load_data
    return module


def partition(site: int, sites: int) -> dict[str, int]:
    return {"partition-id": site, "num-partitions": sites}


def run_job(start: Any, sections: str, trainers: list[Any]) -> tacita.Outcome:
    names = [f"site{site}" for site in range(len(trainers))]
    roster = "".join(f'{name} = "{tacita.keygen(name)}"\n' for name in names)
    Path("job.toml").write_text(f"""
        name = "flower"
        coordinator = "{tacita.keygen("hub")}"
        model = {{ kind = "custom", start = "start.npz" }}
        privacy.epsilon = "none"
        {sections}
        [sites]
        {roster}
    """)
    tacita.save_start("start.npz", start)
    hub = tacita.Coordinator("job.toml", key="hub.key", state="hub", listen="127.0.0.1:0")

    def join(site: int) -> None:
        place = {"key": f"{names[site]}.key", "server": hub.address, "state": names[site]}
        node = partition(site, len(names))
        tacita.join("job.toml", trainers[site], node_config=node, **place)

    def stop_on_failure(site: Future[None]) -> None:
        """The others would wait for it without end."""
        if error := site.exception():
            traceback.print_exception(error)
            os._exit(1)

    with ThreadPoolExecutor(len(names)) as pool, hub:
        for site in range(len(names)):
            pool.submit(join, site).add_done_callback(stop_on_failure)
        return hub.run()


def learned(name: str, outcome: tacita.Outcome, metric: str) -> Line:
    accuracy, losses = (
        outcome.metrics[metric],
        [it.fit_metrics["train_loss"] for it in outcome.rounds],
    )
    line = f"{name}: {accuracy:.1%} of the held-out rows, loss {losses[0]:.2f} to {losses[-1]:.2f}"
    return line, accuracy >= LEAST_ACCURACY and losses[-1] < losses[0]


def client(mnist: Path) -> Iterator[Line]:
    """Each site hands over the same client in another way."""
    from flwr.app import Context, RecordDict
    from flwr.client import Client

    example = flower_example("quickstart_pytorch_deprecated", mnist)
    made = [
        example.client_fn(Context(0, 0, partition(site, 5), RecordDict(), {"local-epochs": 1}))
        for site in range(3)
    ]

    class Plain(Client):
        def fit(self, ins: Any) -> Any:
            return made[2].fit(ins)

    trainers = [made[0].numpy_client, made[1], Plain(), example.client_fn, example.app]
    sections = "training = { rounds = 4, fit_metrics = ['train_loss'] }\nconfig.local-epochs = 1"
    outcome = run_job(example.get_weights(example.Net()), sections, trainers)
    yield learned("quickstart-pytorch-deprecated", outcome, "accuracy")


def app(mnist: Path) -> Iterator[Line]:
    """The result must also be the mean that Flower would take of the last replies."""
    from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords

    example, replies = flower_example("pytorchexample", mnist), []

    class Watched(example.ClientApp):
        def __call__(self, message: Any, context: Any) -> Any:
            reply = example.app(message, context)
            if message.metadata.message_type == "train":
                replies.append(reply.content)
            return reply

    watched = Watched()
    watched.__dict__.update(example.app.__dict__)
    sections = """
        training = { rounds = 4, metrics = ["eval_acc"], fit_metrics = ["train_loss"] }
        config = { local-epochs = 2, batch-size = 32, lr = 0.03 }
    """
    outcome = run_job(example.Net(), sections, [watched] * 3)
    yield learned("quickstart-pytorch", outcome, "eval_acc")
    mean = aggregate_arrayrecords(replies[-3:], "num-examples").to_numpy_ndarrays()
    gap = max(np.abs(a - b).max() for a, b in zip(mean, outcome.parameters, strict=True))
    yield f"quickstart-pytorch: within {gap:.0e} of Flower's own mean", gap < 1e-6


def opacus(mnist: Path) -> Iterator[Line]:
    from opacus import PrivacyEngine

    training, test = (private.read(mnist / name) for name in ["train.npz", "test.npz"])
    federated, pooled = private.new_network(), private.new_network()
    pooled.load_state_dict(federated.state_dict())
    spent = private.train(federated, *training).epsilon_spent

    engine = PrivacyEngine()
    network, optimiser, batches = engine.make_private_with_epsilon(
        module=pooled,
        optimizer=torch.optim.SGD(pooled.parameters(), OPACUS["rate"]),
        data_loader=DataLoader(TensorDataset(*training), OPACUS["batch"]),
        target_epsilon=private.EPSILON,
        target_delta=OPACUS["delta"],
        epochs=OPACUS["epochs"],
        max_grad_norm=OPACUS["clip"],
    )
    for _ in range(int(OPACUS["epochs"])):
        # Its own samples, without a loader's work for each row.
        for rows in batches.batch_sampler:
            optimiser.zero_grad()
            images, labels = (column[rows] for column in training)
            torch.nn.functional.cross_entropy(network(images), labels).backward()
            optimiser.step()
    ours, theirs = (100 * private.accuracy(it.eval(), *test) for it in [federated, pooled])
    line = (
        f"MNIST: {ours:.2f}% at three sites and epsilon {spent:.2f}; Opacus, pooled, "
        f"{theirs:.2f}% at epsilon {engine.get_epsilon(OPACUS['delta']):.2f}"
    )
    yield line, ours >= theirs - MOST_POINTS and spent is not None and spent <= private.EPSILON


PARTS: dict[str, Callable[[Path], Iterator[Line]]] = {
    "client": client,
    "app": app,
    "opacus": opacus,
}


def main(data: Path, examples: Path, parts: list[str]) -> bool:
    mnist = (data / "data" if (data / "data").is_dir() else data) / "mnist"
    sys.path += [
        str(examples / it) for it in ["quickstart-pytorch-deprecated", "quickstart-pytorch"]
    ]
    torch.set_num_threads(1)
    is_met = True
    for part in parts or PARTS:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for line, meets in PARTS[part](mnist):
                print(line if meets else f"{line}  MISSED", flush=True)
                is_met &= meets
    return is_met


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= PARTS.keys():
        sys.exit(__doc__)
    data, examples = (Path(name).resolve(strict=True) for name in sys.argv[1:3])
    sys.exit(0 if main(data, examples, sys.argv[3:]) else 1)
