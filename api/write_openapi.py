"""Write api/openapi.json again, after a change to the routes or their schemas."""

import json
from pathlib import Path

from tsbatch.server.openapi import describe_api
from tsbatch.server.routes import ROUTES

if __name__ == "__main__":
    text = json.dumps(describe_api(ROUTES), indent=1)
    Path(__file__).with_name("openapi.json").write_text(f"{text}\n", encoding="utf-8")
