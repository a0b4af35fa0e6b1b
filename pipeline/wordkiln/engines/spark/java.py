"""Checks for a Java that Spark can use. `make` runs this before any package is installed."""

import os
import re
import subprocess
import sys

from wordkiln.errors import WordkilnError

OLDEST_JAVA = 17  # for Spark 4
_ADVICE = (
    f"install Java {OLDEST_JAVA} or later (apt install openjdk-17-jre-headless, "
    "or brew install openjdk@17), or point JAVA_HOME at it. "
    "For files, run.engine=local needs no Java"
)


def java_version() -> int | None:
    """Return the major version of the Java that Spark would use: JAVA_HOME's, or else the PATH's.

    The program must run, because macOS has a `java` that only offers to install one.
    """
    home = os.environ.get("JAVA_HOME")
    java = os.path.join(home, "bin", "java") if home else "java"
    try:
        banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    except OSError:
        return None
    version = re.search(r'version "(?:1\.)?(\d+)', banner)  # Java 8 calls itself 1.8
    return int(version[1]) if version else None


def require_java(oldest: int = OLDEST_JAVA) -> None:
    if not (version := java_version()):
        home = os.environ.get("JAVA_HOME")
        place = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise WordkilnError(f"no Java {place}", _ADVICE)
    if version < oldest:
        raise WordkilnError(f"Java {version} is too old for Spark", _ADVICE)


if __name__ == "__main__":
    try:
        require_java()
    except WordkilnError as error:
        sys.exit(f"error: {error}")
