"""Compiles networks with default settings, and exits with 1 unless each is right.

SHARED holds cases/ (a folder each, with model.onnx, calibration.npz, test.npz and expected.npz),
data/photos/ and models/make_imagenet.py. The photos need torch, torchvision and timm, whose
pretrained weights are downloaded.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from compare import Array

# Whether it is right, and what was measured.
Verdict = tuple[bool, str]

# These are compiled with no option. All others are judged by their scores.
PLAIN = {"exp_output", "multi_label", "two_targets", "unet_sigmoid"}
# A case that holds only an unusual row.
MAY_REFUSE_ROWS = {"square"}
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class Tacita:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder, self.model = program, folder, folder / "model.tacita"

    def run(self, *words: Any) -> subprocess.CompletedProcess[str]:
        command = [self.program, *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode not in (0, 2):
            raise RuntimeError(f"{command}: {done.stderr}")
        return done

    def compile(self, network: Path, data: Path, *options: Any) -> str:
        """Why it was refused, if it was."""
        done = self.run("compile", network, "--calibrate", data, "-o", self.model, *options)
        return " ".join(done.stderr.split())[:120] if done.returncode else ""

    def predict(self, data: Path) -> Array:
        """A refused row is NaN."""
        answers = self.folder / "answers.npy"
        answers.unlink(missing_ok=True)
        self.run("predict", data, "--local", self.model, "-o", answers)
        return np.load(answers)


def judge(name: str, found: Array, expected: Array) -> Verdict:
    answered = ~np.isnan(found.reshape(len(found), -1)).any(axis=1)
    count = f"{answered.sum()} of {len(found)} rows answered"
    if not answered.all():
        return name in MAY_REFUSE_ROWS and not answered.any(), count
    if name in ("multi_label", "unet_sigmoid"):
        equal = found == (expected > 0.5)
        is_right = found.shape == expected.shape and equal[abs(expected - 0.5) > 0.05].all()
        return is_right, f"{count}; {equal.mean():.2%} of the labels are equal"
    expected = expected.reshape(len(expected), -1).astype(float)
    found = found.reshape(len(found), -1)[:, -expected.shape[1] :]
    if name == "exp_output":
        error = abs(found / expected - 1).max()
        return error < 0.01, f"{count}; each within {error:.2%} of itself"
    error = abs(found - expected).max() / np.ptp(expected)
    return error < 0.01, f"{count}; within {error:.3%} of their range"


def cases(tacita: Tacita, shared: Path) -> Iterator[tuple[str, Verdict]]:
    for model in sorted(shared.glob("cases/*/model.onnx")):
        name, folder = model.parent.name, model.parent
        options = [] if name in PLAIN else ["--reveal", "scores"]
        if refusal := tacita.compile(model, folder / "calibration.npz", *options):
            yield name, (False, f"refused: {refusal}")
        else:
            expected = np.load(folder / "expected.npz")["values"]
            yield name, judge(name, tacita.predict(folder / "test.npz"), expected)


def photos(
    tacita: Tacita, shared: Path, names: list[str], side: int
) -> Iterator[tuple[str, Verdict]]:
    import timm
    import torch
    from PIL import Image, ImageOps
    from torchvision import transforms as t

    def prepared(folder: Path, steps: list[Any]) -> Any:
        prepare = t.Compose([*steps[:-1], t.ToTensor(), steps[-1]])
        return torch.stack([prepare(Image.open(it)) for it in sorted(folder.rglob("*.jpg"))])

    def exported(network: Any, rows: Any) -> Path:
        torch.onnx.export(network, (rows[:1],), tacita.folder / "network.onnx", dynamo=False)
        return tacita.folder / "network.onnx"

    def pad(photo: Any) -> Any:
        return ImageOps.pad(photo, (32, 32), Image.Resampling.BILINEAR)

    sys.argv = ["", str(tacita.folder), names[0]]
    weights = runpy.run_path(str(shared / "models/make_imagenet.py"))["WEIGHTS"]
    calibration, test = tacita.folder / "calibration", tacita.folder / "test"
    normalise, unchanged = t.Normalize(MEAN, DEVIATION), t.Lambda(lambda it: it)

    # A network that gives back its input shows the pixels themselves, JPEG decoding included.
    for options, steps, level in [
        ("imagenet", [t.Resize(36), t.CenterCrop(32), normalise], 1 / 255 / min(DEVIATION)),
        ("unit --fit crop", [t.Resize(32), t.CenterCrop(32), unchanged], 1 / 255),
        ("unit --fit pad", [pad, unchanged], 1 / 255),
        ("unit --fit stretch", [t.Grayscale(), t.Resize((32, 32)), unchanged], 1 / 255),
    ]:
        network = exported(torch.nn.Identity(), prepared(test, steps))
        flags = ["--answer", "values", "--bits", 16, "--preprocess", *options.split()]
        refusal = tacita.compile(network, calibration, *flags)
        for folder in [test, shared / "data/photos/test"]:
            if refusal:
                yield f"pixels, {options}", (False, refusal)
                continue
            levels = abs(tacita.predict(folder) - prepared(folder, steps).numpy()) / level
            measured = f"off by {levels.mean():.2f} levels of 255, and {levels.max():.1f} at most"
            yield f"{len(levels)} photos, {options}", (levels.mean() < 0.5, measured)

    rows = prepared(test, [t.Resize(side * 256 // 224), t.CenterCrop(side), normalise])
    for name in names:
        model = timm.create_model(weights[name], pretrained=True).eval()
        sureness, labels = model(rows).detach().softmax(1).max(1)
        network = exported(model, rows)
        refusal = tacita.compile(network, calibration)
        yield f"{name} with nothing stated", ("--preprocess" in refusal, refusal)
        if refusal := tacita.compile(network, calibration, "--preprocess", "imagenet"):
            yield name, (False, refusal)
            continue
        found = tacita.predict(test)
        answered, equal = ~np.isnan(found), found == labels.numpy()
        wrong_though_sure = (answered & ~equal & (sureness.numpy() > 0.5)).sum()
        measured = f"{answered.sum()} of {len(found)} answered, {equal.sum()} with PyTorch's label"
        measured += f"; {wrong_though_sure} differ where its probability is above 0.5"
        is_right = answered.all() and equal.mean() >= 0.9 and not wrong_though_sure
        yield f"{name} at {side}", (is_right, measured)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("tacita", type=Path)
    parser.add_argument("--only", choices=["cases", "photos"])
    parser.add_argument("--networks", nargs="+", default=["resnet18"], metavar="NAME")
    parser.add_argument("--side", type=int, default=64, help="of the networks' input")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        tacita = Tacita(options.tacita.resolve(), Path(folder))
        checks = {
            "cases": cases(tacita, options.shared),
            "photos": photos(tacita, options.shared, options.networks, options.side),
        }
        for kind in [options.only] if options.only else checks:
            for name, (is_right, measured) in checks[kind]:
                print(f"{'ok' if is_right else 'WRONG':5} {name}: {measured}", flush=True)
                failures += not is_right
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
