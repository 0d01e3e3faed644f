"""Python objects as the rows of a Dask DataFrame, each under a whole number as its key.

Dask then shuffles, spills and recomputes them as it would any frame, and converts no types.
"""

import pickle
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import cloudpickle
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

ObjectFrame: TypeAlias = pd.DataFrame


def pack(contents: Mapping[int, object]) -> ObjectFrame:
    pickled = pa.array([cloudpickle.dumps(item) for item in contents.values()], pa.large_binary())
    keys = pd.Series(list(contents), dtype="int64")
    return pd.DataFrame({"key": keys, "content": pd.arrays.ArrowExtensionArray(pickled)})


def unpack(objects: ObjectFrame) -> list[Any]:
    return [pickle.loads(content) for content in objects["content"]]


def with_key(objects: ObjectFrame, key: int) -> ObjectFrame:
    return objects[objects["key"] == key]


def only(objects: ObjectFrame) -> Any:
    (content,) = unpack(objects)
    return content


def shared(content: object) -> dd.DataFrame:
    """A single partition, which Dask sends to each worker once and hands to every task."""
    return dd.from_pandas(pack({0: content}), npartitions=1)


def each(
    function: Callable[..., pd.DataFrame],
    frame: dd.DataFrame,
    *others: dd.DataFrame,
    meta: pd.DataFrame | None = None,
) -> dd.DataFrame:
    """Apply a function to every partition. It returns objects, unless `meta` says otherwise."""
    meta = pack({}) if meta is None else meta
    return frame.map_partitions(
        function, *others, meta=meta, enforce_metadata=False, clear_divisions=True
    )


def gathered(frame: dd.DataFrame) -> dd.DataFrame:
    """All partitions as one, in order."""
    return frame.repartition(npartitions=1)


def shuffled(objects: dd.DataFrame, keys: int) -> dd.DataFrame:
    """Partition i has the objects whose key is i, in no particular order."""
    return objects.set_index("key", divisions=list(range(keys + 1)))
