from pathlib import Path

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import tacita


def test_it_is_a_scikit_learn_classifier():
    check_estimator(tacita.Wisard())


def test_a_saved_model_gives_the_same_labels_privately(train, test):
    rows = test.drop(columns="diagnosis")
    wisard = tacita.Wisard().fit(train.drop(columns="diagnosis"), train.diagnosis)
    assert wisard.score(rows, test.diagnosis) > 0.9
    wisard.save("w.tacita")
    tacita.keygen("a")
    with (
        tacita.Server("w.tacita", key="a.key", allow="a.pub") as server,
        tacita.Client(server.address, server_key="a.pub", key="a.key", model="w") as client,
    ):
        assert client.predict(test[:8]).tolist() == wisard.predict(rows[:8]).tolist()


@pytest.mark.parametrize("options", [{}, {"encoding": "rank"}, {"thresholds": np.array([99])}])
def test_it_learns_images(options):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=300)
    prototypes = random.integers(200, size=(3, 16, 16))
    images = (prototypes[labels] + random.integers(20, size=(300, 16, 16))).astype(np.uint8)
    wisard = tacita.Wisard(**options).fit(images[:200], labels[:200])
    assert wisard.score(images[200:], labels[200:]) > 0.95
    assert (wisard.model_.predict(images[:9].astype(float)) == wisard.predict(images[:9])).all()


def test_bad_settings_are_named():
    with pytest.raises(tacita.InputError, match="rams is 0"):
        tacita.Wisard(rams=0).fit([[0], [1]], [0, 1])


def test_saving_replaces_only_a_model(train):
    model = tacita.Wisard().fit(train.drop(columns="diagnosis"), train.diagnosis).model_
    tacita.keygen("mine")
    Path("rows.csv").write_text("a,b\n1,2\n")
    for name, what in [("mine.key", "a secret key"), ("rows.csv", "not a model")]:
        before = Path(name).read_bytes()
        with pytest.raises(tacita.InputError, match=what):
            model.save(name)
        assert Path(name).read_bytes() == before
    model.save("w.tacita")
    model.save("w.tacita")
