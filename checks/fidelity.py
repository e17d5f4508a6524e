"""Holds compiled models against onnxruntime: on test rows, on unusual rows, and at each width.

    python checks/fidelity.py TACITA REFERENCE [PART...]

REFERENCE is the folder with the reference models, data and cases. The parts are `rows`, `bits` and
`imagenet`, of which the last needs what REFERENCE/models/make_imagenet.py does.
"""

import argparse
import io
import json
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

THIN_ROWS = 20
UNUSUAL_ROWS = 1000
CONFIDENT = 0.9
# The most bytes that a query may take, and the fewest labels that must be the network's.
LIMITS = {
    "cancer_mlp": (150e3, 1.0),
    "mnist_mlp": (2.1e6, 0.999),
    "mnist_cnn_small": (4e6, 0.999),
    "mnist_cnn": (20e6, 0.999),
    "mnist_smooth": (np.inf, 0.997),
    "cifar_resnet32": (np.inf, 0.99),
}
FEWEST_ANSWERED = {"test": 0.995, "+2 deviations": 0.9, "-2 deviations": 0.9}
failures = []


def require(holds, what):
    if not holds:
        failures.append(what)


def tacita(*words, statuses=(0,)):
    done = subprocess.run([args.tacita, *map(str, words)], capture_output=True, check=False)
    if done.returncode not in statuses:
        sys.exit(f"{words}: {done.stderr.decode()}")
    return done.stdout


def compile_model(network, rows, *flags):
    """Gives the bytes of a query."""
    np.save(work / "rows.npy", rows)
    tacita("compile", network, "--calibrate", work / "rows.npy", "-o", work / "m.tacita", *flags)
    return json.loads(tacita("inspect", work / "m.tacita", "--json"))["cost"]["hybrid"]["bytes"]


def predict(rows):
    """The label and any scores of each row, or NaN."""
    np.save(work / "rows.npy", rows)
    printed = tacita("predict", work / "rows.npy", "--local", work / "m.tacita", statuses=(0, 2))
    return pd.read_csv(io.BytesIO(printed)).to_numpy(float)[:, 1:]


def float_scores(network, rows):
    session = onnxruntime.InferenceSession(network)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: row[None].astype("f")})[0] for row in rows])


def sureness(scores):
    is_softmax = scores.min() >= 0 and np.allclose(scores.sum(1), 1, atol=1e-3)
    odds = scores if is_softmax else np.exp(scores - scores.max(1, keepdims=True))
    return odds.max(1) / odds.sum(1)


def reference_rows(name):
    data = args.reference / "data"
    if name.startswith("cancer"):
        tables = (pd.read_csv(data / f"cancer/{part}.csv") for part in ["train", "test"])
        return [table.drop(columns="diagnosis").to_numpy("f") for table in tables]
    if name.startswith("mnist"):
        return [np.load(data / f"mnist/{part}.npz")["x"][:, None] for part in ["train", "test"]]
    return [np.load(data / f"cifar10/{part}.npz")["x"] for part in ["calibration", "test"]]


def unusual(calibration, test, count, random):
    rows, deviation = np.resize(test, (count, *test.shape[1:])).astype("f"), calibration.std(0)
    kinds = {
        "+2 deviations": rows + 2 * deviation,
        "-2 deviations": rows - 2 * deviation,
        "+4 deviations": rows + 4 * deviation,
        "4 deviations either way": rows + 4 * deviation * random.choice([-1, 1], rows.shape),
        "heavy tails": rows + deviation * random.standard_t(2, rows.shape),
    }
    if test.dtype != np.uint8:
        kinds["inverted"] = 2 * calibration.mean(0) - rows
        return {kind: rows.astype("f") for kind, rows in kinds.items()}
    kinds |= {"brighter by 30": rows + 30, "brighter by 100": rows + 100, "inverted": 255 - rows}
    return {kind: rows.clip(0, 255).round().astype(np.uint8) for kind, rows in kinds.items()}


def check_rows():
    print("network, calibration rows, rows: answered; differing; differing where confident")
    for name, (most_bytes, agreement) in LIMITS.items():
        network, random = args.reference / f"models/{name}.onnx", np.random.default_rng(0)
        calibration, test = reference_rows(name)
        count = UNUSUAL_ROWS // (5 if name.startswith("cifar") else 1)
        kinds = {"test": test} | unusual(calibration, test, count, random)
        expected = {kind: float_scores(network, rows) for kind, rows in kinds.items()}
        for seen in [calibration, random.permutation(calibration)[:THIN_ROWS]]:
            size, is_thin = compile_model(network, seen), len(seen) == THIN_ROWS
            print(f"{name}, {len(seen)}: {size / 1e6:.3f} MB")
            require(is_thin or size <= most_bytes, f"{name}: bytes")
            for kind, rows in kinds.items():
                labels, case = predict(rows)[:, 0], f"{name}, {len(seen)}, {kind}"
                answered = ~np.isnan(labels)
                differs = answered & (labels != expected[kind].argmax(1))
                confident = answered & (sureness(expected[kind]) > CONFIDENT)
                wrong, sure = (differs & confident).sum(), confident.sum()
                print(f"  {case}: {answered.mean():.2%}; {differs.sum()}; {wrong} of {sure}")
                require(wrong <= 0.005 * sure, f"{case}: confident labels")
                require(answered.mean() >= FEWEST_ANSWERED.get(kind, 0), f"{case}: answered")
                if kind == "test" and not is_thin:
                    require(1 - differs.mean() >= agreement, f"{case}: agreement")


def check_widths(name, network, calibration, test, *flags):
    expected, errors = float_scores(network, test), []
    for bits in range(8, 17):
        compile_model(network, calibration, "--reveal", "scores", "--bits", bits, *flags)
        answers = predict(test)
        answered = ~np.isnan(answers[:, 0])
        squares = ((answers[:, 1:] - expected)[answered] ** 2).mean()
        errors.append(np.sqrt(squares / expected.var(0).mean()))
        equal = (answers[:, 0] == expected.argmax(1)).sum()
        print(
            f"{name}, {bits} bits: error {errors[-1]:.3%}; "
            f"{answered.sum()} of {len(test)} answered, {equal} with the network's label"
        )
    require(all(np.diff(errors) <= 0), f"{name}: more bits are worse")


def check_bits():
    case = args.reference / "cases/wide_bits"
    rows = (np.load(case / f"{part}.npz")["x"] for part in ["calibration", "test"])
    check_widths("wide_bits", case / "model.onnx", *rows)
    calibration, test = reference_rows("cifar")
    network = args.reference / "models/cifar_resnet32.onnx"
    check_widths("cifar_resnet32", network, calibration, test[:300])


def check_imagenet():
    source = (args.reference / "models/make_imagenet.py").read_text()
    smaller = source.replace("Resize(256)", "Resize(73)").replace("Crop(224)", "Crop(64)")
    (work / "make.py").write_text(smaller)
    sys.argv = ["make.py", str(work), "resnet18"]
    prepare = runpy.run_path(str(work / "make.py"))["PREPARE"]
    photos = (sorted((work / part).iterdir()) for part in ["calibration", "test"])
    calibration, test = (np.stack([prepare(Image.open(it)) for it in part]) for part in photos)
    network = work / "resnet18.onnx"
    size = compile_model(network, calibration)
    equal = (predict(test)[:, 0] == float_scores(network, test).argmax(1)).sum()
    print(f"resnet18, default: {size / 1e6:.0f} MB; {equal} of {len(test)} have its label")
    require(equal >= 0.96 * len(test), "resnet18: agreement")
    check_widths("resnet18", network, calibration, test)


PARTS = {"rows": check_rows, "bits": check_bits, "imagenet": check_imagenet}
parser = argparse.ArgumentParser()
parser.add_argument("tacita", type=Path)
parser.add_argument("reference", type=Path)
parser.add_argument("parts", nargs="*", default=list(PARTS))
args = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    work = Path(folder)
    for part in args.parts:
        PARTS[part]()
sys.exit("failed:\n  " + "\n  ".join(failures) if failures else 0)
