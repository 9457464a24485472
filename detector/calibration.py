"""One scale for every layer and kind: log-odds, where 0 is the default threshold."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detector.findings import Kind


class Head(IntEnum):
    """What a layer is asked. A request is ordinary from a user, and suspect from a web page."""

    USER = 0
    DATA = 1
    GIBBERISH = 2

    @classmethod
    def judging(cls, kind: Kind) -> "Head":
        return cls.USER if kind in (Kind.USER, Kind.SYSTEM) else cls.DATA


@dataclass(frozen=True)
class Levels:
    """Where the answers to one question are acted on, in raw logits."""

    gate: float
    """A sentence that the screen puts above this goes to the encoder."""
    unread: float
    """Beyond the encoder's budget, one above this is flagged unread."""
    threshold: float
    """On the encoder's logit with the screen's vote."""
    unit: float
    """How many of those make one unit of log-odds."""

    def vote(self, screened: ArrayLike) -> NDArray[np.float64]:
        """What the screen adds to the encoder's logit."""
        return np.asarray(0.3 * np.subtract(screened, self.gate).clip(-5, 6), np.float64)

    def log_odds(self, read: NDArray[np.float64], screened: NDArray[np.float64]) -> NDArray[np.float64]:
        return (read + self.vote(screened) - self.threshold) / self.unit


@dataclass(frozen=True)
class Scale:
    """One head's levels, as fitted on sources that training left out."""

    injection: Levels
    gibberish: Levels
    latent_threshold: float
    """Where the latent classifier alone would flag. It only puts that layer's evidence on the common scale."""
    attack_scores: tuple[float, ...]
    """Percentiles of the scores of left-out attacks."""


def to_score(log_odds: float) -> float:
    return 1 / (1 + math.exp(-max(min(log_odds, 36), -36)))
