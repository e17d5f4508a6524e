"""Labels, masks, values and photos, with the command line's fixtures."""

import numpy as np
import pytest
from conftest import ROOT

import tacita

ANSWERS, PHOTOS = ROOT / "tests/fixtures/answers", ROOT / "tests/fixtures/photos"


def compiled(name, **options):
    case, rows = np.load(ANSWERS / f"{name}.npz"), np.load(ANSWERS / "calibration.npy")
    return tacita.compile(ANSWERS / f"{name}.onnx", rows, **options), case["x"], case["y"]


@pytest.mark.parametrize("name", ["sigmoids", "mask"])
def test_labels_and_masks_keep_their_shape_in_private(name):
    model, rows, chances = compiled(name, reveal="scores", threshold=0.4)
    np.testing.assert_allclose(model.scores(rows), chances, atol=0.01)
    np.testing.assert_array_equal(model.predict(rows), model.scores(rows) > 0.4)
    model = compiled(name, threshold=0.4)[0]
    assert np.mean(model.predict(rows) == (chances > 0.4)) > 0.99
    tacita.keygen("a")
    with (
        tacita.Server(model, key="a.key", allow="a.pub") as server,
        tacita.Client(server.address, server_key="a.pub", key="a.key") as client,
    ):
        np.testing.assert_array_equal(client.predict(rows[:4]), model.predict(rows[:4]))
        assert client.predict(rows[:0]).shape == chances[:0].shape


def test_values_come_as_a_matrix():
    model, rows, values = compiled("powers")
    np.testing.assert_allclose(model.predict(rows), values, rtol=0.01)
    with pytest.raises(tacita.InputError, match="answer="):
        compiled("tanh")
    model, rows, values = compiled("tanh", answer="values")
    np.testing.assert_allclose(model.predict(rows), values, atol=0.01)


def test_pixels_are_normalised_as_stated():
    network, pixels = PHOTOS / "network.onnx", np.load(PHOTOS / "imagenet.npy")
    with pytest.raises(tacita.InputError, match="preprocess="):
        tacita.compile(network, pixels)
    mean, deviation = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    normalised = (pixels.transpose(0, 2, 3, 1) / 255 - mean) / deviation
    for options in [{"preprocess": "imagenet"}, {"mean": mean, "deviation": deviation}]:
        model = tacita.compile(network, pixels, reveal="scores", **options)
        for rows in [pixels, normalised]:
            np.testing.assert_allclose(
                model.scores(rows), np.load(PHOTOS / "scores.npy"), atol=0.01
            )
    with pytest.raises(tacita.InputError, match="row 1: its values all lie from 0 to 1"):
        model.predict(pixels / 255)
