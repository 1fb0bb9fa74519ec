"""What makes a native model a scikit-learn transformer or classifier."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from . import _native
from ._inputs import collect

Device = Literal["auto", "gpu", "cpu"]
Precision = Literal["fast", "f32"]
Kernels = Literal["auto", "portable", "cooperative"]
RandomState = int | np.random.RandomState | None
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

    def _train(self, inputs: Iterable[Any], labels: list[str] | None) -> Self:
        return self._adopt(_native.Model.train(inputs, labels, self._parameters(), self._target()))

    def _parameters(self) -> str:
        parameters = self.get_params() | {"method": self._method, "random_state": seed(self.random_state)}
        return json.dumps(parameters, default=_plain)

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
        return self._train(X, None)

    def transform(self, X: Iterable[Input]) -> NDArray[np.float32]:
        """One row for each input."""
        return self._model().encode(X, self._target())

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


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, Encoder[Input]):
    C: float | None = None
    solver: Literal["dual", "sgd"] | None = None

    def fit(self, X: Iterable[Input], y: ArrayLike | None = None) -> Self:
        """Learns the features, and a linear SVM for each class against the rest."""
        inputs, labels = collect(X), column_or_1d(y, warn=True)
        check_consistent_length(inputs, labels)
        check_classification_targets(labels)
        classes, indices = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"A classifier needs two or more classes, and y has {len(classes)} class.")
        names = [str(label) for label in classes]
        self._train(inputs, [names[index] for index in indices])
        # Model files hold labels as text, in which 10 comes before 2.
        columns = {label: column for column, label in enumerate(self.model_.labels)}
        self.classes_, self._columns = classes, [columns[name] for name in names]
        return self

    def decision_function(self, X: Iterable[Input]) -> NDArray[np.float32]:
        """`[inputs, classes]` scores or, for two classes, the second's lead over the first."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Iterable[Input]) -> NDArray[Any]:
        """Each input's class."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Iterable[Input]) -> NDArray[np.float32]:
        """`[inputs, classes]` probabilities, calibrated by cross-validation within the training inputs."""
        return self._model().probabilities(X, self._target()).take(self._columns, axis=1)

    def _scores(self, inputs: Iterable[Input]) -> NDArray[np.float32]:
        return self._model().score(inputs, self._target()).take(self._columns, axis=1)

    def _adopt(self, model: _native.Model) -> Self:
        self.classes_, self._columns = np.array(model.labels), list(range(len(model.labels)))
        return super()._adopt(model)
