"""The service for any ASGI server, configured by TSBATCH_* variables as docs/server.md lists them.

TSBATCH_MODEL=models/ uvicorn api.asgi:app --no-access-log
"""

from tsbatch.server.app import create_app
from tsbatch.server.settings import Settings

app = create_app(Settings.from_environment())
