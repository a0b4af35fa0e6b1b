"""Writes a file to an object store, so that readers see all of it or nothing."""

import posixpath
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pyarrow as pa

from wordkiln.storage.stores import Store, patiently
from wordkiln.watchdog import heartbeat

_BYTES_AT_ONCE = 40 << 20  # held in memory, which is four parts of a multipart upload


@contextmanager
def uploading(store: Store, path: str, draft_name: str) -> Iterator[pa.NativeFile]:
    """Yield a stream to a local draft, and upload the draft if the block ends without an error.

    Arrow cannot abort an upload, so writing straight to the store could leave half a file there.
    `draft_name` is an unused name beside the file, for a store that needs one.
    """
    with _nameless_file() as (stream, draft):
        yield stream
        stream.close()
        with ThreadPoolExecutor(1) as pool:  # on another thread, Ctrl-C cannot cut it short
            pool.submit(_replace, store, path, draft, draft_name).result()


@contextmanager
def _nameless_file() -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
    """Yield a writer and a reader. No other user can open the file, and a kill leaves nothing."""
    with ExitStack() as streams:
        with tempfile.NamedTemporaryFile() as named:  # Arrow opens files by name
            writer = streams.enter_context(pa.OSFile(named.name, "wb"))
            reader = streams.enter_context(pa.OSFile(named.name, "rb"))
        yield writer, reader


def _replace(store: Store, path: str, draft: pa.NativeFile, draft_name: str) -> None:
    if not store.empties_before_upload:
        patiently(_upload, store, path, draft)
        return
    uploaded = posixpath.join(posixpath.dirname(path), draft_name)
    try:
        patiently(_upload, store, uploaded, draft)
        patiently(store.filesystem.copy_file, uploaded, path)
    finally:
        with suppress(OSError):
            patiently(store.filesystem.delete_file, uploaded)


def _upload(store: Store, path: str, draft: pa.NativeFile) -> None:
    """Arrow's `copy_files` is avoided, as it holds the whole file and hides a failed upload."""
    draft.seek(0)
    # A failure may be raised only when the stream is closed.
    with store.filesystem.open_output_stream(path, compression=None) as stream:
        while stream.write(draft.read_buffer(_BYTES_AT_ONCE)) == _BYTES_AT_ONCE:
            stream.flush()  # waits for the parts that are being uploaded
            heartbeat()
