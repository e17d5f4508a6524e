"""A frame is read as the file that it would be saved as."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import command

import tacita

JOB = """
name = "frames"
[data]
label = "ill"
classes = ["0", "1"]
features = ["dose", "ward"]
categories = { ward = [0, 1, 2] }
missing = { ward = [9] }
[model]
kind = "network"
layers = []
reveal = "scores"
"""
DAYS = pd.date_range("2024-01-01", periods=3)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    job, data, model = (folder / name for name in ["job.toml", "rows.csv", "model.tacita"])
    row = np.arange(300)
    pd.DataFrame({"dose": row % 4, "ward": row % 3, "ill": row % 4 + row % 3 > 2}).to_csv(data)
    job.write_text(JOB)
    assert command("train", job, "--data", data, "-o", model).returncode == 0
    return model


def from_file(frame, saved):
    Path("rows.csv").write_text(frame.to_csv())
    return command("predict", "rows.csv", "--local", saved)


@pytest.mark.parametrize(
    "cells",
    [
        [True, False, True],
        [True, None, False],
        pd.array([True, None, False], "boolean"),
        pd.array([2, None, 0], "Int64"),
        pd.array([2, None, 0], "Float32"),
        pd.Categorical([2, None, 1], [2, 1]),
        pd.Categorical(["True", "2", None]),
        pd.array(["?", " 1,0", "FALSE"], "string"),
    ],
)
def test_a_frame_and_its_file_give_the_same_scores(saved, cells):
    frame = pd.DataFrame({"dose": cells, "ward": cells})
    printed = pd.read_csv(io.StringIO(from_file(frame, saved).stdout))
    scores = tacita.Model.load(saved).scores(frame)
    np.testing.assert_allclose(scores, printed.iloc[:, 2:], atol=1e-4)


@pytest.mark.parametrize(
    "cells",
    [
        DAYS,
        DAYS.tz_localize("UTC"),
        DAYS - DAYS[0],
        DAYS.to_period("D"),
        pd.Categorical(DAYS),
        ["0_1", "1", "2"],
    ],
)
def test_what_is_no_number_in_a_file_is_none_in_a_frame(saved, cells):
    frame = pd.DataFrame({"dose": cells, "ward": 1})
    assert 'row 1, column "dose"' in from_file(frame, saved).stderr
    with pytest.raises(tacita.InputError, match="is not a number"):
        tacita.Model.load(saved).predict(frame)
    with pytest.raises(TypeError, match="'dose' must hold numbers: row 1"):
        tacita.Wisard().fit(frame, [0, 1, 0])


def test_a_masked_value_is_a_gap(saved):
    model = tacita.Model.load(saved)
    masked = np.ma.masked_equal([3, 0, 1, 0], 3)
    np.testing.assert_array_equal(model.scores(masked), model.scores([np.nan, 0, 1, 0]))
