"""Build a whole model from labelled rows."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path

import torch

from detector.layers.encoder import load_tokenizer
from detector.progress import progress
from detector.rows import Row
from detector.screen import Screen
from detector.storage import Model
from detector.training.backbone import load_backbone, trim_vocabulary
from detector.training.composer import Composer
from detector.training.corpus import gather, split
from detector.training.crops import Crops
from detector.training.encoder import distil, fine_tune
from detector.training.export import export_encoder, export_glance
from detector.training.gibberish import Gibberish
from detector.training.glance import draw_examples, fit_glance
from detector.training.latent import fit_latent
from detector.training.network import Network
from detector.training.optimising import Course
from detector.training.perplexity import fit_perplexity
from detector.training.tagging import Batch
from detector.training.thresholds import fit_scales
from detector.training.words import gather_words
from detector.unmask import unmask

_LATENT_EXAMPLES_PER_STEP = 160
_GLANCE_STEPS_PER_STEP = 6
_SUFFIXES = 100_000
_RANGE_EXAMPLES = 1_000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    backbone: str
    steps: int
    batch_size: int
    seed: int


def build(rows: list[Row], recipe: Recipe, checkpoints: Path) -> Model:
    """An interrupted build goes on from its last checkpoints, if its rows and recipe are the same."""
    checkpoints.mkdir(parents=True, exist_ok=True)
    identity = sha256(repr((recipe, [(row.text, row) for row in rows])).encode()).hexdigest()[:12]

    def course(name: str, steps: int, draw: Callable[[str, int], Batch]) -> Course:
        checkpoint = checkpoints / f"checkpoint-{identity}-{name.lower()}.pt"
        return Course(name=name, steps=steps, draw=partial(draw, f"{recipe.seed}/{name}"), checkpoint=checkpoint)

    training, left_out = split(gather(rows))
    rng = random.Random(recipe.seed)
    gibberish = Gibberish.from_tokenizers()
    composer = Composer(training, gibberish)
    texts = [unmask(row.text).text for row in progress(training, "Reading")]

    benign = (text for text, row in zip(texts, training, strict=True) if not row.attack)
    suffixes = gibberish.monolingual()
    perplexity = fit_perplexity(benign, (suffixes.draw(rng) for _ in range(_SUFFIXES)))

    # The latent classifier only nominates. Telling an attack from its look-alikes is left to the networks.
    plain = Composer(training, None, look_alikes=0.7)
    examples = (plain.draw(rng) for _ in progress(range(_LATENT_EXAMPLES_PER_STEP * recipe.steps), "Windows"))
    latent, latent_map = fit_latent(examples, recipe.seed)

    bert, vocabulary = load_backbone(recipe.backbone)
    words = gather_words(bert, load_tokenizer(vocabulary), texts)
    draw = partial(draw_examples, composer, words, 2 * recipe.batch_size)
    glance = fit_glance(words, course("Glance", _GLANCE_STEPS_PER_STEP * recipe.steps, draw))
    screen = Screen(
        latent, perplexity, export_glance(glance, draw_examples(composer, words, _RANGE_EXAMPLES, "ranges", 0))
    )

    vocabulary = trim_vocabulary(bert, vocabulary, texts)
    crops = Crops(composer, screen, vocabulary, recipe.batch_size)
    torch.manual_seed(recipe.seed)
    tuned = Network(bert)
    fine_tune(tuned, course("Teacher", recipe.steps, crops.draw))
    student = distil(tuned, export_encoder(tuned, vocabulary), course("Encoder", recipe.steps, crops.draw))

    model = fit_scales(Model(screen, export_encoder(student, vocabulary), (), latent_map), left_out)
    for checkpoint in checkpoints.glob(f"checkpoint-{identity}-*.pt"):
        checkpoint.unlink()
    return model
