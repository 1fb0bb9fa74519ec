"""What makes a native model a scikit-learn classifier that can be taught more."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from . import _native
from ._base import Encoder, Input, Lesson
from ._inputs import collect

ClassWeight = Mapping[Any, float] | Literal["balanced"] | None


class Prediction(NamedTuple):
    """What a classifier makes of one input."""

    label: Any
    probability: float
    """That the label is right, if the input is of a class that was taught."""
    familiarity: float
    """The fraction of new views of taught objects that score no higher. Up to 0.1, take it for unknown."""
    colour_only: bool
    """Whether it is a box that holds no depth, so that colour alone decided."""


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, Encoder[Input]):
    C: float | None = None
    solver: Literal["dual", "sgd"] | None = None
    class_weight: ClassWeight = None

    def fit(
        self,
        X: Iterable[Input],
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        class_weight: ClassWeight = None,
    ) -> Self:
        """Learns the features and the classes. Calibration keeps each of `groups`, such as a video, in one fold.

        Under the `tuned` preset the classes count alike, whatever their sizes. A mapping as
        `class_weight` multiplies each class's `sample_weight`.
        """
        inputs, class_weight = collect(X), class_weight or self.class_weight
        lesson, classes = _lesson(inputs, y, sample_weight, groups, class_weight)
        if len(classes) < 2:
            raise ValueError(f"A classifier needs two or more classes, and y has {len(classes)} class.")
        return self._train(inputs, lesson, balanced=class_weight == "balanced" or None)._name(classes)

    def teach(
        self,
        X: Iterable[Input],
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Adds classes, or more views of known ones, without the inputs that it was fitted to."""
        model, inputs = self._model(), collect(X)
        # 1.0 is the class 1.
        known = {label: label for label in self.classes_}
        labels = [known.get(label, label) for label in column_or_1d(y, warn=True)]
        (_, names, weights), classes = _lesson(inputs, labels, sample_weight, groups, self.class_weight)
        lesson = [str(label) for label in labels], names, weights
        return self._learned(*model.teach(inputs, lesson, self._target()))._name([*classes, *known])

    def forget(self, *labels: object) -> Self:
        """Removes these classes."""
        model, known = self._model().forget([str(label) for label in labels]), self.classes_
        if not model.labels:
            raise ValueError("A classifier needs two or more classes, and fewer would be left.")
        return self._adopt(model)._name(known)

    def classify(self, X: Iterable[Input]) -> list[Prediction]:
        """Each input's label, probability and familiarity, in one pass."""
        return self._predictions(self._model().classify(X, self._target()))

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
        table = self._model().classify(X, self._target())
        probabilities = table[:, len(self.classes_) :].take(self._columns, axis=1)
        if np.isnan(probabilities).any():
            raise ValueError("The model is not calibrated: fit it to two or more examples of a class.")
        return probabilities

    def _scores(self, inputs: Iterable[Input]) -> NDArray[np.float32]:
        return self._model().classify(inputs, self._target()).take(self._columns, axis=1)

    def _predictions(self, table: Iterable[NDArray[np.float32]]) -> list[Prediction]:
        def prediction(row: NDArray[np.float32]) -> Prediction:
            best = row[self._columns].argmax()
            probability = row[len(self.classes_) + self._columns[best]]
            return Prediction(self.classes_[best], float(probability), float(row[-2]), bool(row[-1]))

        return [prediction(row) for row in table]

    def _name(self, classes: Iterable[Any]) -> Self:
        """Gives the model's labels, which are text in which 10 comes before 2, their own type and order."""
        by_name = _by_name(classes)
        labels = np.array([by_name.get(name, name) for name in self.model_.labels])
        self._columns: list[int] = labels.argsort().tolist()
        self.classes_ = labels[self._columns]
        return self

    def _adopt(self, model: _native.Model) -> Self:
        return super()._adopt(model)._name([])


def _by_name(classes: Iterable[Any]) -> dict[str, Any]:
    return {str(label): label for label in classes}


def _lesson(
    inputs: list[Any],
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    class_weight: ClassWeight,
) -> tuple[Lesson, NDArray[Any]]:
    labels = column_or_1d(y, warn=True)
    check_consistent_length(inputs, labels, sample_weight, groups)
    check_classification_targets(labels)
    weights = None if sample_weight is None else column_or_1d(sample_weight, dtype=float)
    if isinstance(class_weight, Mapping):
        weights = np.array([class_weight.get(label, 1.0) for label in labels]) * (1 if weights is None else weights)
    elif class_weight not in (None, "balanced"):
        raise ValueError(f'class_weight is {class_weight!r}; it must be a mapping, "balanced" or None.')
    classes = np.unique(labels if weights is None else labels[weights != 0])
    names = [] if groups is None else [str(group) for group in column_or_1d(groups)]
    return ([str(label) for label in labels], names, [] if weights is None else weights.tolist()), classes
