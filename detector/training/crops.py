"""Batches for the encoder, cropped as the cascade will crop them: around what the screen suspects."""

import random

import numpy as np
from scipy.special import expit

from detector.cascade import CONTEXT
from detector.layers.encoder import load_tokenizer
from detector.screen import Screen
from detector.training.composer import Composer
from detector.training.marks import Example, Mark
from detector.training.tagging import PADDING, Batch
from detector.windows import sentence_bounds

_MAX_TOKENS = 128
_HIDDEN_SHARE = 0.04
_MARGINS = (0, CONTEXT, CONTEXT, CONTEXT, 2 * CONTEXT)


class Crops:
    def __init__(self, composer: Composer, screen: Screen, vocabulary: str, size: int) -> None:
        self._composer, self._screen, self._size = composer, screen, size
        self._tokenizer = load_tokenizer(vocabulary)
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._unknown = self._tokenizer.token_to_id("<unk>") or self._tokenizer.token_to_id("[UNK]") or 0

    def draw(self, seed: str, step: int) -> Batch:
        rng = random.Random(f"{seed}/{step}")
        rows = []
        for example in (self._instructive(rng) for _ in range(self._size)):
            encoding = self._tokenizer.encode(example.text)
            marks = example.marks[[end - 1 for _, end in encoding.offsets[1:-1]]].tolist()
            rows.append((encoding.ids, [PADDING, *marks, PADDING], example.head))
        return Batch.of(rows).with_hidden(_HIDDEN_SHARE, self._unknown, rng.getrandbits(32))

    def _instructive(self, rng: random.Random) -> Example:
        """Blatant attacks, and benign text that the screen would never pass on, are mostly skipped."""
        while True:
            example, suspicion = self._crop(self._composer.draw(rng), rng)
            chance = 0.1 + 0.3 * expit(4 - suspicion) if example.marks.any() else 0.04 + expit(suspicion + 1)
            if rng.random() < chance:
                return example

    def _crop(self, example: Example, rng: random.Random) -> tuple[Example, float]:
        """A suspect sentence with or without its context, and how suspect it is."""
        bounds = sentence_bounds(example.text)
        impression = self._screen.look(example.text, bounds, example.head)
        suspicion = np.maximum(impression.suspicion, impression.oddness)
        hostile = example.hostile_shares(bounds)
        odds = np.exp(0.6 * (suspicion - suspicion.max())) * (hostile + 0.02 if hostile.any() else 1)
        (sentence,) = rng.choices(range(len(odds)), odds.tolist())
        margin = max(_MARGINS) if Mark.SOMEWHERE in example.marks else rng.choice(_MARGINS)
        return example.around(bounds, sentence, margin), float(suspicion[sentence])
