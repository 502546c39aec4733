"""A column of a Spark frame, which may be a vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ....errors import InputError
from ....ir.table import Column
from ....utils.arrays import F64, DType
from ..columns import has_nulls, spark_dtype


@dataclass(frozen=True, eq=False)
class SparkColumn:
    #: One for each entry of a vector.
    values: Sequence[Column]
    is_vector: bool = False
    #: Its type in Spark; see `spark_dtype`. The graph carries a nullable integer as a float.
    dtype: DType = F64
    #: Whether NaN in the graph stands for a null in Spark.
    missing_is_null: bool = False
    #: The categories that a StringIndexer has left in its metadata.
    labels: Sequence[str] | None = None
    #: Spark stores the vector as a sparse one in the rows where few of these are non-zero. None for a dense vector.
    sparsity_from: Sequence[Column] | None = None

    @classmethod
    def from_input(cls, column: Column) -> SparkColumn:
        given = column.source.sample_dtype
        if not has_nulls(given) or column.dtype.kind != "f":
            return cls([column], dtype=spark_dtype(column.dtype))
        dtype = spark_dtype(given)
        if dtype.kind == "f":
            dtype = min(dtype, column.dtype)
            column = column.cast(dtype)
        return cls([column], dtype=dtype, missing_is_null=True)

    @property
    def scalar(self) -> Column:
        if self.is_vector:
            raise InputError("it takes single values, but gets a vector. Give a sample like the training data.")
        return self.values[0]


Columns = Sequence[SparkColumn]
