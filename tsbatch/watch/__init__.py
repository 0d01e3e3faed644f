"""Scoring the series of a Prometheus query as they grow, and serving the results as metrics."""
