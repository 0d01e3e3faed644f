"""The operations that every front end calls: forecast, score, backtest and run."""
