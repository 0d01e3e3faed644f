"""These tests need the real libraries, whose pins conflict with ours: `make test-libraries`."""

import logging

import pytest
import torch

logging.disable(logging.WARNING)


@pytest.fixture(autouse=True)
def _seeded_and_elsewhere(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)  # trainers leave logs and checkpoints
