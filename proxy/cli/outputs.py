"""The files that commands write."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from proxy.cli.common import Failure, failing_on

OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


def _not_rows(_context: click.Context, _option: click.Parameter, file: Path | None) -> Path | None:
    """`--json rows.jsonl` is an easy slip, and would overwrite the rows."""
    if file and file.is_file() and file.suffix.lower() != ".json":
        raise click.BadParameter(f"{file} would be overwritten; name a new file, or one that ends in .json")
    return file


json_option = click.option(
    "--json", "json_file", type=OUTPUT_FILE, callback=_not_rows, help="Also write the figures to this file."
)


def check_output(out: Path, inputs: Iterable[Path | None]) -> None:
    """Before the work, which can take minutes."""
    if not out.parent.is_dir():
        raise Failure(f"cannot write {out}: there is no folder {out.parent}")
    if out.exists() and any(file and out.samefile(file) for file in inputs):
        raise Failure(f"--out would overwrite {out}, which is also an input; name another file")


def write_output(out: Path, text: str, *, private: bool = False) -> None:
    try:
        descriptor = os.open(out, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600 if private else 0o666)
        with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
            if private and out.is_file():
                os.fchmod(descriptor, 0o600)
            stream.write(text)
    except OSError as error:
        raise Failure(f"cannot write {out}: {error.strerror}") from None


def write_json(file: Path, document: dict[str, Any]) -> None:
    with failing_on(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"schema_version": 1, **document}, indent=2) + "\n")
