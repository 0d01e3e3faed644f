"""The models of forecasting libraries: darts, neuralforecast and GluonTS."""
