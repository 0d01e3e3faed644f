"""The service for any ASGI server, configured by TSBATCH_* variables as docs/server.md lists them.

TSBATCH_MODEL=models/ uvicorn api.asgi:app --loop asyncio --no-access-log

Importing it only loads the models, so a server may do so before it forks.
"""

from tsbatch.server.app import Application
from tsbatch.server.settings import Settings

settings = Settings.from_environment()

if __name__ == "__main__":  # python api/asgi.py HOST PORT
    import sys

    from tsbatch.server.launcher import listen, prepared

    with prepared(settings) as run, listen(sys.argv[1], int(sys.argv[2])) as listener:
        run(listener)
else:
    app = Application(settings)
