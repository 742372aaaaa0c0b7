"""Choosing how each column of the training data is encoded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from ..gp_agents.expressions.columns import (
    Column,
    convert_to_numbers,
    format_category,
    is_missing,
    split_columns,
)

_MAX_CATEGORIES = 32


def _is_categorical(values: Any) -> bool:
    """Whether a DataFrame's column has the category dtype, or holds text that is not numbers."""
    if str(values.dtype) == "category":
        return True
    try:
        convert_to_numbers("", values)
    except ValueError:
        return all(isinstance(value, str) or is_missing(value) for value in values)
    return False


def _list_categories(values: Any) -> list[str]:
    """Return the most frequent labels. Of two, only the second needs a feature."""
    labels = np.array([[format_category(value)] for value in values], object)
    encoder = OneHotEncoder(drop="if_binary", max_categories=_MAX_CATEGORIES + 1).fit(labels)
    names = [name.removeprefix("x0_") for name in encoder.get_feature_names_out()]
    return [name for name in names if name in encoder.categories_[0]]


def fit_columns(data: Any, names: Sequence[str]) -> list[Column]:
    """Return the encoding of each column of a DataFrame or of a numeric 2-D array."""
    columns, numbers = [Column(name=name) for name in names], []
    for column, values in zip(columns, split_columns(data), strict=True):
        if hasattr(data, "columns") and _is_categorical(values):
            column["categories"] = _list_categories(values)
            values = np.zeros(len(values))
        numbers.append(convert_to_numbers(column["name"], values))
    imputer = SimpleImputer(keep_empty_features=True).fit(np.transpose(numbers))
    for column, values, mean in zip(columns, numbers, imputer.statistics_.tolist(), strict=True):
        if "categories" not in column:
            column["fill"] = mean
        if np.isnan(values).any():
            column["indicator"] = True
    return columns
