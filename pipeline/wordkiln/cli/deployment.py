"""Commands that prepare a job without a checkout: `init` and `pack`."""

import sys
from pathlib import Path

import click

from wordkiln.config.presets import all_presets
from wordkiln.engines.spark.archive import pack_environment
from wordkiln.errors import InputError

_CHECKOUT_PYTHON = ".venv/bin/python"


@click.command(short_help="Print a settings file, Spark properties or a launcher.")
@click.argument("preset", required=False)
def init(preset: str | None) -> None:
    """Print PRESET, to save and edit. Without PRESET, list them.

    For example: wordkiln init retrain > retrain.toml
    """
    presets = all_presets()
    if preset is None:
        for name, file in presets.items():
            click.echo(f"{name:<12} {file.name}")
    elif chosen := presets.get(Path(preset).stem.lower()):
        text = chosen.read_text(encoding="utf-8")
        click.echo(text.replace(_CHECKOUT_PYTHON, sys.executable), nl=False)
    else:
        raise InputError(f"there is no preset {preset!r}", f"choose from {', '.join(presets)}")


@click.command(short_help="Pack wordkiln and its dependencies for Spark's executors.")
@click.argument("archive", metavar="[FILE.tar.gz]", default="dist/wordkiln-env.tar.gz")
@click.option("--transformers", is_flag=True, help="Add that extra, for a teacher or an encoder.")
def pack(archive: str, transformers: bool) -> None:
    """Write the archive that the Spark presets name, or FILE.tar.gz.

    It has the packages as they are installed here, with those of the extras spark, evaluation,
    faiss, hub and wordpiece. It has neither Python nor Spark itself.
    """
    pack_environment(Path(archive), "transformers" if transformers else "")
    click.echo(archive)
