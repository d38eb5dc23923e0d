"""What a send knows that a cold start doesn't: candidates' ages and readers so far, and who is around."""

import numpy as np
from scipy import sparse

from digestlab_recommenders.arrays import Floats, moment
from digestlab_recommenders.hybrid.history import activity, history_lengths
from digestlab_recommenders.pool import Pool
from digestlab_recommenders.users import Users

TIMING_SIGNALS = ("age", "readers", "readers of the last day", "readers of the last hours")
# Readers count against the average candidate's, so that weights fitted on a sample of users hold for all.
AVERAGE_READERS = 4
_DAY = np.timedelta64(1, "D")


def is_send(pool: Pool) -> bool:
    """The cold replay ranks documents that are not out yet, and so have no age and no readers."""
    return bool((pool.corpus.published_at[pool.candidates] < moment(pool.as_of)).all())


def timing_signals(pool: Pool) -> Floats:
    """`TIMING_SIGNALS` by candidates, as centred logarithms."""
    now, reads = moment(pool.as_of), pool.latest_reads
    reads = reads[pool.columns(reads.document) >= 0]
    ago, columns = (now - reads.read_at) / _DAY, pool.columns(reads.document)
    counts = [pool.readers, *(np.bincount(columns, np.exp(-ago / days), len(pool)) for days in (1, 0.25))]
    scale = AVERAGE_READERS / (pool.readers.mean() or 1)
    age = (now - pool.corpus.published_at[pool.candidates]) / _DAY
    signals = np.vstack([np.log(age + 1 / 24), np.log1p(scale * np.vstack(counts))])
    return (signals - signals.mean(axis=1, keepdims=True)).astype(np.float32)


def reader_types(users: Users, read: sparse.csr_array, now: np.datetime64) -> Floats:
    """`history_lengths`, and how lately each user was around: they have then seen what is popular already."""
    return np.column_stack([history_lengths(read), 1 - np.exp(-activity(users, now, days=3))])
