"""A model as a folder: arrays, JSON and ONNX, never pickle, under a manifest of checksums."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.calibration import Levels, Scale
from detector.layers.encoder import Encoder
from detector.layers.glance import Glance
from detector.layers.latent import LatentClassifier
from detector.layers.perplexity import PerplexityFilter
from detector.layers.runtime import Onnx
from detector.screen import Screen

SHIPPED = Path(__file__).parent / "model"
FORMAT_VERSION = 2


class ModelError(Exception):
    """A model cannot be loaded, or does not work."""


@dataclass(frozen=True)
class Model:
    screen: Screen
    encoder: Encoder
    scales: tuple[Scale, ...]
    """By head."""
    latent_map: dict[str, list[tuple[float, float]]]
    """Where a sample of each cluster of training windows lies."""


def save(model: Model, folder: Path, provenance: Mapping[str, object]) -> None:
    calibration = {"scales": [asdict(scale) for scale in model.scales], "latent_map": model.latent_map}
    files = {
        "latent.npz": _pack(asdict(model.screen.latent)),
        "perplexity.npz": _pack(asdict(model.screen.perplexity)),
        "glance.onnx": _content(model.screen.glance.network),
        "words.npz": _pack({"words": model.screen.glance.words}),
        "heads.npz": _pack({"weights": model.encoder.weights, "biases": model.encoder.biases}),
        "encoder.onnx": _content(model.encoder.network),
        "tokenizer.json": model.encoder.vocabulary.encode(),
        "calibration.json": json.dumps(calibration).encode(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = {"format_version": FORMAT_VERSION, "sha256": checksums, **provenance}
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def load(folder: Path) -> tuple[Model, str]:
    """The model, and a version that changes with any byte of it."""
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        if manifest["format_version"] != FORMAT_VERSION:
            raise ModelError(
                f"the model in {folder} has format {manifest['format_version']}, "
                f"and this release reads format {FORMAT_VERSION}"
            )
        checksums = manifest["sha256"]

        def checked(name: str) -> Path:
            with (folder / name).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != checksums[name]:
                    raise ModelError(f"{folder / name} is damaged: its checksum is not the one in manifest.json")
            return folder / name

        def read(name: str) -> bytes:
            return checked(name).read_bytes()

        calibration = json.loads(read("calibration.json"))
        screen = Screen(
            LatentClassifier(**_unpack(read("latent.npz"))),
            PerplexityFilter(**_unpack(read("perplexity.npz"))),
            Glance(checked("glance.onnx"), **_unpack(read("words.npz"))),
        )
        model = Model(
            screen,
            Encoder(checked("encoder.onnx"), read("tokenizer.json").decode(), **_unpack(read("heads.npz"))),
            tuple(_scale(**scale) for scale in calibration["scales"]),
            {name: [(x, y) for x, y in points] for name, points in calibration["latent_map"].items()},
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder} holds no readable model ({type(error).__name__}: {error})") from error
    return model, hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()[:12]


def _scale(injection: dict[str, float], gibberish: dict[str, float], **rest: Any) -> Scale:
    return Scale(Levels(**injection), Levels(**gibberish), **rest)


def _content(network: Onnx) -> bytes:
    return network.read_bytes() if isinstance(network, Path) else network


def _pack(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    packed = io.BytesIO()
    np.savez_compressed(packed, **_with_floats_as(np.float16, arrays))
    return packed.getvalue()


def _unpack(content: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return _with_floats_as(np.float32, arrays)


def _with_floats_as(precision: type, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    return {name: array.astype(precision) if array.dtype.kind == "f" else array for name, array in arrays.items()}
