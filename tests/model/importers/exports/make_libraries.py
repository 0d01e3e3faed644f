"""Rebuild the libraries' saved models here, and their own forecasts.

    .venv-libraries/bin/python -m tests.model.importers.exports.make_libraries

They were made with darts 0.48.1, neuralforecast 3.3.0 and GluonTS 0.17.0.
"""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from darts.models import RNNModel
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import LSTM

from tests.libraries import test_darts, test_gluonts, test_neuralforecast
from tests.libraries.support import HORIZON, TRAINER, panel

HERE = Path(__file__).parent.resolve() / "libraries"
HERE.mkdir()
df, future = panel()
expected = future.reset_index(drop=True)

with TemporaryDirectory() as scratch, chdir(scratch):
    given = test_darts.arguments(known=True)
    model = test_darts.shaken(RNNModel(12, "GRU", **test_darts.SETTINGS).fit(**given))
    model.save("darts.pt", clean=True)
    shutil.copy("darts.pt.ckpt", HERE)
    expected["darts"] = test_darts.values(model.predict(HORIZON, **given)).ravel()

    options = test_neuralforecast.SMALL | test_neuralforecast.COVARIATES | TRAINER
    nf = NeuralForecast([LSTM(HORIZON, 12, loss=MQLoss([80]), max_steps=20, **options)], "h")
    nf.fit(
        df.drop(columns=["size", "kind"]), df.groupby("unique_id", as_index=False)["size"].first()
    )
    expected["neuralforecast"] = nf.predict(futr_df=future)["LSTM-median"].to_numpy()
    nf.save(str(HERE / "neuralforecast"), save_dataset=False)

    predictor = test_gluonts.trained(df, future, lags_seq=[1, 2, 24], **test_gluonts.COVARIATES)
    shutil.copytree("saved", HERE / "gluonts")
    paths = test_gluonts.their_paths(predictor, test_gluonts.entries(df, future, "h"), 100_000)
    expected["gluonts"] = np.quantile(paths, 0.8, axis=1).ravel()

df.to_csv(HERE / "history.csv", index=False, float_format="%.8g")
expected.to_csv(HERE / "expected.csv", index=False, float_format="%.8g")
