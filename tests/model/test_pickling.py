"""Models and errors travel to other processes. What holds threads or files says that it cannot."""

import multiprocessing
import pickle
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import tsbatch
from tsbatch import InputError, Model

FIXTURES = Path(__file__).parents[1] / "fixtures"
SERIES = pd.Series(10 + np.sin(np.arange(40.0)))


@pytest.fixture(scope="module")
def forecasts():
    """A call for the bundled, a trained and an imported model, each with its local result."""
    paths = None, FIXTURES / "native-1.safetensors", FIXTURES / "imported-1.safetensors"
    calls = [partial(tsbatch.forecast, SERIES, 3, model=Model.load(path)) for path in paths]
    return [(call, call()) for call in calls]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method, forecasts):
    with multiprocessing.get_context(method).Pool(1) as pool:
        for call, local in forecasts:
            pd.testing.assert_frame_equal(pool.apply(call), local, check_exact=True)
        with pytest.raises(InputError, match="horizon"):
            pool.apply(tsbatch.forecast, (SERIES, 0))


def test_joblib_with_weights_in_read_only_memory_maps(forecasts):
    with joblib.Parallel(n_jobs=2, backend="multiprocessing", max_nbytes=1) as parallel:
        results = parallel(joblib.delayed(call)() for call, _ in forecasts)
    for result, (_, local) in zip(results, forecasts, strict=True):
        pd.testing.assert_frame_equal(result, local, check_exact=True)


def test_engines_and_streams_say_what_to_send_instead():
    with tsbatch.Engine(threads=1) as engine, tsbatch.Streams(engine=engine) as streams:
        with pytest.raises(TypeError, match="Send its Model"):
            pickle.dumps(engine)
        with pytest.raises(TypeError, match="Send the file's path"):
            pickle.dumps(streams)
