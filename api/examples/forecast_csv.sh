#!/bin/sh
# CSV in and CSV out. The options go in the URL. Run it from the repository's root.
set -eu
URL=${URL:-http://127.0.0.1:8000}

curl -fsS "$URL/v1/forecast?horizon=12&level=80" \
  -H 'Content-Type: text/csv' --data-binary @data/earth.csv
