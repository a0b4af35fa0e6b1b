"""Spark tables and DataFrames."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

import pyarrow as pa
from pyspark.resource import ResourceProfile
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, DataType, IntegralType, StringType, StructType

from wordkiln import extras
from wordkiln.engines.base import is_connect
from wordkiln.errors import InputError

Frame = DataFrame
_LARGEST_FOR_CONNECT = 100 << 20  # a request may have 128 MB


def require_frame(data: Any, column: Any) -> Frame:
    if not isinstance(column, str | None):
        raise InputError(f"column should be a column's name, not {type(column).__name__}")
    if not isinstance(data, DataFrame) and not is_connect(data):  # in 3.5, not a subclass
        kind = f"{type(data).__module__}.{type(data).__name__}"
        raise InputError(f"expected a Spark DataFrame, not {kind}")
    return cast(Frame, data)


def schema_of(frame: Frame) -> pa.Schema:
    """Return the Arrow schema. A type that cannot be text becomes an empty struct."""
    return pa.schema((field.name, _arrow_type(field.dataType)) for field in frame.schema)


def select(frame: Frame, names: Sequence[str]) -> Frame:
    return frame.select([_column(name) for name in dict.fromkeys(names)])


def map_batches(
    frame: Frame,
    task: Callable[[Iterable[pa.RecordBatch]], Iterable[bytes]],
    profile: ResourceProfile | None = None,
) -> Iterator[Any]:
    """Run the task on each partition, and unpickle what it yields, in the partitions' order.

    The task sees the columns renamed to c0, c1 and so on.
    """

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (pa.record_batch({"result": [result]}) for result in task(batches))

    with warnings.catch_warnings():
        ignore_pandas_notice()
        # PySpark would read a dot in a column's name as a field of a struct.
        numbered = frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))
        options: dict[str, Any] = {"profile": profile} if profile else {}  # new in Spark 4
        results = numbered.mapInArrow(run, "result binary", **options)
    # Connect streams the rows of one job. Classic Spark would run a job for each partition.
    rows = results.toLocalIterator() if is_connect(frame) else results.collect()
    return (pickle.loads(row.result) for row in rows)


def with_columns(
    frame: Frame,
    path: Sequence[str],
    schema: pa.Schema,
    compute: Callable[[pa.Array], Sequence[pa.ChunkedArray]],
) -> Frame:
    """Add the columns that one call computes from a column of text.

    Only the text goes to Python, so other columns may have any type.
    """
    text, to_arrow = _text_of(frame, path)
    import pandas as pd

    numbered = pa.schema((f"c{number}", kind) for number, kind in enumerate(schema.types))

    def convert(batches: Iterator[pd.Series]) -> Iterator[pd.DataFrame]:
        for texts in batches:
            yield pa.table(list(compute(to_arrow(texts))), schema=numbered).to_pandas()

    with warnings.catch_warnings():
        ignore_pandas_notice()
        row = pandas_udf(convert, from_arrow_schema(numbered))(text)  # type: ignore[call-overload]
        both = zip(numbered.names, schema.names, strict=True)
        return frame.select("*", *(row[field].alias(name) for field, name in both))


def _text_of(frame: Frame, path: Sequence[str]) -> tuple[Any, Callable[[Any], pa.Array]]:
    """Return the column of text, and a function that takes its cells from pandas to Arrow."""
    extras.require("pandas", "adding columns to a DataFrame")
    cells, kind = _field(_column(path[0]), frame.schema[path[0]].dataType, path[1:])
    if not _is_text(kind):
        advice = "it should hold strings or integers"
        raise InputError(f"{'.'.join(path)} holds {kind.simpleString()}", advice)
    is_list = isinstance(kind, ArrayType)
    arrow_type = pa.list_(pa.string()) if is_list else pa.string()
    text = cells.cast("array<string>" if is_list else "string")
    return text, lambda texts: pa.array(texts.tolist(), arrow_type, from_pandas=True)


def broadcast(frame: Frame, vectors: Any) -> Callable[[], Any]:
    """Return a function that gives the vectors inside a task."""
    if not is_connect(frame):
        sent = frame.sparkSession.sparkContext.broadcast(vectors)  # each executor fetches it once
        return lambda: sent.value
    if len(pickle.dumps(vectors)) > _LARGEST_FOR_CONNECT:
        cause = f"Spark Connect cannot send vectors of over {_LARGEST_FOR_CONNECT >> 20} MB"
        raise InputError(cause, "give a path that the executors can read instead")
    return lambda: vectors


def ignore_pandas_notice() -> None:
    """PySpark warns about pandas 3, but here pandas only carries Arrow arrays."""
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")


def _field(cells: Any, kind: Any, names: Sequence[str]) -> tuple[Any, DataType]:
    """Return a nested field and its type, by the rules of `corpus.nested`."""
    if not names:
        return cells, kind
    if isinstance(kind, StructType):
        return _field(cells.getField(names[0]), kind[names[0]].dataType, names[1:])
    inner = _field(cells, kind.elementType, names)[1]
    values = sql.transform(cells, lambda item: _field(item, kind.elementType, names)[0])
    if isinstance(inner, ArrayType):
        return sql.flatten(sql.array_compact(values)), inner
    if isinstance(inner, StringType):
        return sql.array_join(values, "\n"), inner
    return values, ArrayType(inner)


def _arrow_type(kind: DataType) -> pa.DataType:
    if isinstance(kind, StructType):
        return pa.struct((field.name, _arrow_type(field.dataType)) for field in kind)
    if isinstance(kind, ArrayType) and not _is_text(kind):
        return pa.list_(_arrow_type(kind.elementType))
    if not _is_text(kind):
        return pa.struct([])
    if isinstance(kind, ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    return pa.string() if isinstance(kind, StringType) else pa.int64()


def _is_text(kind: DataType) -> bool:
    item = kind.elementType if isinstance(kind, ArrayType) else kind
    return isinstance(item, StringType | IntegralType)


def _column(name: str) -> Any:
    return sql.col("`" + name.replace("`", "``") + "`")  # quoted, so that a dot is part of the name
