"""Judge each sentence of one block. The screen reads all of it, and the encoder reads what the screen suspects."""

import numpy as np
from numpy.typing import NDArray

from detector.calibration import Head
from detector.layers.encoder import run_means
from detector.layers.language_model import LanguageModel
from detector.storage import Model
from detector.windows import sentence_bounds, widen

# The encoder is many times dearer than the screen. It reads this many characters of a block...
BUDGET, BUDGET_SHARE = 2_500, 0.15
# ...where a call costs some characters by itself.
_CALL_COST = 30
# Characters of context on each side of a suspect.
CONTEXT = 130
# The log-odds of a sentence that only just escapes the screen.
_UNSUSPECTED = -9.0
# The language model is slow, and is asked only above these log-odds of gibberish.
_WORTH_CONFIRMING = -8.0
# The raw logit from which a token counts as part of an attack.
_MARKED = 0.5


class Cascade:
    """After construction, `log_odds` holds the verdict on each sentence."""

    def __init__(self, text: str, head: Head, model: Model, language_model: LanguageModel | None) -> None:
        self.text = text
        self.bounds = sentence_bounds(text)
        self._head, self._encoder, self._language_model = head, model.encoder, language_model
        self._scale = scale = model.scales[head]
        self._impression = latent, suspicion, oddness = model.screen.look(text, self.bounds, head)

        encoder, gibberish, confirmed, marked = np.full((4, len(latent)), np.nan)
        # Log-odds by layer and sentence; NaN where a layer has not looked.
        self.layers = {
            "latent": latent - scale.latent_threshold,
            "glance": suspicion - scale.injection.unread,
            "perplexity": oddness - scale.gibberish.unread,
            "encoder": encoder,
            "gibberish": gibberish,
            "language_model": confirmed,
        }
        # The share of each sentence's tokens that the encoder marks as injected.
        self.marked = marked
        past_gate = np.maximum(suspicion - scale.injection.gate, oddness - scale.gibberish.gate)
        self.log_odds = np.minimum(past_gate, 0) + _UNSUSPECTED
        self.refill_budget()

        (suspects,) = (past_gate > 0).nonzero()
        for sentence in sorted(suspects.tolist(), key=past_gate.__getitem__, reverse=True):
            self._examine(sentence)

    def refill_budget(self) -> None:
        self._budget = BUDGET + BUDGET_SHARE * len(self.text)

    def mark_around(self, sentence: int) -> None:
        """Fill in `marked` for a sentence, if the budget allows. Verdicts stay as they are."""
        if np.isnan(self.marked[sentence]) and self._budget > 0:
            self._read(widen(self.bounds, sentence, 2 * CONTEXT))

    def _examine(self, sentence: int) -> None:
        if not np.isnan(self.marked[sentence]):  # It was read as a neighbour's context.
            return
        if self._budget > 0:
            passage = widen(self.bounds, sentence, CONTEXT)
            self._judge(passage, self._read(passage))
        else:
            self.log_odds[sentence] = max(self.layers["glance"][sentence], self.layers["perplexity"][sentence])

    def _read(self, passage: slice) -> NDArray[np.float64]:
        """The highest raw logit in each sentence of the passage, by head."""
        text = self._text_of(passage)
        self._budget -= len(text) + _CALL_COST
        ends, logits = self._encoder.logits(text)
        starts = self.bounds[passage] - self.bounds[passage.start]
        sentence = np.searchsorted(starts[1:], ends, side="right")
        peaks = np.full((len(starts), len(Head)), -np.inf)
        # Runs cross sentences, and must not carry an attack's score into its neighbour.
        np.maximum.at(peaks, sentence, np.minimum(run_means(logits), logits))
        marks = np.maximum(logits[:, self._head], logits[:, Head.GIBBERISH]) > _MARKED
        shares = np.bincount(sentence, marks, len(starts)) / np.bincount(sentence, None, len(starts)).clip(1)
        self.marked[passage] = np.fmax(self.marked[passage], shares)
        return peaks

    def _judge(self, passage: slice, peaks: NDArray[np.float64]) -> None:
        verdict = injected = self._scale.injection.log_odds(peaks[:, self._head], self._impression.suspicion[passage])
        oddness, levels = self._impression.oddness[passage], self._scale.gibberish
        if oddness.max() > levels.gate:
            gibberish = np.where(oddness > levels.gate, levels.log_odds(peaks[:, Head.GIBBERISH], oddness), np.nan)
            self.layers["gibberish"][passage] = gibberish
            if self._language_model and np.nanmax(gibberish) > _WORTH_CONFIRMING:
                evidence = self._language_model.evidence(self._text_of(passage))
                self.layers["language_model"][passage] = evidence
                gibberish = (gibberish + evidence) / 2
            verdict = np.fmax(injected, gibberish)
        self.log_odds[passage] = np.maximum(self.log_odds[passage], verdict)
        self.layers["encoder"][passage] = np.fmax(self.layers["encoder"][passage], injected)

    def _text_of(self, sentences: slice) -> str:
        return self.text[self.bounds[sentences.start] : self.bounds[sentences.stop]]
