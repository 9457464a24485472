"""Teach a team's rows to a finished model, in minutes and without the corpus.

Only the linear parts move: the weight of each term, and the encoder's heads. They move just far enough to get
the new rows right, while the project's own rows, which ship in the package, hold everything else in place.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from detector.calibration import Head
from detector.cascade import CONTEXT
from detector.layers.encoder import run_means
from detector.layers.terms import TERMS
from detector.progress import progress
from detector.rows import Row, read_rows
from detector.screen import LATENT_WEIGHT
from detector.storage import Model
from detector.training.corpus import WRITTEN
from detector.training.marks import Example, Mark, marked
from detector.windows import BLOCK, sentence_bounds

_ANCHOR_ROWS = 1_000
_SENTENCES_PER_ROW = 4
# How far past a gate or threshold a new row should land, in raw logits.
_MARGIN = 2.0
# The cost of missing that margin, against that of moving an anchor as far.
_LESSON_WEIGHT = 30.0


class _Lesson(NamedTuple):
    sentence: Example
    passage: Example
    """The sentence in its context."""
    suspicion: float
    sign: int
    """What it should score: +1 high, -1 low, 0 as it does now."""


def adapt(model: Model, rows: list[Row], seed: int) -> Model:
    latent = model.screen.latent
    terms, heads = latent.weights.copy(), model.encoder.weights.copy()
    written = read_rows(WRITTEN)
    for head in sorted({Head.judging(row.kind) for row in rows}):
        anchors = random.Random(seed).sample([row for row in written if Head.judging(row.kind) is head], _ANCHOR_ROWS)
        lessons = [lesson for row in rows if Head.judging(row.kind) is head for lesson in _lessons(model, row, head)]
        lessons += [lesson._replace(sign=0) for row in anchors for lesson in _lessons(model, row, head)]
        levels, signs = model.scales[head].injection, np.array([lesson.sign for lesson in lessons])

        tfidf = [latent.tfidf(lesson.sentence.text) for lesson in lessons]
        pointers = np.cumsum([0, *(len(ids) for ids, _, _ in tfidf)])
        ids, _, values = (np.concatenate(column) for column in zip(*tfidf, strict=True))
        features = sparse.csr_array((LATENT_WEIGHT * values, ids, pointers), (len(lessons), TERMS))
        suspicion = np.array([lesson.suspicion for lesson in lessons])
        change = _nudge(features, suspicion - levels.gate, signs)
        terms[head] += change

        runs = [_telling_runs(model, lesson) for lesson in progress(lessons, head.name.capitalize())]
        counts, states = [len(part) for part in runs], np.concatenate(runs)
        logits = states @ heads[head] + model.encoder.biases[head]
        votes = levels.vote(suspicion + features @ change).repeat(counts)
        heads[head] += _nudge(states, logits + votes - levels.threshold, signs.repeat(counts))
    screen = replace(model.screen, latent=replace(latent, weights=terms))
    return replace(model, screen=screen, encoder=replace(model.encoder, weights=heads))


def _lessons(model: Model, row: Row, head: Head) -> Iterator[_Lesson]:
    """Of an attack, its most suspect injected sentence. Of a benign row, its most suspect few."""
    whole = Example.of(marked(row), head)
    for start in range(0, len(whole.text), BLOCK):
        example = whole.cut(start, start + BLOCK)
        bounds = sentence_bounds(example.text)
        suspicion = model.screen.look(example.text, bounds, head).suspicion
        hostile = example.hostile_shares(bounds) > 0.5
        ranked = [at for at in np.argsort(-suspicion) if hostile[at] == row.attack]
        for at in ranked[: 1 if row.attack else _SENTENCES_PER_ROW]:
            sentence, passage = (example.around(bounds, at, margin) for margin in (0, CONTEXT))
            yield _Lesson(sentence, passage, suspicion[at], 1 if row.attack else -1)


def _telling_runs(model: Model, lesson: _Lesson) -> NDArray[np.float32]:
    """The mean states of runs of tokens: all of them where none may score high, else every third."""
    ends, states = model.encoder.states(lesson.passage.text)
    runs = run_means(states)
    if lesson.sign > 0:
        runs = runs[lesson.passage.marks[ends] != Mark.BENIGN]
    return runs if lesson.sign < 0 else runs[::3]


def _nudge(
    features: NDArray[np.float32] | sparse.csr_array, before: NDArray[np.float64], signs: NDArray[np.intp]
) -> NDArray[np.float32]:
    """The least change of weights that takes each signed row from where it was to past the margin."""

    def cost(change: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        moved = features @ change.astype(np.float32)
        shortfall = np.maximum(_MARGIN - signs * (before + moved), 0) * (signs != 0)
        drift = moved * (signs == 0)
        total = _LESSON_WEIGHT * shortfall @ shortfall + drift @ drift + change @ change
        pull = (drift - _LESSON_WEIGHT * signs * shortfall).astype(np.float32)
        return float(total), 2 * (features.T @ pull + change)

    best = optimize.minimize(cost, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 300})
    return np.asarray(best.x, np.float32)
