"""Writes tests/fixtures/{answers,photos}: small networks, and what their frameworks make of rows."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from compare import ROOT, Array
from PIL import Image, ImageOps
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import LinearSVC
from torch import Tensor, nn
from torchvision import transforms as t

ANSWERS, PHOTOS = ROOT / "tests/fixtures/answers", ROOT / "tests/fixtures/photos"
IMAGENET = t.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
# The network's side is 14, so that ImageNet's margin makes 16.
FITS = {
    "imagenet": t.Compose([t.Resize(16), t.CenterCrop(14)]),
    "crop": t.Compose([t.Resize(14), t.CenterCrop(14)]),
    "stretch": t.Resize((14, 14)),
    "pad": lambda photo: ImageOps.pad(photo, (14, 14), Image.Resampling.BILINEAR),
    "grey": t.Compose([t.Grayscale(), t.Resize(14), t.CenterCrop(14)]),
}


class Ending(nn.Module):
    def __init__(self, outputs: int, end: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, outputs))
        self.end = end

    def forward(self, rows: Tensor) -> Tensor:
        return self.end(8 * self.layers(rows))


def export(network: nn.Module, rows: Tensor, path: Path, dynamo: bool = False) -> Array:
    torch.onnx.export(network.eval(), (rows[:1],), path, dynamo=dynamo, external_data=False)
    model = onnx.load(path)
    for node in model.graph.node:
        # These hold stack traces.
        del node.metadata_props[:]
    onnx.save(model, path)
    return network(rows).detach().numpy()


def from_torch(rows: Array) -> Iterator[tuple[str, Array]]:
    for name, outputs, end in [
        ("logits", 3, lambda z: z),
        ("sigmoids", 3, torch.sigmoid),
        ("decided", 3, lambda z: z.sigmoid() > 0.3),
        ("mask", 12, lambda z: z.reshape(-1, 1, 3, 4).sigmoid()),
        ("mask_logits", 12, lambda z: z.reshape(-1, 1, 3, 4)),
        ("tanh", 3, lambda z: (z / 8).tanh()),
        ("units", 3, lambda z: z * torch.tensor([1e4, 1, 1e-3]) + torch.tensor([1e6, 0, 0])),
        ("exp", 1, lambda z: (2 * z).exp()),
        ("powers", 2, lambda z: 5 * 10**z),
        ("expm1", 1, lambda z: (2 * z).exp() - 1),
        ("softplus", 2, lambda z: nn.functional.softplus(3 * z)),
        ("pressures", 2, lambda z: z + 100),
    ]:
        path, dynamo = ANSWERS / f"{name}.onnx", name == "softplus"
        yield name, export(Ending(outputs, end), torch.from_numpy(rows), path, dynamo)


def from_sklearn(rows: Array, random: np.random.Generator) -> Iterator[tuple[str, Array]]:
    targets = rows @ random.normal(size=(6, 3))
    labels = (targets + random.normal(size=targets.shape) > 0).astype(int)
    for name, model, truth in [
        ("sklearn_mlp_labels", MLPClassifier((8,), random_state=0), labels),
        ("sklearn_mlp_two_labels", MLPClassifier((8,), random_state=0), labels[:, :2]),
        ("sklearn_one_vs_rest", OneVsRestClassifier(LogisticRegression()), labels),
        ("sklearn_one_vs_rest_svm", OneVsRestClassifier(LinearSVC()), labels),
        ("sklearn_ridge_labels", RidgeClassifier(), labels),
        ("sklearn_multi_output", MultiOutputClassifier(LogisticRegression()), labels),
        ("sklearn_multi_class", MultiOutputClassifier(LogisticRegression()), labels.cumsum(1)),
        ("sklearn_ridge_targets", Ridge(), targets),
        ("sklearn_mlp_targets", MLPRegressor(hidden_layer_sizes=(8,), random_state=0), targets),
        ("sklearn_multi_target", MultiOutputRegressor(Ridge()), targets),
    ]:
        onnx.save(to_onnx(model.fit(rows, truth), rows[:1]), ANSWERS / f"{name}.onnx")
        # skl2onnx cuts these machines' raw scores at one half, where scikit-learn cuts at 0.
        yield name, model.decision_function(rows) > 0.5 if "svm" in name else model.predict(rows)


def write_photos(random: np.random.Generator) -> None:
    (PHOTOS / "all").mkdir(parents=True, exist_ok=True)
    sizes = [(14, 14), (1, 9), (45, 16), (5, 7), *random.integers(8, 30, (20, 2)).tolist()]
    photos = []
    for number, size in enumerate(sizes):
        patches = Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8))
        photos.append(patches.resize(size, Image.Resampling.NEAREST))
        photos[-1].save(PHOTOS / f"all/{number:02}.png", optimize=True)
    for name, fit in FITS.items():
        np.save(PHOTOS / f"{name}.npy", np.stack([t.PILToTensor()(fit(it)) for it in photos]))
    rows = torch.stack([IMAGENET(t.ToTensor()(FITS["imagenet"](it))) for it in photos])
    layers = nn.Conv2d(3, 4, 3, 2, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(196, 3)
    np.save(PHOTOS / "scores.npy", export(nn.Sequential(*layers), rows, PHOTOS / "network.onnx"))


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    ANSWERS.mkdir(parents=True, exist_ok=True)
    rows = random.normal(size=(260, 6)).astype(np.float32)
    np.save(ANSWERS / "calibration.npy", rows[60:])
    for name, results in [*from_torch(rows), *from_sklearn(rows, random)]:
        np.savez_compressed(ANSWERS / name, x=rows[:60], y=results[:60].astype(np.float32))
    write_photos(random)


if __name__ == "__main__":
    main()
