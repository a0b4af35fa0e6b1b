"""The Hugging Face hub: which names are sent there, and what its errors mean."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.location import Address

_PREFIX = "hf://"
_NAME = re.compile(r"(?P<name>(\w[\w.-]*/)?\w[\w.-]*)(@(?P<revision>[\w./-]+))?", re.ASCII)
_COMMIT = re.compile("[0-9a-f]{40}")
# Nobody gives these names to a folder of their own models, and no stranger can publish under them.
_PUBLISHERS = (
    "BAAI",
    "google-bert",
    "google-t5",
    "intfloat",
    "minishlab",
    "openai-community",
    "sentence-transformers",
)
_TRY_LATER = (408, 425, 429)  # like every status from 500 up


class HubModel(NamedTuple):
    name: str
    revision: str | None


def hub_model(model: Address) -> HubModel | None:
    """Return the model on the hub that this names, or None if it is a path.

    `models/acme-v3` has the form of a name on the hub, so a missing folder proves nothing. A name
    must show that it is meant for the hub: by the prefix, by its publisher or by a full commit.
    """
    if not isinstance(model, str):
        return None
    if not (parts := _NAME.fullmatch(model.removeprefix(_PREFIX))):
        if model.startswith(_PREFIX):
            raise InputError(f"{model} is no name on the hub", f"write {_PREFIX}OWNER/MODEL")
        return None
    named = HubModel(parts["name"], parts["revision"])
    if model.startswith(_PREFIX):
        return named
    owner, slash, _ = named.name.partition("/")
    if not slash or os.path.lexists(owner):
        return None
    is_pinned = bool(_COMMIT.fullmatch(named.revision or ""))
    return named if is_pinned or owner in _PUBLISHERS else None


def hub_advice(model: Address) -> str:
    """Say how to name a missing path as a model on the hub, if it could be one."""
    if isinstance(model, str) and _NAME.fullmatch(model):
        return f"for a model on the Hugging Face hub, write {_PREFIX}OWNER/MODEL"
    return ""


@contextmanager
def reporting_hub_errors(name: str) -> Iterator[None]:
    """Raise an InputError if the request is wrong, and otherwise an error that invites a retry."""
    from huggingface_hub import errors

    try:
        yield
    except Exception as error:  # each release of the client has another HTTP library
        is_not_cached = isinstance(error, errors.LocalEntryNotFoundError)
        reason = (error.__cause__ or error) if is_not_cached else error
        cause = f"cannot fetch {name} from the Hugging Face hub: {_first_line(reason)}"
        elsewhere = "download it where the hub can be reached, and name its folder"
        if isinstance(reason, errors.OfflineModeIsEnabled | errors.LocalEntryNotFoundError):
            raise InputError(cause, elsewhere) from None
        if isinstance(reason, errors.HFValidationError) or _is_refusal(reason):
            advice = "check the name, which is owner/model, or set HF_TOKEN for a private model"
            raise InputError(cause, advice) from None
        raise WordkilnError(cause, f"try again, or {elsewhere}") from error


def _is_refusal(error: BaseException) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", 0)
    return 400 <= status < 500 and status not in _TRY_LATER


def _first_line(error: BaseException) -> str:
    line = str(error).strip().partition("\n")[0].partition(" (Request ID")[0]
    return line[:200] or type(error).__name__
