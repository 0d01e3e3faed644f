"""The reply of Prometheus' /api/v1/query_range: a series for each set of labels."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.errors import InputError, Notices
from tsbatch.tables.source import Batch, quoted


def is_reply(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    data = document.get("data", document)
    failed = document.get("status") == "error" and "errorType" in document
    return failed or (isinstance(data, dict) and {"resultType", "result"} <= set(data))


def reply_batch(reply: dict[str, Any], name: str, notices: Notices) -> Batch:
    if reply.get("status") == "error":
        raise InputError(
            f"{name} is an error from Prometheus and holds no data: "
            f"{str(reply.get('error'))[:300]!r}. Correct the query."
        )
    data = reply.get("data", reply)
    if data["resultType"] != "matrix":
        raise InputError(
            f"{name} is a Prometheus reply of type {quoted(data['resultType'])}, which holds no "
            "history of numbers. Ask /api/v1/query_range, with start, end and step."
        )
    try:
        for warning in reply.get("warnings") or []:
            notices.warn(f"{name}: Prometheus warned {str(warning)[:300]!r}.")
        if any("histograms" in series for series in data["result"]):
            raise InputError(
                f"{name} holds native histograms. Query a number, as histogram_quantile gives."
            )
        table = _table(data["result"])
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise InputError(
            f"{name} is nested like a Prometheus reply, but not every item of '.data.result' has "
            "labels in 'metric' and pairs of a time and a value in 'values'."
        ) from None
    return Batch(table, np.arange(1, len(table) + 1), f"{name}, sample")


def _table(result: list[Any]) -> pa.Table:
    names = pa.array([_series_name(series["metric"]) for series in result], pa.string())
    owners = np.arange(len(result)).repeat([len(series["values"]) for series in result])
    samples = [sample for series in result for sample in series["values"]]
    micros = [round(float(seconds) * 1e6) for seconds, _ in samples]
    return pa.table(
        {
            "unique_id": pa.DictionaryArray.from_arrays(owners, names),
            "ds": pa.array(micros, pa.timestamp("us", "UTC")),
            "y": pa.array([value for _, value in samples], pa.string()),
        }
    )


def _series_name(labels: dict[str, str]) -> str:
    pairs = [
        f"{label}={json.dumps(value, ensure_ascii=False)}"
        for label, value in sorted(labels.items())
        if label != "__name__"
    ]
    name = labels.get("__name__", "")
    return name if name and not pairs else f"{name}{{{', '.join(pairs)}}}"
