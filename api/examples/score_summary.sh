#!/bin/sh
# A compressed table, boiled down to a JSON summary of each series, the most anomalous first.
set -eu
URL=${URL:-http://127.0.0.1:8000}

gzip -c data/generated_servers.csv | curl -fsS "$URL/v1/score?summary=true" --data-binary @- \
  -H 'Content-Type: text/csv' -H 'Content-Encoding: gzip' -H 'Accept: application/json'
