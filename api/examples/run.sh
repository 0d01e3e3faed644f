#!/bin/sh
# An imported model's last outputs. It needs a model with two inputs: --model rul.safetensors.
set -eu
URL=${URL:-http://127.0.0.1:8000}

curl -fsS "$URL/v1/run" -H 'Content-Type: application/json' -d '{
  "model": "rul",
  "series": [{"id": "engine 1", "values": [[0.1, 7], [0.2, 6]]}],
  "last": true
}'
