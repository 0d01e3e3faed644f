"""What becomes of rows that are not after their stream's last one: resent, late or skipped."""

from typing import NamedTuple

import numpy as np

from tsbatch.arrays import Bools, Ints, Records, ranges
from tsbatch.streams.log import FIRST_TIME, LAST_TIME, THRESHOLD, VALUE, Log
from tsbatch.streams.record import NEVER, StreamRecord

SKIPPED, RESENT, LATE, NEW = range(4)


class Merged(NamedTuple):
    rows: Records
    fates: Ints


def merge_rows(kept: Records, given: Records, is_recent: Bools) -> Merged:
    """For a stream that is not settled: the kept rows that stay, and each given row's fate."""
    old, new = kept["time"], given["time"]
    counts = [times.searchsorted(new, "right") - times.searchsorted(new) for times in (old, new)]
    partners = old.searchsorted(new) + np.arange(len(new)) - new.searchsorted(new)
    as_bytes = f"V{kept.itemsize}"
    is_same = kept.view(as_bytes).take(partners, mode="clip") == given.view(as_bytes)
    is_resent = ~np.isin(new, new[~is_same | (counts[0] != counts[1])])
    is_late = is_recent & ~np.isnan(given["value"])
    fates = np.select([new > old[-1], is_resent, is_late], [NEW, RESENT, LATE], SKIPPED)
    return Merged(kept[~np.isin(old, new[fates != SKIPPED])], fates)


def merge_steps(log: Log, logged: Log, given_words: int, lateness: int) -> Ints:
    """Put the `logged` steps at the start of the batch's `log`, but for those that it may change.

    Of a step's words from its value on, `given_words` come from its rows. Gives each step's fate.
    """
    fates, places = np.full(len(log.words), NEW), ranges(log.offsets[:-1], logged.lengths)
    overlaps = np.flatnonzero(log.words[places, FIRST_TIME] != NEVER)
    new, old = log.words[places[overlaps]], logged.words[overlaps]
    log.words[places], fates[places] = logged.words, SKIPPED
    if not len(overlaps):
        return fates

    given = slice(VALUE, VALUE + given_words)
    is_resent = (new[:, :THRESHOLD] == old[:, :THRESHOLD]).all(axis=1)
    is_resent &= (new[:, given] == old[:, given]).all(axis=1)
    # A missing value corrects nothing, and nor do only some of the rows that share a step.
    new[:, given] = np.where(np.isnan(new[:, given].view("<f8")), old[:, given], new[:, given])
    covers = (new[:, FIRST_TIME] <= old[:, FIRST_TIME]) & (new[:, LAST_TIME] >= old[:, LAST_TIME])
    behind = logged.offsets[logged.offsets.searchsorted(overlaps, "right")] - 1 - overlaps
    is_late = (behind <= lateness) & (lateness > 0) & (covers | (old[:, FIRST_TIME] == NEVER))
    is_late &= (new[:, given] != old[:, given]).any(axis=1) | (old[:, FIRST_TIME] == NEVER)
    log.words[places[overlaps[is_late]]] = new[is_late]
    fates[places[overlaps]] = np.select([is_resent, is_late], [RESENT, LATE], SKIPPED)
    return fates


def restore_set_aside(
    log: Log, records: list[StreamRecord], first_steps: Ints, settled: Bools
) -> None:
    """A step that was set aside is taken once its stream has passed it without a row for it."""
    for at in [at for at, record in enumerate(records) if record.rows and settled[at]]:
        aside = np.frombuffer(records[at].rows, "<i8").reshape(-1, 1 + log.words.shape[1])
        places = log.offsets[at] + aside[:, 0] - first_steps[at]
        is_passed = places < log.offsets[at + 1]
        for place, words in zip(places[is_passed], aside[is_passed, 1:], strict=True):
            if log.words[place, FIRST_TIME] == NEVER:
                log.words[place] = words
        records[at] = records[at]._replace(rows=aside[~is_passed].tobytes())
