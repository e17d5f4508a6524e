"""Holds trees against their libraries, and takes their cost.

    python checks/trees.py TACITA REFERENCE [PART...]

REFERENCE is the folder with the data. The parts are `estimators`, `files`, `private`, `cards` and
`cost`. It needs the `tacita` package, scikit-learn, XGBoost, LightGBM, skl2onnx, onnxmltools and
onnxruntime.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
import skl2onnx
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import clone, ensemble, tree
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import tacita

PROBABILITY = 0.002
# Of the span of the library's values.
VALUE = 1e-4
TIE = 1e-5
MOST_BYTES, MOST_SECONDS = 6e6, 1.0
HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal grade"
failures: list[str] = []


def report(what: str, holds: bool) -> None:
    print(what if holds else f"{what}  MISS", flush=True)
    if not holds:
        failures.append(what)


def flchain(part: str) -> pd.DataFrame:
    paths = sorted((args.reference / "data/flchain").glob(f"*_{part}.csv"))
    return pd.concat(map(pd.read_csv, paths), ignore_index=True)


def tables() -> Iterator[tuple[str, pd.DataFrame, Any, Any, int]]:
    """Each with its labels, a numeric target, and how many of its rows are for training."""
    data = args.reference / "data"
    paths = sorted((data / "heart/raw").glob("*.data"))
    heart = pd.concat(pd.read_csv(it, names=HEART.split(), na_values="?") for it in paths)
    heart = heart.sample(frac=1, random_state=0, ignore_index=True)
    heart["cp"] = heart.cp.map({1: "typical", 2: "atypical", 3: "other", 4: "none"})
    heart["thal"] = heart.thal.map({3: "normal", 6: "fixed", 7: "reversible"})
    grades = heart.pop("grade")
    yield "heart", heart, grades.clip(upper=2), grades, 600
    parts = [pd.read_csv(data / f"cancer/{part}.csv") for part in ("train", "test")]
    cancer = pd.concat(parts, ignore_index=True)
    is_malignant = cancer.pop("diagnosis") == "malignant"
    yield "cancer", cancer, is_malignant.astype(int), cancer.iloc[:, 3], len(parts[0])
    blood = pd.concat([flchain("train")[:1000], flchain("test")], ignore_index=True)
    yield "flchain", blood.iloc[:, :6], blood.died, blood.days, 1000


def estimators() -> list[Any]:
    few: dict[str, Any] = {"n_estimators": args.trees, "random_state": 0}
    rounds: dict[str, Any] = {"max_iter": args.trees, "random_state": 0}
    return [
        tree.DecisionTreeClassifier(random_state=0),
        tree.DecisionTreeRegressor(random_state=0),
        ensemble.RandomForestClassifier(**few),
        ensemble.RandomForestRegressor(**few),
        ensemble.ExtraTreesClassifier(**few),
        ensemble.GradientBoostingClassifier(**few),
        ensemble.GradientBoostingRegressor(**few),
        ensemble.HistGradientBoostingClassifier(**rounds),
        ensemble.HistGradientBoostingRegressor(loss="poisson", **rounds),
        XGBClassifier(enable_categorical=True, **few),
        XGBRegressor(enable_categorical=True, **few),
        LGBMClassifier(verbose=-1, **few),
        LGBMRegressor(verbose=-1, **few),
    ]


def behind_encoders(estimator: Any, frame: pd.DataFrame) -> Any:
    numbers = list(frame.select_dtypes("number"))
    scaled = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    texts = [name for name in frame if name not in numbers]
    return make_pipeline(ColumnTransformer([("n", scaled, numbers), ("t", hot, texts)]), estimator)


def compare(name: str, source: Any, rows: Any, count: int, expected: Any) -> None:
    """`expected` has probabilities or a value for each row, of which `count` were for training."""
    scored = tacita.compile(source, rows[:count], reveal="scores")
    if expected.ndim == 1:
        error = np.abs(scored.predict(rows) - expected).max() / np.ptp(expected)
        return report(f"{name}: values within {error:.1e} of their span", error <= VALUE)
    error = np.abs(scored.scores(rows) - expected).max()
    is_clear = np.diff(np.sort(expected)[:, -2:])[:, 0] > TIE
    models = scored, tacita.compile(source, rows[:count])
    wrong = sum((it.predict(rows) != expected.argmax(1))[is_clear].sum() for it in models)
    what = f"{name}: {wrong} of {is_clear.sum()} labels differ, probabilities within {error:.5f}"
    report(what, wrong == 0 and error <= PROBABILITY)


def check_estimators() -> None:
    for table, frame, labels, target, count in tables():
        typed = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
        for estimator in estimators():
            name, classifies = type(estimator).__name__, hasattr(estimator, "predict_proba")
            ways = [("in a pipeline", behind_encoders(estimator, frame), frame)]
            if name.startswith(("Hist", "XGB", "LGBM")):
                ways.append(("alone", estimator, typed))
            elif not name.startswith("Gradient"):
                ways.append(("alone", estimator, frame.select_dtypes("number")))
            for way, model, rows in ways:
                model.fit(rows[:count], (labels if classifies else target)[:count])
                expected = model.predict_proba(rows) if classifies else model.predict(rows)
                compare(f"{table}, {name} {way}", model, rows, count, expected)


def check_files() -> None:
    """What the exporters write, against onnxruntime."""
    _, frame, labels, target, count = next(tables())
    rows = frame.select_dtypes("number").to_numpy(np.float32)
    types = [("x", FloatTensorType([None, rows.shape[1]]))]
    for blank in estimators():
        name, classifies = type(blank).__name__, hasattr(blank, "predict_proba")
        own = np.nan_to_num(rows) if name.startswith("Gradient") else rows
        for truth in [labels, labels.clip(upper=1)] if classifies else [target]:
            estimator = clone(blank).fit(own[:count], truth[:count])
            try:
                if name.startswith("XGB"):
                    graph = onnxmltools.convert_xgboost(estimator, initial_types=types)
                elif name.startswith("LGBM"):
                    graph = onnxmltools.convert_lightgbm(estimator, initial_types=types)
                else:
                    graph = skl2onnx.to_onnx(estimator, own[:1])
            except (TypeError, ValueError):
                print(f"{name}: its exporter fails")
                continue
            session = onnxruntime.InferenceSession(graph.SerializeToString())
            last = session.run(None, {session.get_inputs()[0].name: own})[-1]
            expected = pd.DataFrame(last).to_numpy() if classifies else last.ravel()
            kind = f"{truth.nunique()} classes" if classifies else "values"
            compare(f"ONNX of {name}, {kind}", graph, own, count, expected)


def run(*words: object) -> Any:
    done = subprocess.run([args.tacita, *map(str, words)], capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{words}: {done.stderr.decode()}")
    return json.loads(done.stdout)


def ask(model: tacita.Model, rows: pd.DataFrame, engine: str) -> tuple[bool, int]:
    """Whether private answers are the local ones, and their bytes."""
    server_key, client_key = (work / name for name in ("server", "client"))
    with (
        tacita.Server(
            model, key=f"{server_key}.key", allow=f"{client_key}.pub", engine=engine
        ) as at,
        tacita.Client(
            at.address, server_key=f"{server_key}.pub", key=f"{client_key}.key"
        ) as client,
    ):
        return np.array_equal(client.scores(rows), model.scores(rows)), client.stats["query_bytes"]


def check_private() -> None:
    _, frame, labels, _, count = next(tables())
    for estimator in ensemble.RandomForestClassifier(10), XGBClassifier(n_estimators=10):
        fitted = behind_encoders(estimator, frame).fit(frame[:count], labels[:count])
        model = tacita.compile(fitted, frame[:count], reveal="scores")
        for engine in "auto", "hybrid", "boolean", "lattice", "ripple", "prefix":
            is_equal, _ = ask(model, frame[count : count + 8], engine)
            report(f"{type(estimator).__name__}, {engine}: private equals local", is_equal)


def full_trees(seed: int, trees: int) -> tuple[Any, pd.DataFrame]:
    """Labels that are mostly noise fill every level."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(seed, 1 + seed, (8000, 30))).add_prefix("x")
    labels = random.random(len(frame)) < 0.5
    frame = frame.mask(random.random(frame.shape) < 0.05)
    fitted = XGBClassifier(n_estimators=trees, max_depth=6, min_child_weight=0)
    return fitted.fit(frame, labels), frame


def check_cards() -> None:
    seen = []
    for seed, trees in (1, 100), (2, 97):
        fitted, frame = full_trees(seed, trees)
        model = tacita.compile(fitted, frame, reveal="scores")
        model.save(work / "m.tacita")
        card = run("inspect", work / "m.tacita", "--json")
        kept = {key: card[key] for key in card if key not in ("version", "hash")}
        seen.append((kept, ask(model, frame[:1], "hybrid")[1]))
    report(f"two ensembles of one size: one card, and {seen[0][1]} bytes", seen[0] == seen[1])


def check_cost() -> None:
    blood, cancer = flchain("train"), list(tables())[1]
    rows = blood.iloc[:, :6]
    forest = behind_encoders(ensemble.RandomForestClassifier(random_state=0), rows)
    peer = XGBClassifier(n_estimators=100, max_depth=6).fit(cancer[1][:455], cancer[2][:455])
    cases = [
        ("100 full trees", *full_trees(0, 100)),
        ("the model of concrete_peer.py", peer, cancer[1]),
        (f"a default forest on {len(rows)} rows", forest.fit(rows, blood.died), rows),
    ]
    for number, (name, fitted, frame) in enumerate(cases):
        tacita.compile(fitted, frame).save(work / "m.tacita")
        frame[:4].to_csv(work / "rows.csv", index=False)
        card = run("inspect", work / "m.tacita", "--json")
        print(
            f"{name}: {card['plan']['stages'][:2]}, {card['cost']['hybrid']['bytes']} bytes garbled"
        )
        for link in [], ["--link", "wan"]:
            flags = ["--engine", "auto", "--brief", "--runs", 3, "--json", *link]
            found = run("bench", work / "m.tacita", "--data", work / "rows.csv", *flags)
            size, seconds = found["bytes"], found["private_seconds"]
            what = f"{name}, {'WAN' if link else 'loopback'}: {size / 1e6:.2f} MB, {seconds:.3f} s"
            report(what, number > 0 or (size <= MOST_BYTES and seconds < MOST_SECONDS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tacita")
    parser.add_argument("reference", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--trees", type=int, default=100, help="in each compared ensemble")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for party in "server", "client":
            tacita.keygen(work / party)
        for part in args.parts or ["estimators", "files", "private", "cards", "cost"]:
            globals()[f"check_{part}"]()
    sys.exit(f"{len(failures)} missed" if failures else 0)
