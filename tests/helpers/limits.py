"""The size limits that tests shrink, so that a small input takes the paths of a large one."""

LIMITS = {
    # Reading and tokenizing a corpus
    "block_size": "wordkiln.corpus.splits.BLOCK_SIZE",
    "longest_line": "wordkiln.corpus.splits.LONGEST_LINE",
    "largest_record": "wordkiln.corpus.splits.LARGEST_RECORD",
    "json_records_a_batch": "wordkiln.corpus.formats.json_lines.BATCH_SIZE",
    "events_a_task": "wordkiln.corpus.sources.events.EVENTS_A_TASK",
    "bytes_split_at_once": "wordkiln.text.block_tokenizer._BYTES_AT_ONCE",
    "fields_taken_at_once": "wordkiln.text.block_tokenizer._FIELDS_TAKEN_AT_ONCE",
    "pattern_seconds": "wordkiln.text.tokenizers._PATTERN_SECONDS",
    # Storage
    "archive_bytes_always_allowed": "wordkiln.storage.archives.ALWAYS_ALLOWED",
    "upload_bytes_at_once": "wordkiln.storage.uploads._BYTES_AT_ONCE",
    "largest_copy": "wordkiln.storage.location._LARGEST_COPY",
}


def shrink(monkeypatch, **values):
    """Set limits until the test ends. Other processes, such as Spark's, keep the usual ones."""
    for name, value in values.items():
        monkeypatch.setattr(LIMITS[name], value)
