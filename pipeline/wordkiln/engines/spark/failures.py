"""Finds the cause of a failed job in Spark's stack traces."""

import re

from wordkiln.errors import Advice, WordkilnError
from wordkiln.watchdog import STALL_ADVICE, StalledError

# Python names an OSError after its errno, where it has a class for that.
_STORAGE_FAULT = r"^(?:OS|Timeout|BrokenPipe|Connection\w*)Error"
TRANSIENT = re.compile(f"{StalledError.__name__}|exited unexpectedly|{_STORAGE_FAULT}", re.M)
STALLED_STACKS = re.compile(rf"{StalledError.__name__}: (no progress.*(?:\n  .*)*)")
# Patterns in Spark's error messages, and the advice for each.
_ADVICE = {
    r"No module named '?wordkiln|Cannot run program|PYTHON_VERSION_MISMATCH": (
        "the executors need the driver's Python version with wordkiln in it: install it there, "
        "or send the archive that `wordkiln pack` or `make archive` builds"
    ),
    r"exited unexpectedly|ExecutorLostFailure": (
        "it may have run out of memory: raise spark.executor.memoryOverhead, then repeat the "
        "command to resume"
    ),
    r"StalledError": STALL_ADVICE,
    r"No space left": "free space in the executors' spark.local.dir, then repeat the command",
}


def failure(what: str, error: Exception) -> WordkilnError:
    """Turn a Spark error into one line, with its cause and what the user can do about it."""
    trace = str(error)
    python = re.findall(r"^[\w.]*(?:Error|Exception|Invalid)\b.*", trace, re.MULTILINE)
    thrown = re.findall(r"^(?:Caused by)?: ([\w.$]+)(?:: (.*))?$", trace, re.MULTILINE)
    jvm = [message.strip() or name for name, message in thrown]
    cause = python[-1] if python else jvm[0] if jvm else trace.partition("\n")[0]
    cause = re.sub(r"^wordkiln\.[\w.]+: ", "", cause).strip()
    advice = next((f"{way}; " for sign, way in _ADVICE.items() if re.search(sign, trace)), "")
    return WordkilnError(
        f"{what}: {cause}",
        Advice(advice.removesuffix("; "), f"{advice}--verbose shows the whole trace"),
    )
