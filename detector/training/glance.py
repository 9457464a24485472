"""Train the glance on whole examples."""

import random

import torch
from torch import Tensor
from torch.nn import Embedding, Linear, Module, ModuleList, ReLU, Sequential
from torch.nn.functional import embedding, pad, relu

from detector.calibration import Head
from detector.layers.glance import word_ids
from detector.layers.terms import terms
from detector.training.composer import Composer
from detector.training.optimising import Course, Trainer
from detector.training.precision import fastest_precision
from detector.training.tagging import Batch, label_loss
from detector.training.words import Words

# Each convolution takes in a word and the two at this distance, so together they see 15 words to either side.
DILATIONS = (1, 2, 4, 8)
_WIDTH = 96
# The commonest words get a vector of their own on top, since their meaning alone says little of their part.
_COMMONEST = 1_000
_RATE = 3e-3
_TOKENS_AT_ONCE = 4_096
_MAX_WORDS = 400
# Noise in the vectors stands in for the synonyms that training lacks.
_NOISE, _HIDDEN_SHARE = 0.65, 0.15


class GlanceNetwork(Module):
    _vectors: Tensor
    _ranks: Tensor

    def __init__(self, words: Words) -> None:
        super().__init__()
        self.words = words.hashes
        ranks = torch.from_numpy(-words.counts).argsort(stable=True).argsort() + 2
        # Rank 0 is every uncommon word's, and rank 1 that of the id after the last, for unknown words.
        self.register_buffer("_ranks", pad(ranks * (ranks < _COMMONEST), (0, 1), value=1), persistent=False)
        self.register_buffer("_vectors", pad(torch.from_numpy(words.vectors), (0, 0, 0, 1)), persistent=False)
        self._meaning = Sequential(Linear(words.vectors.shape[1], 2 * _WIDTH), ReLU(), Linear(2 * _WIDTH, _WIDTH))
        self._own = Embedding(_COMMONEST, _WIDTH)
        torch.nn.init.zeros_(self._own.weight)
        self.convolutions = [Linear(3 * _WIDTH, _WIDTH) for _ in DILATIONS]
        self._registered = ModuleList(self.convolutions)
        self.exit = Linear(_WIDTH, len(Head))

    def embed(self, ids: Tensor, noise: float = 0) -> Tensor:
        """The export works this out for every id, and keeps only the table."""
        vectors = self._vectors[ids]
        meaning = self._meaning(vectors + noise * torch.randn_like(vectors))
        embedded: Tensor = meaning + self._own(self._ranks[ids]).to(meaning.dtype)
        return embedded

    def forward(self, ids: Tensor, lengths: Tensor, noise: float = 0) -> Tensor:
        within = (torch.arange(ids.shape[1], device=ids.device) < lengths[:, None])[..., None]
        distinct, places = ids.unique(return_inverse=True)  # type: ignore[no-untyped-call]
        with fastest_precision(ids.device):
            states = embedding(places, self.embed(distinct, noise))
            for convolution, reach in zip(self.convolutions, DILATIONS, strict=True):
                # As a product of matrices, which a CPU trains several times faster than a convolution.
                wide = pad(states * within, (0, 0, reach, reach))
                states = states + relu(convolution(torch.cat([wide[:, : -2 * reach], states, wide[:, 2 * reach :]], 2)))
            logits: Tensor = self.exit(states)
        return logits.float()


def draw_examples(composer: Composer, words: Words, size: int, seed: str, step: int) -> Batch:
    rng = random.Random(f"{seed}/{step}")
    rows = []
    for example in (composer.draw(rng) for _ in range(size)):
        found = terms(example.text)
        marks = example.marks[found.word_offsets]
        start = max(int(marks.argmax()) - _MAX_WORDS // 2, 0)
        kept = slice(start, start + _MAX_WORDS)
        rows.append((word_ids(words.hashes, found.words[kept]), marks[kept], example.head))
    return Batch.of(rows).with_hidden(_HIDDEN_SHARE, len(words.hashes), rng.getrandbits(32))


def fit_glance(words: Words, course: Course) -> GlanceNetwork:
    network = GlanceNetwork(words)
    trainer = Trainer(network, course, _RATE, _TOKENS_AT_ONCE)
    trainer.run(lambda batch: label_loss(network(batch.ids, batch.lengths, _NOISE), batch))
    return network
