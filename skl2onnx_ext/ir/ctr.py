"""CTR features: statistics of the target, looked up by a hash of one or more columns.

A projection is the tuple of columns that a CTR is keyed on. Several CTRs can share one projection.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..utils.arrays import Array, ReadOnlyArrays
from .table import Column


@dataclass(frozen=True, eq=False)
class CtrTables(ReadOnlyArrays):
    """The lookup tables of all the CTRs of one model. For one row of data:

    1. projection `p` has the key `elements @ weights[:, p] + p`, in wrapping 64-bit integers;
    2. its table row is `rows[j]` where `keys[j]` is that key, and 0 for a key that training never saw;
    3. CTR `i` has the value `bins[offsets[i] + table_row[projection[i]]]`.
    """

    #: Integer columns: hashes of categories, and the 0 or 1 of binary conditions.
    elements: Sequence[Column]
    #: `[elements, projections]`
    weights: Array
    #: `[keys]`
    keys: Array
    rows: Array
    #: `[ctrs]`
    projection: Array
    offsets: Array
    #: For each CTR and table row, the number of the CTR's split thresholds that lie below its value.
    bins: Array


@dataclass(frozen=True, eq=False)
class Ctr:
    tables: CtrTables
    index: int
