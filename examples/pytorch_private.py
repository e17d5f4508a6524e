"""Three sites train a PyTorch network on MNIST, with differential privacy for each image.

    python pytorch_private.py train.npz test.npz

Each file holds images `x` (bytes, N x 28 x 28) and labels `y`. It needs torch.
"""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

import tacita

Arrays = list[NDArray[Any]]

SITES = ["north", "east", "south"]
EPSILON = 4
ROWS_AT_ONCE = 256


class Site:
    def __init__(self, network: nn.Module, images: Tensor, labels: Tensor) -> None:
        self.network, self.images, self.labels = deepcopy(network), images, labels

    def __len__(self) -> int:
        return len(self.labels)

    def loss(self, weights: dict[str, Tensor], image: Tensor, label: Tensor) -> Tensor:
        scores = functional_call(self.network, weights, image[None])
        return nn.functional.cross_entropy(scores, label[None])

    def gradients(
        self, parameters: Arrays, rows: NDArray[np.int64], config: dict[str, Any]
    ) -> Iterator[dict[str, Tensor]]:
        weights = by_name(self.network, parameters)
        of_each_row = vmap(grad(self.loss), in_dims=(None, 0, 0))
        for batch in torch.from_numpy(rows).split(ROWS_AT_ONCE):
            yield of_each_row(weights, self.images[batch], self.labels[batch])


def new_network() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(14 * 14, 32), nn.Tanh(), nn.Linear(32, 10))


def by_name(network: nn.Module, parameters: Arrays) -> dict[str, Tensor]:
    return dict(zip(network.state_dict(), map(torch.from_numpy, parameters)))


def read(path: Path) -> tuple[Tensor, Tensor]:
    """At half the size. The scale is a public one: a site's own would depend on all its rows."""
    data = np.load(path)
    images = nn.functional.avg_pool2d(torch.tensor(data["x"][:, None]) / 255, 2)
    return (images - 0.1307) / 0.3081, torch.tensor(data["y"]).long()


def accuracy(network: nn.Module, images: Tensor, labels: Tensor) -> float:
    return float((network(images).argmax(1) == labels).float().mean())


def train(network: nn.Module, images: Tensor, labels: Tensor) -> tacita.Outcome:
    """Here one program plays every party. Real ones make their own keys, and share the job file."""
    roster = "\n".join(f'{name} = "{tacita.keygen(name)}"' for name in SITES)
    Path("job.toml").write_text(f"""
        name = "private mnist"
        coordinator = "{tacita.keygen("hub")}"
        model = {{ kind = "custom", start = "start.npz" }}
        privacy = {{ epsilon = {EPSILON}, expected_rows = 60000 }}
        [sites]
        {roster}
    """)
    tacita.save_start("start.npz", network)
    hub = tacita.Coordinator("job.toml", key="hub.key", state="hub", listen="127.0.0.1:0")
    with ThreadPoolExecutor(len(SITES)) as pool, hub:
        for number, name in enumerate(SITES):
            own = slice(number, None, len(SITES))
            site = Site(network, images[own], labels[own])
            place = {"key": f"{name}.key", "server": hub.address, "state": name}
            joined = pool.submit(tacita.join, "job.toml", site, **place)
            joined.add_done_callback(lambda done: done.result())
        outcome = hub.run()
    network.load_state_dict(by_name(network, outcome.parameters))
    return outcome


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    training, test = (read(Path(name)) for name in sys.argv[1:])
    network = new_network()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        spent = train(network, *training).epsilon_spent
    print(f"{accuracy(network, *test):.2%} of the test rows, at epsilon {spent:.2f}")
