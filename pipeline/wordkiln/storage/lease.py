"""A lease allows one writer per folder. It works on any store, and expires if its holder dies.

A process writes a claim file and then lists all claims. If no other is alive, it holds the lease.
Of two processes that claim at once, at least one sees the other. The holder keeps renewing its
claim.
"""

import logging
import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from wordkiln.errors import WordkilnError
from wordkiln.storage.location import Location
from wordkiln.storage.stored_file import StoredFile
from wordkiln.watchdog import ignore_this_thread

log = logging.getLogger(__name__)

LEASES = "_turns"  # the folder of claims, inside the output folder
RENEWAL_SECONDS = 5.0
STALE_SECONDS = 30.0
_CLAIM = re.compile(r"claim-[0-9a-f]+-(?P<pid>\d+)-(?P<host>.*)")


@dataclass(frozen=True)
class Lease:
    """A handle on a lease, which can be sent to a task."""

    claim: Location

    @property
    def is_held(self) -> bool:
        try:
            return self._holder.read_bytes() == self.claim.name.encode()
        except FileNotFoundError:
            return False

    def confirm(self) -> None:
        """Call this before each commit or removal. A process that stalls may lose its lease."""
        if not self.is_held:
            output = self.claim.parent.parent.parent
            cause = f"another run took over {output} while this one was stalled"
            raise WordkilnError(cause, "repeat the command")

    @property
    def _holder(self) -> Location:
        return self.claim.parent / "holder"


@contextmanager
def acquire_lease(output: Location, purpose: str, wait_seconds: float) -> Iterator[Lease]:
    name = f"claim-{uuid.uuid4().hex[:12]}-{os.getpid()}-{this_host()}"
    lease = Lease(output / LEASES / purpose / name)
    done = threading.Event()
    renewer = threading.Thread(target=_renew, args=(lease, done), daemon=True)
    try:
        _wait(lease, output, wait_seconds)
        renewer.start()
        yield lease
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(OSError):  # a claim that cannot be removed expires
            lease.claim.remove()


def this_host() -> str:
    """Name the host and its PID namespace, because containers may share a host name."""
    with suppress(OSError):
        return f"{socket.gethostname()}+{os.stat('/proc/self/ns/pid').st_ino}"
    return socket.gethostname()


def _wait(lease: Lease, output: Location, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    told = False
    while True:
        lease.claim.touch()
        if not (other := _other_claimant(lease.claim)):
            lease._holder.write_text(lease.claim.name)
            return
        lease.claim.remove()
        if time.monotonic() >= deadline:
            setting = ", or raise output.wait_minutes" if lease.claim.parent.name == "run" else ""
            raise WordkilnError(f"{other} is working on {output}", f"try again later{setting}")
        if not told:
            log.info("waiting for %s, which is working on %s", other, output)
            told = True
        time.sleep(random.uniform(0.1, 0.4) * RENEWAL_SECONDS)  # jitter avoids a second collision


def _other_claimant(own: Location) -> str | None:
    """Describe another live process with a claim, if any. Remove the claims of dead ones."""
    now_ns = own.describe().modified_ns  # by the store's clock, like the other claims' times
    for entry in own.parent.entries():
        claim = _CLAIM.fullmatch(entry.location.name)
        if claim and entry.file and entry.location != own:
            if _is_alive(entry.file, claim["host"], int(claim["pid"]), now_ns):
                return f"process {claim['pid']} on {claim['host'].partition('+')[0]}"
            entry.location.remove()
    return None


def _is_alive(claim: StoredFile, host: str, pid: int, now_ns: int) -> bool:
    if host == this_host():
        try:
            os.kill(pid, 0)  # signal 0 only tests that the process exists
        except ProcessLookupError:
            return False
        except PermissionError:  # it exists, and belongs to another user
            pass
    return now_ns - claim.modified_ns < STALE_SECONDS * 1e9


def _renew(lease: Lease, done: threading.Event) -> None:
    ignore_this_thread()
    while not done.wait(RENEWAL_SECONDS):
        with suppress(OSError, WordkilnError):  # the next try may succeed
            if lease.is_held:
                lease.claim.touch()
