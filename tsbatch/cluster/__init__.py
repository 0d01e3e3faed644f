"""Operations on a Dask cluster. Importing this package needs the `dask` extra.

A worker is given an operation's `Work` for some whole series, and does it on its own engine
(`worker.py`). The series come from a Dask DataFrame (`graph.py`), or from files that this process
reads (`client.py`).
"""

from importlib.util import find_spec

from tsbatch.errors import InputError

if not (find_spec("dask") and find_spec("distributed")):
    raise InputError("This needs Dask. Install it with: pip install 'dask[dataframe,distributed]'")
