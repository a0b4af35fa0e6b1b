"""The size limits that tests shrink, so that a small input takes the paths of a large one."""

LIMITS = {
    # Reading and tokenizing a corpus
    "block_size": "wordkiln.corpus.splits.BLOCK_SIZE",
    "longest_line": "wordkiln.corpus.splits.LONGEST_LINE",
    "largest_record": "wordkiln.corpus.splits.LARGEST_RECORD",
    "json_records_a_batch": "wordkiln.corpus.formats.json_lines.BATCH_SIZE",
    "json_characters_at_once": "wordkiln.corpus.formats.json_array._AT_ONCE",
    "event_bytes_a_batch": "wordkiln.corpus.events.sequences._BATCH_BYTES",
    "events_a_task": "wordkiln.corpus.sources.events.EVENTS_A_TASK",
    "bytes_split_at_once": "wordkiln.text.fields._BYTES_AT_ONCE",
    "fields_taken_at_once": "wordkiln.text.fields._FIELDS_TAKEN_AT_ONCE",
    "bytes_a_core_to_compile": "wordkiln.corpus.stages.tokenize._BYTES_A_CORE_TO_COMPILE",
    "smallest_compiled_block": "wordkiln.corpus.stages.tokenize_tasks._SMALLEST_COMPILED",
    "token_bytes_read_at_once": "wordkiln.text.token_block._BYTES_READ_AT_ONCE",
    "bytes_tokenized_at_once": "wordkiln.corpus.stages.tokenize_tasks._BYTES_A_RUN",
    "pattern_seconds": "wordkiln.text.tokenizers._PATTERN_SECONDS",
    "lines_a_bucket": "wordkiln.corpus.stages.repeats.LINES_A_BUCKET",
    "documents_a_partition": "wordkiln.corpus.cleaning.facts.DOCUMENTS_A_FILE",
    "band_keys_a_bucket": "wordkiln.corpus.cleaning.near_duplicates.KEYS_A_BUCKET",
    "inspected_bytes_at_once": "wordkiln.corpus.cleaning.inspection._TEXT_AT_ONCE",
    "filled_vocabulary": "wordkiln.text.vocabulary.FILLED_SIZE",
    "memory_partition_bytes": "wordkiln.engines.memory_table.PARTITION_BYTES",
    # Storage
    "bytes_a_burst": "wordkiln.storage.chunks._BYTES_A_BURST",
    "archive_bytes_always_allowed": "wordkiln.storage.archives.ALWAYS_ALLOWED",
    "upload_bytes_at_once": "wordkiln.storage.uploads._BYTES_AT_ONCE",
    "smallest_mapped_segment": "wordkiln.storage.segments._SMALLEST_MAPPED",
    "largest_copy": "wordkiln.storage.location._LARGEST_COPY",
    "row_bytes_in_memory": "wordkiln.storage.row_blocks.LARGEST_IN_MEMORY",
    "clock_tick_ns": "wordkiln.storage.checksums._CLOCK_TICK_NS",
    "pauses_before_retry": "wordkiln.storage.location._PAUSES_BEFORE_RETRY",
    "lease_renewal_seconds": "wordkiln.storage.lease.RENEWAL_SECONDS",
    # Engines
    "least_cpu_seconds": "wordkiln.watchdog._LEAST_CPU_SECONDS",
    "most_spark_tasks": "wordkiln.engines.spark.classic.MOST_TASKS",
    # Training
    "runs_a_thread": "wordkiln.training.replica._RUNS_A_THREAD",
    "smallest_chunk": "wordkiln.corpus.examples.sentences._SMALLEST_CHUNK",
    "chunks_by_size": "wordkiln.corpus.examples.sentences._CHUNKS_BY_SIZE",
    "work_a_merge_task": "wordkiln.training.balance._WORK_A_TASK",
    "shard_bytes": "wordkiln.training.stored_model.SHARD_BYTES",
    "slow_checkpoint_bytes": "wordkiln.training.planner.SMALLEST_SLOW_CHECKPOINT",
    "base_bytes_in_memory": "wordkiln.training.carry_over.LARGEST_IN_MEMORY",
    "large_exported_matrix": "wordkiln.training.fitted._LARGE_MATRIX",
    "exported_numbers_a_block": "wordkiln.training.fitted._NUMBERS_A_BLOCK",
    "bytes_that_always_fit": "wordkiln.workflow.resource_checks.ALWAYS_FITS",
    "fixed_bytes_of_worker": "wordkiln.workflow.resource_checks.WORKER_BYTES",
    "large_corpus": "wordkiln.workflow.gates.retraining._LARGE_CORPUS",
    # Families
    "labelled_tokens_a_file": "wordkiln.models.classifier.labels_stage.TOKENS_A_FILE",
    "ngrams_a_partition": "wordkiln.models.classifier.ngram_counts.NGRAMS_A_PARTITION",
    "labels_scored_singly": "wordkiln.models.classifier.label_counts.MOST_LABELS_SCORED_SINGLY",
    "classified_bytes_a_batch": "wordkiln.models.classifier.scorer._MOST_BYTES_A_BATCH",
    "smallest_shared_bytes": "wordkiln.vectors.mapped.SMALLEST_SHARED",
    "pair_tokens_a_bucket": "wordkiln.models.text_tables.text_pairs_stage._TOKENS_A_BUCKET",
    "teacher_characters_a_task": "wordkiln.models.text_tables.teacher_stage._CHARACTERS_A_TASK",
    "most_single_letters": "wordkiln.models.text_tables.teacher_language._MOST_SINGLE_LETTERS",
    "contextual_tokens_at_once": "wordkiln.models.language.serve._TOKENS_AT_ONCE",
    "contexts_at_once": "wordkiln.models.losses.predictive._CONTEXTS_AT_ONCE",
    "most_softmax_words": "wordkiln.models.losses.softmax.MOST_WORDS",
    # Vectors, tests and batch jobs
    "numbers_a_row_group": "wordkiln.vectors.formats.parquet._GROUP_NUMBERS",
    "parquet_rows_at_once": "wordkiln.vectors.formats.parquet._ROWS_AT_ONCE",
    "large_version_bytes": "wordkiln.vectors.versions.saved_version.LARGE_BYTES",
    "candidates_at_once": "wordkiln.vectors.neighbours._CANDIDATES_AT_ONCE",
    "queries_at_once": "wordkiln.vectors.neighbours._QUERIES_AT_ONCE",
    "resamples": "wordkiln.evaluation.similarity._RESAMPLES",
    "anchors": "wordkiln.evaluation.transforms.ANCHORS",
    "knn_queries_at_once": "wordkiln.batch.knn._QUERIES_AT_ONCE",
    "knn_products_a_task": "wordkiln.batch.knn.TASK_PRODUCTS",
    "fewest_items_a_task": "wordkiln.batch.recommend._FEWEST_ITEMS",
}


def shrink(monkeypatch, **values):
    """Set limits until the test ends. Other processes, such as Spark's, keep the usual ones."""
    for name, value in values.items():
        monkeypatch.setattr(LIMITS[name], value)
