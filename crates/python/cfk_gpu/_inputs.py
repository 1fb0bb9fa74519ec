"""Gathering the inputs of a call."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ._frames import Frame
from ._pixels import is_pillow


def collect(inputs: Iterable[Any]) -> list[Any]:
    """The inputs as a list. Those that are made on the way are copied, since a camera loop refills one buffer."""
    if isinstance(inputs, list | tuple | np.ndarray):
        return list(inputs)
    return [_snapshot(item) for item in inputs]


def _snapshot(item: Any) -> Any:  # noqa: ANN401
    if isinstance(item, Frame):
        return replace(item, **{field.name: _snapshot(getattr(item, field.name)) for field in fields(item)})
    if isinstance(item, tuple):
        return tuple(_snapshot(part) for part in item)
    if is_pillow(item):
        twin = item.copy()
        twin.format = item.format
        return twin
    if isinstance(item, Mapping):
        return dict(item)
    if item is None or np.isscalar(item) or isinstance(item, list):
        return copy.deepcopy(item)
    array = np.asanyarray(item)
    # Channels that were turned round stay so, for that tells how they were meant.
    return array[..., ::-1].copy()[..., ::-1] if array.ndim == 3 and array.strides[2] < 0 else array.copy()
