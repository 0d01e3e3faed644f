"""The /v2 routes: the Open Inference Protocol."""
