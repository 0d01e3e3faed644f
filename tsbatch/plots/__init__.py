"""Pictures of forecasts, backtests and scores, for the library and the command line."""
