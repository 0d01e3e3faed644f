"""Native models with features version 1.

This family is released, so its results and the layout of its state must not change.
"""
