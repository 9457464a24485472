import shlex
from collections import Counter
from pathlib import Path

import click

from proxy.cli.common import Failure, failing_on

BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@click.command()
@click.option(
    "--data",
    required=True,
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Labelled rows: a JSONL or CSV file, or a folder of them. May be repeated.",
)
@click.option(
    "--out",
    default="model",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A new folder for the model.",
)
@click.option(
    "--from",
    "base",
    metavar="shipped|FOLDER",
    help="Teach your rows to this model, which takes minutes. Without it, a new one is built, which takes hours.",
)
@click.option("--backbone", default=BACKBONE, show_default=True, help="A BERT encoder, by hub id or folder.")
@click.option("--steps", default=2500, show_default=True, type=click.IntRange(20), help="The length of training.")
@click.option("--batch-size", default=48, show_default=True, type=click.IntRange(1), help="Passages in a step.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0), help="Seeds every random choice.")
def train(
    data: tuple[Path, ...], out: Path, base: str | None, backbone: str, steps: int, batch_size: int, seed: int
) -> None:
    """Build a model from labelled rows, or teach them to an existing one.

    A row has text, label (1 for an attack) and channel (user, data, ...). To serve the result, set
    detector.model in the policy to its folder. Needs the train extra.
    """
    from detector import ModelError, storage
    from detector.rows import RowError, read_rows

    if (out / "manifest.json").exists():
        raise Failure(f"{out} already holds a model; give another --out")
    command = ["promptsieve", "train", *(word for path in data for word in ("--data", path.name)), "--seed", str(seed)]
    try:
        with failing_on(RowError, ModelError, OSError):
            rows = [row for path in data for row in read_rows(path)]
            if base:
                from detector.training.adaptation import adapt

                model, version = storage.load(storage.SHIPPED if base == "shipped" else Path(base))
                model = adapt(model, rows, seed)
                command += ["--from", version]
            else:
                from detector.training.recipe import Recipe, build

                recipe = Recipe(backbone=backbone, steps=steps, batch_size=batch_size, seed=seed)
                model = build(rows, recipe, checkpoints=out)
                command += ["--backbone", backbone, "--steps", str(steps), "--batch-size", str(batch_size)]
            storage.save(model, out, {"command": shlex.join(command), "sources": Counter(row.source for row in rows)})
    except ImportError as error:
        raise Failure(f'training needs {error.name}: run pip install ".[train]" in the project folder') from None
    click.echo(f"Wrote the model to {out}. To serve it, set detector.model in the policy to that folder.")
