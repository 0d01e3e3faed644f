"""Work on a Dask cluster. Importing this package needs the `dask` extra."""

from importlib.util import find_spec

from tsbatch.errors import InputError

if not (find_spec("dask") and find_spec("distributed")):
    raise InputError("This needs Dask. Install it with: pip install 'dask[dataframe,distributed]'")
