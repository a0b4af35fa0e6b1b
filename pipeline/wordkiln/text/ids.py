"""Spells an id in one way, whichever type a program exported it as.

Each rule looks at one cell alone, so the result does not depend on batches or files.
"""

import re
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.text.cell_errors import CellError

EXPORT_ADVICE = "export the column again as text or as integers"

MAY_CHANGE = r"^-?[0-9]+[.,eE]|^[0-9]*[０-９]"  # `plain_ids` leaves any other id alone
# `17.0` as pandas writes it, or `17.000` from a column of decimals.
WITH_ZEROS = r"^(-?(?:0|[1-9]\d*))\.0+$"
WITH_FRACTION = r"^-?\d+\.\d*[1-9]\d*$"
# A code such as `12E34` has neither a point nor a sign.
_WITH_EXPONENT = r"^-?\d(?:[.,]\d+[eE]\+?|[eE]\+)\d{1,3}$"
_LARGEST_EXACT = {16: 2**11, 32: 2**24, 64: 2**53}  # by a float's bits; above, neighbours merge
_DIGITS_WHEN_PRINTED = (5, 6, 7)  # %g rounds to 6, R prints 7, and both drop a last zero
UUID_BYTES = 16
_DIGEST_BYTES = (12, UUID_BYTES, 20, 28, 32, 48, 64)  # MongoDB's ids, MD5 and the SHA family
_CONTROL = r"[\x00-\x08\x0e-\x1f]"


def plain_ids(ids: pa.StringArray, exact: bool | None = None) -> pa.StringArray:
    """Turn `17.0` and `1.7E1` into `17`. `exact` is `input.exact_ids`."""
    if exact or not pc.any(pc.match_substring_regex(ids, MAY_CHANGE)).as_py():
        return ids
    is_wide = pc.match_substring_regex(ids, "^[0-9０-９]+$")  # as Japanese and Chinese are typed
    ids = pc.if_else(is_wide, pc.utf8_normalize(ids, "NFKC"), ids)
    ids = pc.replace_substring_regex(_with_plain_zero(ids), WITH_ZEROS, r"\1")
    has_exponent = pc.match_substring_regex(ids, _WITH_EXPONENT).fill_null(False)
    written = pc.unique(ids.filter(has_exponent))
    if not len(written):
        return ids
    plain = []
    for text in written.to_pylist():
        if (digits := _written_out(text)) is None:
            raise CellError(
                pc.index(ids, text).as_py(),
                f"the id {text} has lost its last digits, so different ids may have become one",
                f"{EXPORT_ADVICE}; if it is really spelled so, set input.exact_ids to true",
            )
        plain.append(digits)
    return pc.coalesce(pa.array(plain, pa.string()).take(pc.index_in(ids, written)), ids)


def _written_out(text: str) -> str | None:
    """Write a number without its exponent, or return None if it may have been rounded.

    Spark and R leave out only zeros. A spreadsheet, which writes `E+`, and `printf` round.
    """
    number = Decimal(text.replace(",", "."))
    if number != number.to_integral_value():
        return text
    _, digits, missing_digits = number.as_tuple()
    may_be_rounded = "E+" in text or ("e+" in text and len(digits) in _DIGITS_WHEN_PRINTED)
    if abs(number) >= _LARGEST_EXACT[64] or (may_be_rounded and int(missing_digits) > 0):
        return None
    return str(int(number))


def float_as_id(number: float) -> str:
    """Spell one number, as `floats_as_ids` spells a column."""
    if abs(number) >= _LARGEST_EXACT[64]:
        raise _too_long(0, number)
    return str(int(number)) if number.is_integer() else repr(number)


def floats_as_ids(numbers: pa.Array) -> pa.StringArray:
    """Spell whole floats as integers, and NaN as null. In pandas, one gap makes ids floats."""
    largest = _LARGEST_EXACT[numbers.type.bit_width]
    numbers = pc.if_else(pc.is_nan(wide := numbers.cast(pa.float64())), None, wide)
    if (row := pc.index(pc.greater_equal(pc.abs(numbers), float(largest)), True).as_py()) >= 0:
        raise _too_long(row, numbers[row].as_py())
    is_whole = pc.equal(numbers, pc.floor(numbers))
    whole = pc.if_else(is_whole, numbers, None).cast(pa.int64()).cast(pa.string())
    return whole if pc.all(is_whole).as_py() else pc.coalesce(whole, numbers.cast(pa.string()))


def _too_long(row: int, number: float) -> CellError:
    cause = f"the id {number!r} is too long for a float, so different ids may have become one"
    return CellError(row, cause, EXPORT_ADVICE)


def decimals_as_ids(numbers: pa.Array) -> pa.StringArray:
    """Spell decimals without their last zeros. Warehouses export integers as decimals."""
    return _without_last_zeros(_with_plain_zero(numbers.cast(pa.string())))


def _with_plain_zero(numbers: pa.StringArray) -> pa.StringArray:
    """Turn `0E-10` into `0`. Spark and Arrow write a decimal zero of ten places so."""
    return pc.replace_substring_regex(numbers, r"^0E-\d+$", "0")


def times_as_ids(times: pa.Array) -> pa.StringArray:
    """Spell a time alike in every unit."""
    return _without_last_zeros(times.cast(pa.string()))


def _without_last_zeros(numbers: pa.StringArray) -> pa.StringArray:
    return pc.replace_substring_regex(numbers, r"(?:\.0+|(\.\d*[1-9])0+)($|[^\d])", r"\1\2")


def uuids_as_ids(uuids: pa.Array) -> pa.StringArray:
    encoded = uuids.cast(pa.binary()).dictionary_encode()
    texts = [_spelled(stored) for stored in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)


def with_digests_spelled(cells: pa.BinaryArray) -> pa.BinaryArray:
    """Spell raw UUIDs and hashes in hexadecimal. Bytes that hold text stay as they are."""
    if not pc.any(pc.match_substring_regex(cells, r"[^\t\n\r -~]")).as_py():
        return cells
    encoded = cells.dictionary_encode()
    spelled = [
        _spelled(stored).encode() if _is_digest(stored) else stored
        for stored in encoded.dictionary.to_pylist()
    ]
    return pa.array(spelled, pa.binary()).take(encoded.indices)


def _is_digest(stored: bytes) -> bool:
    if len(stored) not in _DIGEST_BYTES:
        return False
    try:
        return bool(re.search(_CONTROL, stored.decode()))
    except UnicodeDecodeError:
        return True


def _spelled(stored: bytes) -> str:
    return str(uuid.UUID(bytes=stored)) if len(stored) == UUID_BYTES else stored.hex()
