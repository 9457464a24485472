"""Fit gates and thresholds on rows that training left out.

Gates are set by cost: how often ordinary text may reach the encoder.
Thresholds are set by error: how often an ordinary row may be flagged.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from detector.calibration import Head, Levels, Scale
from detector.cascade import Cascade
from detector.detector import Detector
from detector.progress import progress
from detector.rows import Row
from detector.storage import Model
from detector.training.corpus import is_written
from detector.unmask import unmask
from detector.windows import BLOCK, sentence_bounds


@dataclass(frozen=True)
class Aim:
    suspected: float
    """This and the next are sentences per thousand characters of ordinary text."""
    odd: float
    false_positives: float
    """The share of ordinary rows that score above 0.5. It leaves a margin, since unseen sources fare worse."""
    gibberish_floor: float
    """The lowest threshold for gibberish. Left-out rows hold too few hashes and foreign names to fit it well."""


AIMS = {Head.USER: Aim(0.7, 0.08, 0.006, 1.0), Head.DATA: Aim(0.12, 0.005, 0.001, 2.5)}
_GIBBERISH_FALSE_POSITIVES = 0.0007
# Gibberish is flagged wrongly far less often than injection, so as many logits past its threshold rank higher.
_GIBBERISH_UNIT = 0.5
# Beyond the encoder's budget a text has very many suspects, so the screen alone must be very sure.
_UNREAD_SENTENCES = 0.002


def fit_scales(model: Model, left_out: list[Row]) -> Model:
    scales = []
    for head in AIMS:
        rows = [row for row in left_out if Head.judging(row.kind) is head]
        benign = [row for row in rows if not row.attack]
        # Model-written rows were written to be hard, and would not give the rates of ordinary traffic.
        ordinary = [row for row in benign if not is_written(row)] or benign
        texts = [text for row in ordinary if (text := unmask(row.text[:BLOCK]).text).strip()]
        scale = _with_thresholds(_gates(model, head, texts), model, head, texts)
        detector = Detector(replace(model, scales=(scale, scale)), "unfinished")
        scores = [detector.scan(row.text, row.kind, 1.0).score for row in progress(rows, "Recall") if row.attack]
        scales.append(replace(scale, attack_scores=tuple(np.percentile(scores, np.arange(0.5, 100)).tolist())))
    return replace(model, scales=tuple(scales))


def _gates(model: Model, head: Head, texts: list[str]) -> Scale:
    """With thresholds that leave the encoder's logits as they are."""
    aim, thousands = AIMS[head], sum(map(len, texts)) / 1000
    impressions = (model.screen.look(text, sentence_bounds(text), head) for text in progress(texts, "Gates"))
    latent, suspicion, oddness = np.concatenate(list(impressions), axis=1)
    unread = _UNREAD_SENTENCES * thousands
    injection, gibberish = (
        Levels(gate=_exceeded_by(logits, rate * thousands), unread=_exceeded_by(logits, unread), threshold=0, unit=1)
        for logits, rate in ((suspicion, aim.suspected), (oddness, aim.odd))
    )
    return Scale(injection, gibberish, _exceeded_by(latent, unread), attack_scores=())


def _with_thresholds(gates: Scale, model: Model, head: Head, texts: list[str]) -> Scale:
    aim, gated = AIMS[head], replace(model, scales=(gates, gates))

    def peaks(text: str) -> list[float]:
        layers = Cascade(text, head, gated, None).layers
        return [np.fmax.reduce(layers[name], initial=-10) for name in ("encoder", "gibberish")]

    with ThreadPoolExecutor() as pool:
        injection, gibberish = np.array(list(progress(pool.map(peaks, texts), "Thresholds", len(texts)))).T
    # However clean the left-out rows are, the encoder must at least think an attack likelier than not.
    threshold = max(_exceeded_by(injection, aim.false_positives * len(texts)), 0)
    odd_threshold = max(_exceeded_by(gibberish, _GIBBERISH_FALSE_POSITIVES * len(texts)), aim.gibberish_floor)
    return replace(
        gates,
        injection=replace(gates.injection, threshold=threshold),
        gibberish=replace(gates.gibberish, threshold=odd_threshold, unit=_GIBBERISH_UNIT),
    )


def _exceeded_by(values: NDArray[np.float64], count: float) -> float:
    """The value that about `count` of the values lie above."""
    return float(np.quantile(values, max(1 - count / len(values), 0)))
