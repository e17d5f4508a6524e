"""Four sites train a PyTorch network on MNIST, which is then compiled and served privately.

    python pytorch_mnist.py train.npz test.npz

Each file holds images `x` (bytes, N x 28 x 28) and labels `y`. It needs torch and onnxscript.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import tacita

Arrays = list[NDArray[Any]]

SITES = ["north", "east", "south", "west"]
ROUNDS = 10
STEPS = 100
BATCH = 64
HELD_OUT = 500
PRIVATE_ROWS = 20


class Network(nn.Sequential):
    def __init__(self) -> None:
        def block(inputs: int, outputs: int) -> list[nn.Module]:
            convolution = nn.Conv2d(inputs, outputs, 5, bias=False)
            return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

        super().__init__(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(512, 10))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return super().forward(images / 255)

    def arrays(self) -> Arrays:
        """The weights, and BatchNorm's statistics and integer counters."""
        return [tensor.numpy() for tensor in self.state_dict().values()]

    def load(self, arrays: Arrays) -> None:
        self.load_state_dict(dict(zip(self.state_dict(), map(torch.from_numpy, arrays))))

    @torch.no_grad()
    def scores(self, images: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.eval()(batch.float()) for batch in images.split(250)])


class Site:
    """With `flwr.client.NumPyClient` as its base, this would be a Flower client."""

    def __init__(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        self.network = Network().to(memory_format=torch.channels_last)
        self.held_out = images[:HELD_OUT], labels[:HELD_OUT]
        self.images, self.labels = images[HELD_OUT:], labels[HELD_OUT:]

    def fit(self, parameters: Arrays, config: dict[str, Any]) -> tuple[Arrays, int, dict[str, Any]]:
        self.network.load(parameters)
        self.network.train()
        rate = 0.05 * (ROUNDS + 1 - config["server_round"]) / ROUNDS
        optimiser = torch.optim.SGD(self.network.parameters(), rate, momentum=0.9)
        for batch in torch.randperm(len(self.labels)).split(BATCH)[:STEPS]:
            optimiser.zero_grad()
            scores = self.network(self.images[batch].float())
            nn.functional.cross_entropy(scores, self.labels[batch]).backward()
            optimiser.step()
        return self.network.arrays(), len(self.labels), {}

    def evaluate(
        self, parameters: Arrays, config: dict[str, Any]
    ) -> tuple[float, int, dict[str, Any]]:
        self.network.load(parameters)
        scores, labels = self.network.scores(self.held_out[0]), self.held_out[1]
        loss = nn.functional.cross_entropy(scores, labels).item()
        return loss, len(labels), {"accuracy": (scores.argmax(1) == labels).float().mean().item()}


def read(path: Path, part: slice = slice(None)) -> tuple[torch.Tensor, torch.Tensor]:
    data = np.load(path)
    return torch.tensor(data["x"][part, None]), torch.tensor(data["y"][part]).long()


def take_part(number: int, data: Path, address: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(number)
    site, name = Site(*read(data, slice(number, None, len(SITES)))), SITES[number]
    tacita.join("job.toml", site, key=f"{name}.key", server=address, state=name)


def show(round: tacita.Round, parameters: Arrays) -> None:
    print(f"round {round.number}: {round.metrics['accuracy']:.2%} of the held-out rows")


def train(data: Path) -> Network:
    """Here one program plays every party. Real ones make their own keys, and share the job file."""
    roster = "\n".join(f'{name} = "{tacita.keygen(name)}"' for name in SITES)
    Path("job.toml").write_text(f"""
        name = "mnist"
        coordinator = "{tacita.keygen("hub")}"
        model.kind = "custom"
        model.start = "start.npz"
        training.rounds = {ROUNDS}
        privacy.epsilon = "none"
        [sites]
        {roster}
    """)
    torch.manual_seed(0)
    network = Network()
    tacita.save_start("start.npz", network)
    with tacita.Coordinator("job.toml", key="hub.key", state="hub", listen="127.0.0.1:0") as hub:
        spawn = multiprocessing.get_context("spawn").Process
        for number in range(len(SITES)):
            spawn(target=take_part, args=(number, data, hub.address), daemon=True).start()
        outcome = hub.run(on_round=show)
    network.load(outcome.parameters)
    return network.eval()


def main(training: Path, test: Path) -> None:
    network = train(training)
    images, labels = read(test)
    print(f"PyTorch: {(network.scores(images).argmax(1) == labels).float().mean():.2%}")

    # Whoever compiles needs typical rows of their own.
    calibration = read(training, slice(500))[0]
    torch.onnx.export(network, (calibration[:1].float(),), "mnist.onnx", verbose=False)
    model = tacita.compile("mnist.onnx", calibrate=calibration.numpy())
    in_the_clear = model.predict(images.numpy())
    print(f"compiled: {np.mean(in_the_clear == labels.numpy()):.2%}")

    tacita.keygen("clinic")
    with (
        tacita.Server(model, key="hub.key", allow="clinic.pub") as server,
        tacita.Client(server.address, server_key="hub.pub", key="clinic.key") as client,
    ):
        private = client.predict(images[:PRIVATE_ROWS].numpy())
    same = np.sum(private == in_the_clear[:PRIVATE_ROWS])
    print(f"private: {private}, of which {same} are as in the clear")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    files = [Path(name).resolve(strict=True) for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(*files)
