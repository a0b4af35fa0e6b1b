"""The sections of the settings, with their defaults, ranges and meanings, except `model`."""

from typing import Annotated, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from wordkiln.config.durations import check_duration
from wordkiln.config.value_types import (
    ColumnName,
    ColumnNames,
    ColumnOrNone,
    Copies,
    Declaration,
    Formats,
    InputFormat,
    Integer,
    KeepRuleText,
    Labels,
    Markup,
    Number,
    Path,
    Paths,
    PeriodText,
    Precision,
    RuleText,
    Separator,
    Text,
    Weighting,
    as_list,
    as_pairs,
    canonical_encoding,
    check_pattern,
)
from wordkiln.errors import Advice, InputError
from wordkiln.storage.inputs import absolute_address
from wordkiln.storage.location import Location

CURRENT = "current"  # in place of a path: the output folder's current version
# The `input.table` of a run that is given a Spark DataFrame, or data of its own process.
FRAME_NAME = "the DataFrame"
MEMORY_NAME = "the data in memory"


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        defer_build=True,  # a run uses few of the classes, and each takes a while to build
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


class InputSettings(Section):
    paths: Paths = ()
    """The files, folders and globs of the corpus. `--input` replaces the list."""
    table: Text | None = None
    """A Spark table or view to read instead of files."""
    version: Text | None = None
    """A label for the table's content. Without one, the table counts as changed in every run."""
    format: InputFormat | None = None
    """The format of all files. By default a file's extension decides, or else its content."""
    document: Literal["line", "file"] = "line"
    """Whether a document is one line of a text file, or the whole file with its lines joined."""
    encoding: Annotated[str, AfterValidator(canonical_encoding)] = "utf-8"
    """The encoding of the files, by its Python name."""
    undecodable: Literal["stop", "replace"] = "stop"
    """Whether invalid bytes stop the run, or are replaced by U+FFFD and counted."""
    column: ColumnName | None = None
    """The column of text, lists or items: a name, a field as `a.b`, or a number from 1."""
    group_by: ColumnNames = ()
    """Each row is an event, and the events that agree in these columns make one sequence."""
    order_by: ColumnNames = ()
    """The columns that order a group's events. Ties keep the order of the files."""
    session_gap: Annotated[Text, AfterValidator(check_duration)] | None = None
    """Start a new sequence after a longer pause, such as `30m`, in the first `order_by` column."""
    time_format: Text | None = None
    """The form of the first `order_by` column, such as `%d/%m/%Y %H:%M`, or its numbers' unit."""
    exact_ids: bool | None = None
    """Whether ids stay as written. By default `17.0` is `17`, and ambiguity is an error."""
    positive_column: Text | None = None
    """In pairs, the column of texts that match the anchor in `input.column`. Default: detected."""
    negative_column: ColumnOrNone | None = None
    """In pairs, a column of texts that do not match, or `false` for none. Default: detected."""
    label_column: ColumnOrNone | None = None
    """A classifier's labels. In pairs, whether the texts match, or `false`. Default: detected."""
    weight_column: ColumnName | None = None
    """For a classifier, a column that says how much each row counts. By default all count alike."""
    labels: Labels = ()
    """The label of a match, and that of a mismatch, such as `0,2`. Other rows are skipped."""
    id_column: ColumnName | None = None
    """The column of a table that holds document ids. By default an id is the file and line."""
    period: PeriodText | None = None
    """Read only the documents of these dates, such as `1801..1900`, `2024-03` or `2020..`."""
    date_column: ColumnName | None = None
    """The column of dates for `input.period`, in place of a file's path. It also dates copies."""
    separator: Separator | None = None
    """What stands between cells, such as `::`, `tab` or `space`. Plain text is then a table."""
    headings: bool | None = None
    """Whether CSV and TSV start with headings. By default they do, unless columns are numbers."""
    quoted: bool | None = None
    """Whether CSV and TSV quotes are parsed. By default they are, and ambiguity is an error."""
    backslash: bool = False
    """Whether a backslash in CSV or TSV escapes the next character, as in Spark's own files."""

    @property
    def name(self) -> str:
        """The name of the input, for messages."""
        return self.table or ", ".join(self.paths)

    @property
    def is_spark_table(self) -> bool:
        return self.table not in (None, MEMORY_NAME)

    @property
    def addresses(self) -> list[str]:
        """The table, or the paths in a form that holds in any working directory."""
        return [f"table://{self.table}"] if self.table else [*map(absolute_address, self.paths)]


class WideInput(InputSettings):
    """The input of a model that needs further columns of each row. A text is then one line."""


class PairInput(WideInput):
    """The input of a model that reads each row as a pair of texts."""


class LabelledInput(WideInput):
    """The input of a model that reads each row as a text with labels."""


class OutputSettings(Section):
    folder: Path | None = None
    """The folder that stages and versions are written to. `--output` replaces it."""
    keep_versions: Integer | None = Field(default=None, ge=1)
    """Keep this many published versions, as many others, and only the stages in use."""
    wait_minutes: Number = Field(default=60, ge=0)
    """How long to wait for another run on the same folder to end."""

    @property
    def location(self) -> Location:
        if self.folder is None:
            advice = Advice("set output.folder", "give --output, or set output.folder")
            raise InputError("no output folder", advice)
        return Location.parse(self.folder)


class TokenizeSettings(Section):
    kind: Literal["words", "whitespace", "exact", "given", "wordpiece"] = "words"
    """Find `words` or their pieces, or only split. Unlike `exact`, the others compose accents."""
    model: Path | None = None
    """With `wordpiece`, the tokenizer of `hf://OWNER/MODEL`, a folder or a `tokenizer.json`."""
    pieces: Integer = Field(default=30_000, ge=16, le=1_000_000)
    """With `wordpiece`, the most tokens of a tokenizer that is trained."""
    lowercase: bool = True
    """Lowercase every token."""
    pattern: Annotated[Text, AfterValidator(check_pattern)] | None = None
    """A regular expression whose matches in a line are its tokens, in place of `kind`."""
    sentences: bool = False
    """Split lines into sentences, so that no window or phrase crosses a sentence boundary."""
    stop_words: tuple[str, ...] = ()
    """The words to drop: a list, the path of a file, or `english`."""
    markup: Markup = "html"
    """`html` strips the tags of HTML and decodes entities. `true` strips any tag, as of XML."""
    rules: Integer = Field(default=2, ge=1, le=2)
    """The edition of the tokenizer's rules. A version records it, and it cannot be set."""

    @property
    def holds_ids(self) -> bool:
        """Whether tokens are taken as they are written, as the ids of items are."""
        return self.kind in ("whitespace", "exact") and not self.lowercase


class SubstitutionSettings(Section):
    pairs: tuple[tuple[Text, Text], ...] = ()
    """Words to swap in half of the documents: files of pairs, or a list as `[["she", "he"]]`."""
    seed: Integer = Field(default=1, ge=0, lt=2**63)
    """The random seed that chooses those documents."""


class CleanSettings(Section):
    max_repeats: Copies | None = None
    """The copies of a line to keep. Default: 1, more of a short line, and all of a list or ids."""
    near_duplicates: Number | None = Field(default=None, ge=0.5, le=1)
    """Remove a document whose runs of words have this Jaccard similarity to an older one's."""
    keep: Annotated[tuple[KeepRuleText, ...], BeforeValidator(as_list)] = ()
    """Rules on classifiers that a document must all meet, such as `lid.176.ftz: en >= 0.65`."""
    exclude: Paths = ()
    """Test files. A document that shares 13 words in a row with one is removed."""

    @property
    def removes_documents(self) -> bool:
        return bool(self.near_duplicates or self.keep or self.exclude)


class PhraseSettings(Section):
    enabled: bool = False
    """Detect phrases, and join each into one token, such as `new_york`."""
    passes: Integer = Field(default=2, ge=1, le=5)
    """The number of passes. Each joins pairs of tokens, so later passes find longer phrases."""
    scoring: Literal["mikolov", "npmi"] = "mikolov"
    """How a pair is scored: as in word2vec, or by normalised pointwise mutual information."""
    threshold: Number = Field(default=10, ge=-1)
    """Join the pairs that score above this. With `npmi`, the default is 0.5."""
    min_count: Integer = Field(default=5, ge=1, lt=2**63)
    """Never join a pair that occurs fewer times than this."""


class VocabularySettings(Section):
    min_count: Integer | None = Field(default=None, ge=1, lt=2**63)
    """Drop rarer words. Default: 5, but words seen twice fill a vocabulary up to 5,000."""
    max_size: Integer | None = Field(default=None, ge=2, lt=2**31)
    """Keep at most this many of the most frequent words."""
    held_out: Number = Field(default=0.01, ge=0, le=0.5)
    """The fraction of the text that is held out to measure the loss, up to about 50,000 tokens."""


class PairsSettings(Section):
    stored: bool = False
    """Train from pairs stored as Parquet. Otherwise new windows are drawn in every epoch."""
    draws: Integer = Field(default=5, ge=1, le=1000)
    """The number of independent samples of the pairs to store. Epochs cycle through them."""
    seed: Integer = Field(default=1, ge=0, lt=2**63)
    """The random seed of the stored pairs."""


class CooccurrenceSettings(Section):
    symmetric: bool = True
    """Count the context words on both sides of a word. Otherwise only those before it count."""
    weights: Literal["harmonic", "flat"] = "harmonic"
    """What a context word adds to its count: 1/distance with `harmonic`, or 1 with `flat`."""
    memory_mb: Number = Field(default=1024, ge=0.01, le=32_768)
    """About how much memory a counting task may use. It does not change the result."""


class TrainSettings(Section):
    epochs: Integer = Field(default=5, ge=1, le=10_000)
    """The number of passes over the corpus."""
    learning_rate: Number = Field(default=0.05, gt=0, le=10)
    """The initial learning rate for one replica. It is scaled up when there are more replicas."""
    replicas: Integer | None = Field(default=None, ge=1, le=4096)
    """Copies that train in parallel. By default the fastest count for the cores."""
    threads: Integer | None = Field(default=None, ge=1, le=1024)
    """Threads per replica, by default up to 16. With 1 and given replicas, a run is repeatable."""
    merge: Literal["adaptive", "mean"] = "adaptive"
    """How the replicas' changes are combined after each round."""
    seed: Integer = Field(default=1, ge=0, lt=2**63)
    """The random seed for the initial weights, the order of the data and all sampling."""
    memory_mb: Number | None = Field(default=None, gt=0)
    """The most data that a task may hold. Rounds are shortened to fit. Python needs 600 MB more."""
    warm_start: Path | None = None
    """Start from `current`, or from a version, another output folder or a vectors file."""
    warm_epochs: Integer | None = Field(default=None, ge=1, le=10_000)
    """Epochs after a warm start. The default is `train.epochs` times the fraction that changed."""
    keep_base_words: bool = False
    """Also export the base model's words that the corpus lacks. On if that had another input."""
    base_rate: Number = Field(default=1, ge=0, le=1)
    """In a warm start, a factor on the learning rate of the pretrained words. 0 freezes them."""

    @property
    def adapts(self) -> bool:
        """Whether the result has to stay in the space of the base model's exported vectors."""
        return bool(self.warm_start) and (self.keep_base_words or self.base_rate < 1)


class ExportSettings(Section):
    vector: Literal["word", "sum", "concat"] = "word"
    """What to export: the word vector, or its sum or concatenation with the context vector."""
    level: bool = True
    """Shrink the meaningless directions of the vectors. Only models that predict a word do so."""
    formats: Formats = ("parquet", "word2vec_text", "word2vec_binary")
    """The formats to write. Parquet is always written, and by default alone below float32."""
    precision: Precision = "float32"
    """The type of the numbers in Parquet and model2vec, and in memory. `int8` has a scale a row."""
    spark_columns: tuple[Text, Text] = ("words", "features")
    """The `inputCol` and `outputCol` of the model in the `spark_ml` format."""
    normalize: bool = False
    """Scale the exported word vectors to unit length, so that an inner product is a cosine."""
    align: bool | None = None
    """Rotate the vectors to match the current version. By default only a warm start does so."""


class TextVectors(Section):
    """How a model best embeds a text. A version records this, and it cannot be set."""

    weighting: Weighting = "mean"
    normalize: bool = False


class EvaluationSettings(Section):
    similarity: Paths = ()
    """Word-similarity files, with two words and a score on each line."""
    columns: Annotated[tuple[Declaration, ...], BeforeValidator(as_list)] = ()
    """A file's own columns, by number or heading: `a.csv=2,3,mean`. Events: item, group, order."""
    analogies: Paths = ()
    """Analogy files in Google's layout, or files and folders in BATS's."""
    analogy_cutoff: Integer = Field(default=30_000, ge=4)
    """Analogies are asked and answered among this many most frequent words."""
    synonyms: Paths = ()
    """Multiple-choice files, with a word, its synonym and the wrong choices on each line."""
    sentences: Paths = ()
    """Sentence-similarity files, with two sentences and a score on each line."""
    sequences: Paths = ()
    """Held-out sequences of items, in any of the corpus formats, or as a table of events."""
    baskets: Paths = ()
    """Held-out baskets, in the same forms. An item is taken out of each, and has to be found."""
    recall_at: Integer = Field(default=10, ge=1, le=1000)
    """The k of the tests on sequences and baskets: how many items are proposed."""
    retrieval: Paths = ()
    """Folders in BEIR's layout, or files in their `qrels` folders."""
    document_encoder: Path | None = None
    """A transformer that embeds the retrieval test's documents. The vectors embed the queries."""
    classification: Annotated[tuple[tuple[Path, Path], ...], BeforeValidator(as_pairs)] = ()
    """Pairs of a training file and a test file, with a label and a text on each line."""
    labelled: Paths = ()
    """Test files for a trained classifier, with the columns of its training data."""
    activation: Literal["relu", "tanh", "sigmoid"] = "relu"
    """The activation function of the feedforward classifier."""
    weighting: Weighting | None = None
    """How words are averaged in the tests on texts. By default, as `embed` averages them."""
    weat: Paths = ()
    """JSON files of word-embedding association tests."""
    bias_pairs: Paths = ()
    """Files of word pairs, such as `she he`. Each file defines a direction of bias."""
    bias_words: Path | None = None
    """A file of words that should be neutral. By default they are the 10,000 most frequent."""
    bias_exempt: Path | None = None
    """A file of words to leave out because the bias is part of their meaning, such as `queen`."""
    bias_reference: Path | None = None
    """The vectors before debiasing. It tests whether their most biased words still differ."""
    item_names: Path | None = None
    """A table of item ids and their names. The report shows the names in place of the ids."""


class GateSettings(Section):
    require: Annotated[tuple[RuleText, ...], BeforeValidator(as_list)] = ()
    """Rules such as `words >= 10000`. They are added to the gates that need no settings."""
    refuse_withdrawn: bool = True
    """Refuse a model with a withdrawn version's data and settings, or warm-started from one."""


class RunSettings(Section):
    engine: Literal["spark", "local"] | None = None
    """`local` is the embedded engine. It is the default, unless something asks for Spark."""
    lone_words: Literal["stop", "allow"] = "stop"
    """Whether a run stops if most words never share a line with another, and so learn nothing."""
    stall_minutes: Number = Field(default=10, gt=0, le=1_000_000)
    """A task that makes no progress for this long logs its stack and fails. Spark retries it."""
