"""The columns that people have, in the forms that metrics take.

Each reader gives the values, and which rows are null or NaN. It raises TypeError for a wrong type,
also with no rows, so that a schema can be checked before any job starts.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bigdl_tb.format.checks import check_array

Missing = NDArray[np.bool_]
Floats = NDArray[np.float64]
Reader = Callable[[pa.Array], tuple[Any, Missing]]


@dataclass(frozen=True)
class Coded:
    """Row `i` has the value `values[codes[i]]`."""

    values: list[Any]
    codes: NDArray[Any]
    is_text: bool = False

    def __getitem__(self, rows: Any) -> "Coded":
        return replace(self, codes=self.codes[rows])

    def __len__(self) -> int:
        return len(self.codes)

    def present(self) -> list[int]:
        if len(self.values) <= 2:  # much faster
            return [code for code in range(len(self.values)) if (self.codes == code).any()]
        return np.flatnonzero(np.bincount(self.codes)).tolist()


def find_column(names: Iterable[Any], wanted: str) -> int:
    """As in Spark, letter case matters only where it tells two columns apart."""
    names = list(map(str, names))
    for fold in (str, lambda name: name.strip().casefold()):
        found = [index for index, name in enumerate(names) if fold(name) == fold(wanted)]
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"{len(found)} columns are named {wanted!r}: rename all but one")
    raise ValueError(f"there is no column {wanted!r}; the columns are {str(names)[1:-1]:.500}")


def columns_of(batch: Any, wanted: Iterable[str]) -> dict[str, pa.Array]:
    """From a pandas or Arrow batch, or a mapping of arrays or tensors."""
    if isinstance(batch, pa.RecordBatch | pa.Table):
        names, column = batch.schema.names, batch.column
    elif isinstance(batch, Mapping):
        names, column = list(batch), list(batch.values()).__getitem__
    elif hasattr(batch, "iloc") and hasattr(batch, "columns"):
        names, column = batch.columns, lambda index: batch.iloc[:, index]
    else:
        raise TypeError(
            "batch must be a pandas DataFrame, an Arrow batch or a dict of arrays, "
            f"not {type(batch).__name__}"
        )
    columns = {name: _as_arrow(column(find_column(names, name)), name) for name in wanted}
    if len(lengths := {len(each) for each in columns.values()}) > 1:
        raise ValueError(f"the columns {list(columns)} differ in length: {sorted(lengths)}")
    return columns


def number(column: pa.Array) -> tuple[Floats, Missing]:
    if not _is_number(column.type):
        raise TypeError("numbers")
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values, np.isnan(values)


def weight(column: pa.Array) -> tuple[Floats, Missing]:
    values, missing = number(column)
    if (bad := (values < 0) | (values == np.inf)).any():
        raise ValueError(f"a weight must be finite and not negative, not {values[bad][0]}")
    return values, missing


def score(column: pa.Array) -> tuple[Floats, Missing]:
    """A number, or of two scores the second, which is the positive class's."""
    if _is_number(column.type):
        return number(column)
    matrix, missing = _matrix(column, "numbers, or vectors of two")
    if matrix.shape[1] > 2:
        raise ValueError(f"it has {matrix.shape[1]} scores in a row, not 2: use Multiclass")
    return matrix[:, -1], missing


def category(column: pa.Array) -> tuple[Coded, Missing]:
    """1, 1.0 and True are one class."""
    if not (_is_number(column.type) or _is_text(column.type)):
        raise TypeError("numbers, booleans or text")
    found = coded(column)
    has_gaps = any(x is None or x != x for x in found.values)
    missing = _is_missing(column) if has_gaps else np.zeros(len(column), bool)
    if not found.is_text:
        whole = [int(x) if x is not None and x % 1 == 0 else x and float(x) for x in found.values]
        found = replace(found, values=whole)
    return found, missing


def predicted_class(column: pa.Array) -> tuple[Coded, Missing]:
    """A class, or the place of the highest score."""
    if not _is_nested(column.type):
        return category(column)
    matrix, missing = _matrix(column, "classes, or vectors of scores")
    return Coded(list(range(matrix.shape[1])), matrix.argmax(axis=1)), missing


def plain(column: pa.Array) -> tuple[pa.Array, Missing]:
    if _is_nested(column.type):
        raise TypeError("single values")
    return column, _is_missing(column)


def as_it_is(column: pa.Array) -> tuple[pa.Array, Missing]:
    return column, np.zeros(len(column), bool)


def array(column: pa.Array) -> tuple[NDArray[Any], Missing]:
    """For users' metrics: a vector is a row, and a decimal a float."""
    if pa.types.is_decimal(column.type):
        return number(column)
    if is_vector(column.type):
        return _matrix(column, "")
    missing = _is_missing(column)
    if _is_number(column.type) and column.null_count:  # or integers would turn into floats
        column = column.fill_null(pa.scalar(0).cast(column.type))
    return column.to_numpy(zero_copy_only=False), missing


def coded(column: pa.Array) -> Coded:
    """Null is a value too."""
    if pa.types.is_null(column.type):
        return Coded([None], np.zeros(len(column), np.int32))
    found = pc.dictionary_encode(column, null_encoding="encode")
    return Coded(found.dictionary.to_pylist(), found.indices.to_numpy(), _is_text(column.type))


def _as_arrow(values: Any, name: str) -> pa.Array:
    if hasattr(values, "detach") or getattr(values, "ndim", 1) != 1:
        values = check_array(values, f"column {name!r}")
        if values.ndim not in (1, 2):
            raise ValueError(f"column {name!r} has the shape {values.shape}, not one value a row")
        if values.ndim == 2 and values.shape[1] > 1:
            return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        values = values.ravel()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            if any(hasattr(first, "toArray") for first, _ in zip(values, range(9), strict=False)):
                values = [None if each is None else each.toArray() for each in values]
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise TypeError(f"column {name!r} must hold values of one type: {error}") from None
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _matrix(column: pa.Array, wanted: str) -> tuple[Floats, Missing]:
    if not is_vector(column.type):
        raise TypeError(wanted)
    there = column.is_valid().to_numpy(zero_copy_only=False)
    column = column.drop_null()
    if pa.types.is_struct(column.type):
        column = _dense(column)
    widths = pc.unique(pc.list_value_length(column)).to_pylist() or [1]
    if len(widths) > 1 or not widths[0]:
        raise ValueError(f"its vectors must have one length above 0, not {sorted(widths)[:9]}")
    matrix = number(column.flatten())[0].reshape(-1, widths[0])
    if not there.all():
        matrix, rows = np.full((len(there), widths[0]), np.nan), matrix
        matrix[there] = rows
    missing = np.isnan(matrix)
    return matrix, np.logical_or.reduce(missing, axis=1) if missing.any() else ~there


def _dense(vectors: pa.StructArray) -> pa.Array:
    """pyspark.ml stores a vector as a type, which is 0 if sparse, a size, indices and values."""
    if not pc.any(pc.equal(vectors.field("type"), 0)).as_py():
        return vectors.field("values")
    rows = []
    for each in vectors.to_pylist():
        rows.append(row := np.zeros(each["size"] or len(each["values"])))
        row[slice(None) if each["type"] else each["indices"]] = each["values"]
    return pa.array(rows)


def _is_missing(column: pa.Array) -> Missing:
    return column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests) or pa.types.is_null(kind)


def _is_nested(kind: pa.DataType) -> bool:
    return kind.num_fields > 0  # pyarrow 15's own test misses lists of a fixed size


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_vector(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return [field.name for field in kind] == ["type", "size", "indices", "values"]
    lists = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in lists) and _is_number(kind.value_type)
