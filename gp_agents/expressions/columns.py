"""Converting a table's columns to the numeric features that formulas read.

`RegressionPolicy.to_numpy` exports the source of `read_rows` and of the functions that it calls.
"""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np

from ...core.arrays import Array


class Column(TypedDict):
    """How one column is encoded: as a number, or as a 0/1 feature for each of `categories`."""

    name: str
    fill: NotRequired[float]
    """The number that replaces a missing value."""
    indicator: NotRequired[bool]
    """Whether a further 0/1 feature marks the missing values."""
    categories: NotRequired[list[str]]


def list_feature_names(columns: Sequence[Column]) -> list[str]:
    """Return names such as `age`, `age[missing]` and `town[Oslo]`."""
    names = []
    for column in columns:
        labels = column.get("categories", ["missing"] * column.get("indicator", False))
        names += [column["name"]] * ("categories" not in column)
        names += [f"{column['name']}[{label}]" for label in labels]
    return names


def is_missing(value: Any) -> bool:
    """Whether `value` is None, NaN, or pandas' NA or NaT."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def format_category(value: Any) -> str:
    """Return a category's label, which is the same for 1 and 1.0."""
    if is_missing(value):
        return "missing"
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def split_columns(data: Any) -> list[Any]:
    """Return the columns of a DataFrame or of a 2-D array."""
    if hasattr(data, "columns"):
        return [data[label] for label in data.columns]
    return list(np.moveaxis(np.asarray(data), -1, 0))


def convert_to_numbers(name: str, values: Any) -> Array:
    """Return a column as floats: NaN if missing, and times in seconds, from 1970-01-01 UTC."""
    has_time_zone = hasattr(values.dtype, "tz")
    array: Any = np.asarray(values.dt.tz_convert(None) if has_time_zone else values)
    if array.dtype.kind in "Mm":
        array = (array - np.zeros((), array.dtype)) / np.timedelta64(1, "s")
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but the column {name!r} is complex")
    if array.dtype.kind == "O":
        array = np.where(np.vectorize(is_missing, otypes=[bool])(array), np.nan, array)
    try:
        numbers: Array = array.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        error_class = TypeError if isinstance(error, TypeError) else ValueError
        raise error_class(f"the column {name!r} must hold only numbers: {error}") from None
    if np.isinf(numbers).any():
        raise ValueError(f"the column {name!r} holds infinity")
    return numbers


def encode_column(column: Column, values: Any) -> list[Array]:
    """Return the features of one column. An unknown category is 0 in all of them."""
    if "categories" in column:
        labels = np.vectorize(format_category, otypes=[object])(np.asarray(values, object))
        return [1.0 * (labels == category) for category in column["categories"]]
    numbers = convert_to_numbers(column["name"], values)
    is_nan = np.isnan(numbers)
    if "fill" not in column and is_nan.any():
        raise ValueError(f"the column {column['name']!r} holds NaN")
    filled = np.where(is_nan, column.get("fill", 0.0), numbers)
    return [filled, 1.0 * is_nan] if column.get("indicator") else [filled]


def read_rows(data: Any, columns: Sequence[Column], by_name: bool | None) -> Array:
    """Return `data` as finite floats, with the features of `columns` on its last axis.

    If `by_name` is None, a DataFrame is matched by name only if it has all the names.
    """
    names, labels = [column["name"] for column in columns], list(getattr(data, "columns", ()))
    absent = [name for name in names if name not in labels]
    if not absent and by_name is not False:
        data = data[names]
    elif by_name and any(isinstance(label, str) for label in labels):
        raise ValueError(f"the table has no column {absent[0]!r}")
    is_numeric = not any("categories" in column or column.get("indicator") for column in columns)
    if not labels:
        data = np.asarray(data, None if is_numeric else object)
        data = data[..., None] if len(names) == 1 and data.ndim < 2 else data
    if data.shape[-1:] != (len(names),):
        raise ValueError(f"expected rows of {len(names)} features, not the shape {data.shape}")
    if is_numeric and not labels and data.dtype == float and np.isfinite(data).all():
        rows: Array = data
        return rows
    pairs = zip(columns, split_columns(data), strict=True)
    return np.stack([feature for pair in pairs for feature in encode_column(*pair)], axis=-1)
