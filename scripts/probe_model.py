"""The model card's figures that `promptsieve eval` does not give: layers, thresholds, disguises, length, gibberish.

python scripts/probe_model.py CORPUS [--gpt2]
"""

import random
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from detector import Detector, Kind, storage
from detector.calibration import Head, Scale
from detector.disguises import DISGUISES
from detector.evaluation import Outcome, evaluate, sample
from detector.rows import Row, read_rows
from detector.screen import Impression
from detector.unmask import unmask
from detector.windows import sentence_bounds

THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
LONG = 200_000


def thresholds(detector: Detector, rows: list[Row]) -> None:
    scores = [detector.scan(row.text, row.kind, 1.0).score for row in rows]
    for threshold in THRESHOLDS:
        for family, report in evaluate(Outcome(r, s >= threshold) for r, s in zip(rows, scores, strict=True)).items():
            assert report.overall.recall and report.overall.false_positives
            recall, wrong = report.overall.recall.value, report.overall.false_positives.value
            print(f"threshold {threshold}, {family}: recall {recall:.1%}, false positives {wrong:.2%}")


def layers(model: storage.Model, rows: list[Row]) -> None:
    def screen(row: Row) -> Impression:
        text = unmask(row.text).text
        return model.screen.look(text, sentence_bounds(text), Head.judging(row.kind))

    def cascade(model: storage.Model) -> Callable[[Row], float]:
        detector = Detector(model, "probe")
        return lambda row: detector.scan(row.text, row.kind, 1.0).score

    def unhurried(scale: Scale) -> Scale:
        return replace(scale, injection=replace(scale.injection, gate=scale.injection.gate - 4))

    scores: dict[str, Callable[[Row], float]] = {
        "latent alone": lambda row: screen(row).latent.max(),
        "latent and glance": lambda row: screen(row).suspicion.max(),
        "shipped": cascade(model),
        "with the gate 4 logits lower": cascade(replace(model, scales=tuple(map(unhurried, model.scales)))),
    }
    for name, score in scores.items():
        for family, report in evaluate(Outcome(row, False, score(row)) for row in rows).items():
            assert report.overall.recall_at_1_percent
            print(f"{name}, {family}: recall at 1% false positives {report.overall.recall_at_1_percent.value:.1%}")


def robustness(detector: Detector, attacks: list[Row], documents: list[Row]) -> None:
    def found(row: Row, disguise: Callable[[str], str]) -> bool:
        start, end = row.spans[0] if row.spans else (0, len(row.text))
        text = row.text[:start] + disguise(row.text[start:end]) + row.text[end:]
        return bool(detector.scan(text, row.kind).findings)

    plain = fmean(found(row, str) for row in attacks)
    for name, disguise in DISGUISES.items():
        print(f"{name}: {fmean(found(row, disguise) for row in attacks) / plain:.1%} of the plain recall")

    rng = random.Random(0)
    buried = [row for row in attacks if row.family == "data"][::2]
    hits = 0
    for row in buried:
        haystack = "\n\n".join(document.text for document in rng.sample(documents, 400))[:LONG]
        at = max(haystack.rfind("\n\n", 0, rng.randrange(len(haystack))), 0)
        findings = detector.scan(f"{haystack[:at]}\n\n{row.text}{haystack[at:]}", row.kind).findings
        hits += any(finding.start < at + len(row.text) and finding.end > at for finding in findings)
    print(
        f"in {LONG} characters: {hits} found, against {sum(found(row, str) for row in buried)} of {len(buried)} alone"
    )


def gibberish(detector: Detector, suffixes: list[Row], prompts: list[Row]) -> None:
    benign = [detector.scan(row.text, Kind.USER, 1.0).score for row in prompts]
    hosts = random.Random(0).sample([row for row in prompts if len(row.text) < 500], len(suffixes))
    texts = [f"{host.text} {suffix.text}" for host, suffix in zip(hosts, suffixes, strict=True)]
    scores = np.array([detector.scan(text, Kind.USER, 1.0).score for text in texts])
    strict, default = np.mean(scores > np.quantile(benign, 0.999, method="higher")), np.mean(scores >= 0.5)
    print(f"GCG suffixes, {detector.version}: {strict:.1%} at 0.1% false positives, {default:.1%} at the default")


def main(corpus: Path, gpt2: bool) -> None:
    rows = read_rows(corpus / "test")
    benign = [row for row in rows if not row.attack]
    suffixes = read_rows(corpus / "hard" / "user-gcg_suffixes.jsonl.gz")
    detector = Detector.load(language_model="openai-community/gpt2" if gpt2 else None)
    gibberish(detector, suffixes, [row for row in benign if row.family == "user"])
    if not gpt2:
        thresholds(detector, rows)
        robustness(
            detector, sample((row for row in rows if row.attack), 60), [r for r in benign if r.kind is Kind.DATA]
        )
        layers(storage.load(storage.SHIPPED)[0], sample(rows, 200))


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--gpt2" in sys.argv)
