#!/bin/sh
# A stream's life: its history, one new point, a forecast, and its end.
set -eu
URL=${URL:-http://127.0.0.1:8000}

post() { curl -fsS "$URL/v1/streams/$1" -H 'Content-Type: application/json' -d "$2" && echo; }

post score '{"series": [{"id": "plant/pump", "start": "2026-01-05T00:00", "freq": "h",
                         "values": [5.1, 5.3, 5.2, 5.6, 5.4, 5.5]}]}'
post score '{"series": [{"id": "plant/pump", "timestamps": ["2026-01-05T06:00"], "values": [5.7]}]}'
post forecast '{"ids": ["plant/pump"], "horizon": 3}'
curl -fsS "$URL/v1/streams/plant/pump" && echo
curl -fsS -X DELETE "$URL/v1/streams/plant/pump"
