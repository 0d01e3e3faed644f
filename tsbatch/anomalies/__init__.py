"""From a model's errors to anomaly scores, for every family alike."""
