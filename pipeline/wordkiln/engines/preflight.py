"""The preflight check: before any work, every executor must see the driver's files and code."""

import hashlib
import socket
import uuid
from collections.abc import Sequence
from functools import partial
from importlib import resources

from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.storage.lease import Lease
from wordkiln.storage.location import Location
from wordkiln.storage.stores import is_permanent

_ADVICE = "use an address such as s3://, or a folder that every machine mounts at the same path"


def require_same_view(
    engine: Engine, lease: Lease, output: Location, files: Sequence[Location]
) -> None:
    """Refuse executors that see other files or code than the driver.

    One task for each core reads the driver's lease, and writes a reply beside it.
    """
    if engine.capacity.local:
        return
    replies = lease.claim.parent / "replies"
    probe = partial(_probe, lease, output, files, replies)
    try:
        answers = engine.map(probe, [_digest_of_code()] * engine.capacity.cores)
        for host, reply in answers:
            if not reply.exists():
                raise InputError(f"the driver does not see what {host} writes to {output}", _ADVICE)
    finally:
        replies.remove()


def _probe(
    lease: Lease, output: Location, files: Sequence[Location], replies: Location, code: str
) -> tuple[str, Location]:
    executor = f"the executor on {socket.gethostname()}"
    reply = replies / uuid.uuid4().hex
    if code != _digest_of_code():
        advice = "install the same version there, or run `wordkiln pack` or `make archive` again"
        raise InputError(f"{executor} has other code than the driver", advice)
    try:
        if not lease.is_held:
            raise InputError(f"{executor} does not see the driver's {output}", _ADVICE)
        for file in files:
            if not file.exists():
                raise InputError(f"{executor} does not see {file}", _ADVICE)
        reply.write_text("")
    except OSError as error:
        if not is_permanent(error):
            raise
        cause = f"{executor} cannot use the driver's files ({error})"
        raise InputError(cause, "check its credentials and rights") from None
    return executor, reply


def _digest_of_code() -> str:
    digest = hashlib.sha256()
    pending = [resources.files("wordkiln")]
    while pending:
        if (entry := pending.pop()).is_dir():
            children = (child for child in entry.iterdir() if child.name != "presets")  # examples
            pending += sorted(children, key=lambda child: child.name)
        elif entry.name.endswith((".py", ".html")):
            digest.update(entry.read_bytes())
    return digest.hexdigest()
