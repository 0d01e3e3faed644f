"""Python objects as the rows of a Dask DataFrame, each with the number of its addressee.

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
    addressees = pd.Series(list(contents), dtype="int64")
    return pd.DataFrame({"to": addressees, "content": pd.arrays.ArrowExtensionArray(pickled)})


def unpack(parcels: ObjectFrame) -> list[Any]:
    return [pickle.loads(content) for content in parcels["content"]]


def addressed(parcels: ObjectFrame, to: int) -> ObjectFrame:
    return parcels[parcels["to"] == to]


def only(parcels: ObjectFrame) -> Any:
    (content,) = unpack(parcels)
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
    """Apply a function to every partition. It returns parcels, unless `meta` says otherwise."""
    meta = pack({}) if meta is None else meta
    return frame.map_partitions(
        function, *others, meta=meta, enforce_metadata=False, clear_divisions=True
    )


def gathered(frame: dd.DataFrame) -> dd.DataFrame:
    """All partitions as one, in order."""
    return frame.repartition(npartitions=1)


def delivered(parcels: dd.DataFrame, addressees: int) -> dd.DataFrame:
    """Partition i has the parcels addressed to i, in no particular order."""
    return parcels.set_index("to", divisions=list(range(addressees + 1)))
