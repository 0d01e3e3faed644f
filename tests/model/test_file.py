import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from tests.networks import dense, gru, lstm, model_of, random_series, reference, small_model
from tsbatch import InputError, Model
from tsbatch.model.file import write_model
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.native_spec import NativeSpec
from tsbatch.model.network import Activation


@pytest.fixture
def saved(tmp_path):
    small_model().save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_every_kind_of_layer_survives_saving(tmp_path):
    rng = np.random.default_rng(0)
    model = model_of(
        3,
        lstm(rng, 3, 6, projection=4, activation="relu"),
        gru(rng, 4, 5, reset_after=False),
        dense(rng, 5, 2),
        Activation("leaky_relu", 0.2),
    )
    model.save(str(tmp_path / "a"))
    loaded = Model.load(str(tmp_path / "a"))
    (rows,) = random_series([5])
    assert_array_equal(reference(loaded, rows), reference(model, rows))
    assert loaded._spec == model._spec
    loaded.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_damage_anywhere_in_the_file_is_reported(saved):
    whole = saved.read_bytes()
    header_end = len(whole[: 8 + int.from_bytes(whole[:8], "little")].rstrip())
    for position in [*range(0, header_end, 3), *range(header_end + 8, len(whole), 97)]:
        flipped = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
        for damaged in whole[:position], flipped:
            saved.write_bytes(damaged)
            with pytest.raises(InputError, match=saved.name):
                Model.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    tensors = safetensors.numpy.load_file(saved)
    safetensors.numpy.save_file(tensors, saved, {"tsbatch": json.dumps({"format": 3})})
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        Model.load(saved)


def test_a_damaged_kind_is_not_taken_for_a_newer_one(saved):
    saved.write_bytes(saved.read_bytes().replace(b"imported", b"importec"))
    with pytest.raises(InputError, match="checksum does not match"):
        Model.load(saved)


def test_other_files_are_refused_and_never_unpickled(saved, tmp_path):
    safetensors.numpy.save_file({"weight": np.zeros(2, np.float32)}, saved)
    with pytest.raises(InputError, match="no tsbatch description"):
        Model.load(saved)
    saved.write_bytes(pickle.dumps(small_model()))
    with pytest.raises(InputError, match="not a tsbatch model"):
        Model.load(saved)
    for absent in tmp_path, tmp_path / "absent":
        with pytest.raises(InputError, match="no model file"):
            Model.load(absent)


@pytest.mark.parametrize(
    "spec",
    [
        ImportedSpec(("a", "b")),
        ImportedSpec(predicts="horizon", targets=(10**9,)),
        NativeSpec(1, ("price",), (), ()),
    ],
)
def test_settings_that_do_not_fit_the_network_are_refused(tmp_path, spec):
    write_model(tmp_path / "model", small_model()._network, spec)
    with pytest.raises(InputError, match=r"it again\."):
        Model.load(tmp_path / "model")


def test_layers_that_do_not_fit_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match=r"weight is float32 \(2, 5\)"):
        model_of(3, gru(rng, 3, 4), dense(rng, 5, 2))
    with pytest.raises(InputError, match="LSTM or GRU"):
        model_of(3, dense(rng, 3, 2))
