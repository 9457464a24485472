"""The second opinion: a small fine-tuned encoder that marks each token of a passage as injected or not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from detector.layers.runtime import Onnx, Runner, load_network
from detector.windows import Indices

# A verdict rests on a run of this many tokens, so that no single word can raise it.
RUN = 6
_MAX_TOKENS = 512


@dataclass(frozen=True)
class Encoder:
    network: Onnx
    """From token ids to their last states."""
    vocabulary: str
    """A tokenizer, as JSON."""
    weights: NDArray[np.float32]
    """By head and hidden unit."""
    biases: NDArray[np.float32]

    @cached_property
    def run(self) -> Runner:
        return load_network(self.network)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.vocabulary)

    def states(self, text: str) -> tuple[Indices, NDArray[np.float32]]:
        """The last character and the hidden state of each token.

        Passages run singly: quantisation is dynamic, so a batch would let one passage move another's score.
        """
        encoding = self._tokenizer.encode(text)
        parts = (encoding, *encoding.overflowing)
        ends = [end - 1 for part in parts for _, end in part.offsets[1:-1]]
        return np.array(ends, np.intp), np.concatenate([self.run(np.array(part.ids))[1:-1] for part in parts])

    def logits(self, text: str) -> tuple[Indices, NDArray[np.float32]]:
        """The last character of each token, and its logit by head."""
        ends, states = self.states(text)
        return ends, np.einsum("tu,hu->th", states, self.weights) + self.biases


def load_tokenizer(vocabulary: str) -> Tokenizer:
    tokenizer = Tokenizer.from_str(vocabulary)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)  # The rest is kept, as overflow.
    tokenizer.encode_special_tokens = True  # "<s>" in a text is text.
    return tokenizer


def run_means(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each token, the mean over the run around it."""
    width = min(RUN, len(logits))
    totals = np.zeros((len(logits) + 1, logits.shape[1]), np.float32)
    np.cumsum(logits, axis=0, out=totals[1:])
    starts = np.clip(np.arange(len(logits)) - width // 2, 0, len(logits) - width)
    return np.asarray((totals[starts + width] - totals[starts]) / max(width, 1), np.float32)
