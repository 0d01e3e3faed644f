import os

# Tests run in several processes, and torch's threads spin for seconds when the cores are taken.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
