"""Edits a version's manifest, as if the version had been written that way."""

import json
import zlib


def change_manifest(version, change):
    manifest = json.loads((version / "manifest.json").read_text())
    change(manifest)
    (version / "manifest.json").write_text(json.dumps(manifest))


def list_as_it_is(version, path):
    def change(manifest):
        content = (version / path).read_bytes()
        (part,) = [part for part in manifest["parts"] if part["path"] == path]
        part.update(size=len(content), crc32=zlib.crc32(content))

    change_manifest(version, change)
