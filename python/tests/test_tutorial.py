import re
import runpy
import shutil

import pandas as pd
from conftest import ROOT
from sklearn.metrics import roc_auc_score

PAGE = (ROOT / "docs/tutorial.md").read_text()


def block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_tutorials_python_works_as_written(tmp_path):
    shutil.copytree(ROOT / "examples/tutorial", tmp_path, dirs_exist_ok=True)
    (tmp_path / "biopsy.toml").write_text(block("toml"))
    (tmp_path / "study.py").write_text(block("python"))
    names = runpy.run_path("study.py")
    outcome, rows = names["outcome"], names["kept_aside"]
    estimates = pd.DataFrame(outcome.results["coefficients"]).set_index("term").estimate
    scores = rows.drop(columns="diagnosis") @ estimates.drop("intercept")
    expected = roc_auc_score(rows.diagnosis == "malignant", scores)
    assert abs(outcome.results["test"]["auroc"] - expected) < 1e-9
    assert outcome.results["folds"]["rows"] == len(names["rows"])
    assert "Table 1" in (tmp_path / "north-alone.html").read_text()
