"""Packs wordkiln and its installed dependencies for `spark.archives`.

A virtual environment would not do, because it names the path and the Python that it was made with.
"""

import io
import sys
import tarfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wordkiln.errors import InputError

_PACKAGE = Path(__file__).parents[2]
_PYTHON = f"""\
#!/bin/sh
here=$(cd "$(dirname "$0")/.." && pwd -P)
export PYTHONPATH="$here/packages${{PYTHONPATH:+:$PYTHONPATH}}" PYTHONNOUSERSITE=1
exec "${{WORDKILN_PYTHON:-python{sys.version_info.major}.{sys.version_info.minor}}}" "$@"
""".encode()


def pack_environment(archive: Path, extra: str = "") -> None:
    if ":/" in str(archive) or not archive.name.endswith((".tar.gz", ".tgz")):
        advice = "name a local file that ends in .tar.gz"
        raise InputError(f"cannot pack into {archive}", advice)
    try:
        packages = sorted({name for name, _ in _dependencies("wordkiln", extra, set())})
    except metadata.PackageNotFoundError as error:
        advice = f"install wordkiln here with the extra `{extra}`" if extra else "install it"
        raise InputError(f"{error.name} is not installed", advice) from None
    archive.parent.mkdir(parents=True, exist_ok=True)
    draft = archive.with_name(f".{archive.name}")  # a job may start while this is written
    python = tarfile.TarInfo("bin/python")
    python.size, python.mode = len(_PYTHON), 0o755
    try:
        with tarfile.open(draft, "w:gz", compresslevel=1, dereference=True) as tar:
            tar.addfile(python, io.BytesIO(_PYTHON))
            tar.add(_PACKAGE, "packages/wordkiln")
            for name in packages:
                for file, path in _installed_files(name):
                    tar.add(file, f"packages/{path}")
        draft.replace(archive)
    finally:
        draft.unlink(missing_ok=True)


def _dependencies(name: str, extra: str, found: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Add each (package, extra) that this one needs. The cluster has its own pyspark."""
    for needed in map(Requirement, metadata.requires(name) or []):
        own = canonicalize_name(needed.name)
        if own != "pyspark" and (not needed.marker or needed.marker.evaluate({"extra": extra})):
            for new in {(own, each) for each in ("", *needed.extras)} - found:
                found.add(new)
                _dependencies(*new, found)
    return found


def _installed_files(name: str) -> Iterator[tuple[Path, str]]:
    package = metadata.distribution(name)
    if not package.files or (package.read_text("INSTALLER") or "").strip() == "conda":
        cause = f"{name} was not installed from a wheel, so its libraries cannot be packed"
        raise InputError(cause, "install wordkiln with pip, in a new virtual environment")
    for path in package.files:
        file = Path(path.locate())
        if ".." not in path.parts and file.is_file():  # the others are scripts in bin/
            yield file, path.as_posix()
