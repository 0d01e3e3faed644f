"""Families of models, each behind the one protocol in `protocol.py`."""
