"""The /v1 routes: tsbatch's own JSON and CSV."""
