"""Predicting a running call's observation from what such calls gave before."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import attrs

from inorder._calls.memory import Recent
from inorder._calls.results import Output
from inorder._drafting.shapes import command_of, key_of, shape_of
from inorder_core import Call
from inorder_core.driver import NotPlain, private_copy

_REMEMBERED_CALLS = 256
_REMEMBERED_ENDINGS = 8
_FADE = 0.7
_NOVELTY = {"call": 0.5, "shape": 2.0}
"""The weight given to an observation never seen. Calls that are merely alike often have one."""
_SILENT_SUCCESS = 0.2
_LEAST_PROBABILITY = 0.15


@attrs.frozen
class Prediction:
    value: Any
    token: str
    probability: float
    seconds: float | None = None
    """How long the call took when it ended so."""

    def saving(self, elapsed: float, model_seconds: float) -> float:
        """A right branch hides the rest of the tool's time, or the model's if that is shorter."""
        left = model_seconds if self.seconds is None else max(self.seconds - elapsed, elapsed)
        return self.probability * min(left, model_seconds)


class Predictor:
    def __init__(self) -> None:
        self._seen: Recent[tuple[str, str], deque[Prediction]] = Recent(_REMEMBERED_CALLS)

    def observe(self, call: Call, value: Any, token: str, seconds: float) -> None:
        try:
            ending = Prediction(private_copy(value), token, 1.0, seconds)
        except NotPlain:
            return
        for key in _keys(call):
            self._seen.touch(key, lambda: deque(maxlen=_REMEMBERED_ENDINGS)).appendleft(ending)

    def predict(self, call: Call, silence: str) -> Iterable[Prediction]:
        """`silence` is the token of a command that succeeds and prints nothing."""
        if command_of(call) is not None and _keys(call)[0] not in self._seen:
            yield Prediction(Output(), silence, _SILENT_SUCCESS)
        for key in _keys(call):
            endings = list(self._seen.get(key, ()))
            weights = [_FADE**age for age in range(len(endings))]
            for ending in endings:
                same = sum(
                    w for w, e in zip(weights, endings, strict=True) if e.token == ending.token
                )
                yield attrs.evolve(ending, probability=same / (sum(weights) + _NOVELTY[key[0]]))


def _keys(call: Call) -> list[tuple[str, str]]:
    return [("call", key_of(call)), ("shape", shape_of(call))]


def rank(
    predictions: Iterable[Prediction], elapsed: float, model_seconds: float
) -> list[Prediction]:
    """The distinct ones that are worth a request, by the time that each is expected to save."""
    likeliest: dict[str, Prediction] = {}
    for prediction in sorted(predictions, key=lambda each: -each.probability):
        if prediction.probability >= _LEAST_PROBABILITY:
            likeliest.setdefault(prediction.token, prediction)
    return sorted(likeliest.values(), key=lambda each: -each.saving(elapsed, model_seconds))
