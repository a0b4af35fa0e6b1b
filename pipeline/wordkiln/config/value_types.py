"""The kinds of value that settings take, and how each is read and checked."""

import codecs
import io
from typing import Annotated, Any, Literal

import pydantic
import regex
from pydantic import AfterValidator, BeforeValidator, Field

from wordkiln.addresses import checked_path, without_credentials
from wordkiln.config.declared_columns import check_declaration, declaration_to_store
from wordkiln.config.gate_rules import Rule
from wordkiln.config.keep_rules import check_keep_rule, keep_rule_to_store
from wordkiln.config.periods import Period

LARGEST_WINDOW = 1000
_LONGEST_SEPARATOR = 16
# These are hard to type in a shell. Hive separates cells by the first control character.
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", r"\x01": "\x01", r"\001": "\x01"}


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def as_names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _as_labels(value: Any) -> Any:
    listed = as_names(value if isinstance(value, list | tuple) else str(value))
    return [str(label) if isinstance(label, bool) else label for label in listed]


def _as_false(value: Any) -> Any:
    """On the command line, every value is a string."""
    return False if value == "false" else value


def _as_separator(text: str) -> str:
    separator = _SEPARATOR_NAMES.get(text, text)
    if len(separator) > _LONGEST_SEPARATOR or set(separator) & set('"\\\r\n\0'):
        raise ValueError("should be what stands between two cells, such as |, ::, tab or space")
    return separator


def _possible_path(address: str) -> str:
    checked_path(address)
    return address


def as_pairs(value: Any) -> Any:
    if not isinstance(value, str | list | tuple) or not all(isinstance(v, str) for v in value):
        return value
    if isinstance(value, str) or len(value) % 2:
        raise ValueError("should be pairs of files, such as [a.train, a.test]")
    return list(zip(value[::2], value[1::2], strict=True))


def canonical_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise ValueError("should be a text encoding, such as utf-8 or cp1252") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def check_pattern(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except Exception as error:  # it fails in many ways besides regex.error
        raise ValueError(f"should be a regular expression ({error!s:.100})") from None
    return pattern


def one_error(rule: str) -> pydantic.WrapValidator:
    """Give a union of types one message, in place of one for each of its types."""

    def check(value: Any, validate: pydantic.ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except pydantic.ValidationError:
            raise ValueError(rule) from None

    return pydantic.WrapValidator(check)


Weighting = Literal["mean", "tfidf", "centered", "sif"]
Precision = Literal["float32", "float16", "int8"]
Integer = Annotated[int, BeforeValidator(_not_a_flag)]
Number = Annotated[float, BeforeValidator(_not_a_flag)]
Text = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
ColumnName = Annotated[str, Field(coerce_numbers_to_str=True)]
Path = Annotated[
    str,
    Field(min_length=1),
    AfterValidator(_possible_path),
    pydantic.PlainSerializer(without_credentials, when_used="json"),
]
Paths = Annotated[tuple[Path, ...], BeforeValidator(as_list)]
ColumnNames = Annotated[tuple[Text, ...], BeforeValidator(as_names)]
Labels = Annotated[tuple[Text, ...], BeforeValidator(_as_labels), Field(max_length=2)]
InputFormat = Literal["text", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "wet"]
Separator = Annotated[Text, AfterValidator(_as_separator)]
ColumnOrNone = Annotated[
    Text | Literal[False], BeforeValidator(_as_false), one_error("should be a column, or false")
]
Format = Literal[
    "parquet",
    "word2vec_text",
    "word2vec_binary",
    "glove_text",
    "fasttext_text",
    "fasttext_binary",
    "numpy",
    "projector",
    "spark_ml",
    "model2vec",
]
Formats = Annotated[tuple[Format, ...], BeforeValidator(as_names)]
RuleText = Annotated[str, AfterValidator(lambda text: Rule.parse(text).text)]
KeepRuleText = Annotated[
    str,
    AfterValidator(check_keep_rule),
    pydantic.PlainSerializer(keep_rule_to_store, when_used="json"),
]
Declaration = Annotated[
    str,
    AfterValidator(check_declaration),
    pydantic.PlainSerializer(declaration_to_store, when_used="json"),
]
PeriodText = Annotated[Text, AfterValidator(lambda text: str(Period.parse(text)))]
WindowSize = Annotated[
    Annotated[Integer, Field(ge=1, le=LARGEST_WINDOW)] | Literal["all"],
    one_error(f"should be a whole number from 1 to {LARGEST_WINDOW}, or all"),
]
Copies = Annotated[
    Annotated[Integer, Field(ge=1, lt=2**31)] | Literal["all"],
    one_error("should be the number of copies to keep, such as 1, or all"),
]
Markup = Annotated[bool | Literal["html"], one_error("should be html, true or false")]
