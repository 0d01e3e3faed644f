#!/bin/sh
# A week ahead for one daily series with a missing value.
set -eu
URL=${URL:-http://127.0.0.1:8000}

curl -fsS "$URL/v1/forecast" -H 'Content-Type: application/json' -d '{
  "series": [{"id": "shop", "start": "2026-01-05", "freq": "D",
              "values": [12, 15, 14, 16, 21, 30, 26, 13, 14, null, 17, 22, 32, 27]}],
  "horizon": 7,
  "level": [80]
}'
