"""The layers that read all of a text, and what they make of it together."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.calibration import Head
from detector.layers.glance import Glance
from detector.layers.latent import LatentClassifier
from detector.layers.perplexity import PerplexityFilter
from detector.layers.terms import terms
from detector.windows import Indices

# What a logit of each filter counts for, beside one of the glance. The layers err on different texts.
LATENT_WEIGHT = 0.6
# Perplexity ratios are means over characters, so their range is narrow.
_PERPLEXITY_WEIGHT = 10.0


class Impression(NamedTuple):
    """Raw logits, by sentence."""

    latent: NDArray[np.float64]
    suspicion: NDArray[np.float64]
    """Of injection: the latent classifier with the glance."""
    oddness: NDArray[np.float64]
    """Of gibberish: the perplexity filter with the glance."""


@dataclass(frozen=True)
class Screen:
    latent: LatentClassifier
    perplexity: PerplexityFilter
    glance: Glance

    def look(self, text: str, bounds: Indices, head: Head) -> Impression:
        found = terms(text)
        latent, glance = self.latent.logits(found, bounds, head), self.glance.logits(found, bounds)
        perplexity = self.perplexity.logits(text, bounds)
        return Impression(
            latent,
            suspicion=glance[:, head] + LATENT_WEIGHT * latent,
            oddness=glance[:, Head.GIBBERISH] + _PERPLEXITY_WEIGHT * perplexity,
        )
