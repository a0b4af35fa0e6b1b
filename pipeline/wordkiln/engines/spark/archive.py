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
from wordkiln.extras import TASK_EXTRAS

_PACKAGE = Path(__file__).parents[2]
_PYTHON = f"""\
#!/bin/sh
here=$(cd "$(dirname "$0")/.." && pwd -P)
export PYTHONPATH="$here/packages${{PYTHONPATH:+:$PYTHONPATH}}" PYTHONNOUSERSITE=1
# YARN sets HOME to /home/, where no model can be cached.
[ -w "$HOME" ] || [ -d "$HOME/.cache" ] || export XDG_CACHE_HOME="${{XDG_CACHE_HOME:-$PWD/cache}}"
exec "${{WORDKILN_PYTHON:-python{sys.version_info.major}.{sys.version_info.minor}}}" "$@"
""".encode()


def pack_environment(archive: Path, extra: str = "") -> None:
    """Write the archive. `extra` names a large extra that it must have as well."""
    if ":/" in str(archive) or not archive.name.endswith((".tar.gz", ".tgz")):
        advice = "name a local file that ends in .tar.gz"
        raise InputError(f"cannot pack into {archive}", advice)
    packages = packages_for_executors(extra)
    archive.parent.mkdir(parents=True, exist_ok=True)
    draft = archive.with_name(f".{archive.name}")  # a job may start while this is written
    python = tarfile.TarInfo("bin/python")
    python.size = len(_PYTHON)
    python.mode = 0o755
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


def packages_for_executors(extra: str = "") -> list[str]:
    """List wordkiln's dependencies, and the optional packages that are installed here.

    With these, the executors can do every job that the driver accepts.
    """
    visited: set[tuple[str, str]] = set()
    try:
        for requirement in _requirements("wordkiln", extra):
            _visit(requirement, visited)
        for optional in TASK_EXTRAS:
            for requirement in _requirements("wordkiln", optional):
                if any(metadata.distributions(name=requirement.name)):
                    _visit(requirement, visited)
    except metadata.PackageNotFoundError as error:
        advice = f"run: pip install 'wordkiln[{extra}]'" if extra else "install it"
        raise InputError(f"{error.name} is not installed", advice) from None
    return sorted({name for name, _ in visited} - {"wordkiln"})


def _requirements(package: str, extra: str) -> list[Requirement]:
    """List what a package needs with this extra, except pyspark, which the cluster has."""
    return [
        requirement
        for requirement in map(Requirement, metadata.requires(package) or [])
        if canonicalize_name(requirement.name) != "pyspark"
        and (not requirement.marker or requirement.marker.evaluate({"extra": extra}))
    ]


def _visit(requirement: Requirement, visited: set[tuple[str, str]]) -> None:
    """Add the (package, extra) pairs of a requirement, and of all that it needs."""
    package = canonicalize_name(requirement.name)
    for extra in ("", *requirement.extras):
        if (package, extra) not in visited:
            visited.add((package, extra))
            for dependency in _requirements(package, extra):
                _visit(dependency, visited)


def _installed_files(name: str) -> Iterator[tuple[Path, str]]:
    package = metadata.distribution(name)
    if not package.files or (package.read_text("INSTALLER") or "").strip() == "conda":
        cause = f"{name} was not installed from a wheel, so its libraries cannot be packed"
        raise InputError(cause, "install wordkiln with pip, in a new virtual environment")
    for path in package.files:
        file = Path(path.locate())
        if ".." not in path.parts and file.is_file():  # the others are scripts in bin/
            yield file, path.as_posix()
