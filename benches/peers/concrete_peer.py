"""Time one encrypted tree-ensemble prediction in Concrete ML; print one JSON line.

    pip install concrete-ml==1.9.0      # CPython 3.11; its licence allows research and experiment
    python concrete_peer.py ../../assets/cancer [--trees 100] [--depth 6] [--bits 6]

Everything runs in one process, with no network. Concrete ML trains its own quantised XGBoost, so
`agree` compares it with a float XGBoost of the same settings. The client learns each class's score.
"""

import argparse
import json
import statistics
import time
from typing import Any

import numpy as np
import xgboost
from concrete.ml.sklearn import XGBClassifier


def table(path: str) -> tuple[Any, Any]:
    cells = np.loadtxt(path, delimiter=",", skiprows=1, dtype=str)
    return cells[:, :-1].astype("f4"), np.unique(cells[:, -1], return_inverse=True)[1]


p = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
p.add_argument("folder", help="holds train.csv and test.csv, with the label last")
p.add_argument("--trees", type=int, default=100)
p.add_argument("--depth", type=int, default=6)
p.add_argument("--bits", type=int, default=6)
p.add_argument("--rows", type=int, default=3)
a = p.parse_args()
(x, y), (test, _) = table(f"{a.folder}/train.csv"), table(f"{a.folder}/test.csv")
settings = {"n_estimators": a.trees, "max_depth": a.depth, "n_jobs": 1}
model = XGBClassifier(n_bits=a.bits, **settings).fit(x, y)
agree = (model.predict(test) == xgboost.XGBClassifier(**settings).fit(x, y).predict(test)).mean()
circuit = model.compile(x)
circuit.keygen()
seconds = []
for row in test[: a.rows]:
    start = time.perf_counter()
    model.predict(row[None], fhe="execute")
    seconds.append(time.perf_counter() - start)
found = {
    "agree": round(float(agree), 4),
    "median_s": round(statistics.median(seconds), 2),
    "key_bytes": circuit.size_of_bootstrap_keys + circuit.size_of_keyswitch_keys,
    "query_bytes": circuit.size_of_inputs + circuit.size_of_outputs,
}
print(json.dumps(vars(a) | found))
