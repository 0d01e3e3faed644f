"""Backends hold the weights and each slot's state on a device, and execute plans."""
