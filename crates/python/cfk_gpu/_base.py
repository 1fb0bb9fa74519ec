"""What makes a native model a scikit-learn transformer."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags, check_random_state

from . import _native
from ._inputs import collect

Device = Literal["auto", "gpu", "cpu"]
Precision = Literal["fast", "f32"]
Kernels = Literal["auto", "portable", "cooperative"]
RandomState = int | np.random.RandomState | None
Lesson = tuple[list[str], list[str], list[float]]
Input = TypeVar("Input")


def seed(random_state: RandomState) -> int:
    """An integer is the command line's `--seed`; anything else is drawn from."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator):
    """Its fields, and its subclasses', are the parameters that scikit-learn sees."""

    _method: ClassVar[str]

    preset: Literal["paper", "tuned"] | None = None
    device: Device = "auto"
    precision: Precision = "fast"
    kernels: Kernels = "auto"
    random_state: RandomState = 0
    max_memory: int | None = None

    @property
    def parts_(self) -> dict[str, slice]:
        """The columns of each named part of a vector."""
        return {name: slice(start, stop) for name, start, stop in self._model().parts}

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a model file, which `load` and the command line read."""
        self._model().save(path)

    def _model(self) -> _native.Model:
        # `check_is_fitted` alone would take a good part of a tiny call.
        if not hasattr(self, "model_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call `fit` first.")
        return self.model_

    def _target(self) -> tuple[str, str, str]:
        return self.device, self.precision, self.kernels

    def _adopt(self, model: _native.Model) -> Self:
        self.model_: _native.Model = model
        return self

    def _train(self, inputs: Iterable[Any], lesson: Lesson = ([], [], []), **more: object) -> Self:
        return self._learned(*_native.Model.train(inputs, lesson, self._parameters(**more), self._target()))

    def _learned(self, model: _native.Model, remarks: tuple[list[str], list[str]]) -> Self:
        self.notices_, faults = remarks
        for fault in faults:
            warnings.warn(fault, ConvergenceWarning, stacklevel=4)
        return self._adopt(model)

    def _parameters(self, **more: object) -> str:
        parameters = self.get_params() | {"method": self._method, "random_state": seed(self.random_state)}
        return json.dumps(parameters | {"class_weight": None} | more, default=_plain)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = self._method != "cfk"
        return tags


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be a parameter")


class Encoder(TransformerMixin, Estimator, Generic[Input]):
    def fit(self, X: Iterable[Input], y: ArrayLike | None = None) -> Self:
        """Learns from the inputs alone; `y` is ignored."""
        return self._train(X)

    def transform(self, X: Iterable[Input]) -> NDArray[np.float32]:
        """One row for each input."""
        return self._model().encode(X, self._target())

    def transform_compact(self, X: Iterable[Input]) -> NDArray[np.float32]:
        """For each input, a unit vector of at most 1,024 values, whose cosines serve for search."""
        return self._model().compact(X, self._target())

    def fit_transform(self, X: Iterable[Input], y: ArrayLike | None = None) -> NDArray[np.float32]:
        """Learns from the inputs, and encodes them."""
        inputs = collect(X)
        return self.fit(inputs, y).transform(inputs)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """The method's name and the position, for each column."""
        return np.array([f"{self._method}{column}" for column in range(self._model().row_len)], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
