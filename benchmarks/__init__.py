"""Benchmarks. This file runs before any of them imports a peer, and turns its telemetry off."""

import os

os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", RAY_USAGE_STATS_ENABLED="0"
)
