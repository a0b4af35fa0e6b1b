"""Makes a subword tokenizer in Hugging Face's format smaller."""

import json
from collections.abc import Iterable
from typing import Any


def pruned_tokenizer(definition: str, words: Iterable[str]) -> str:
    """Leave out all other tokens, so that their words are split into smaller pieces.

    Special tokens stay. So do those from which byte-pair encoding builds the others.
    """
    content = json.loads(definition)
    model = content["model"]
    is_list = isinstance(model["vocab"], list)  # Unigram's, with a score for each token
    order = (
        [token for token, _ in model["vocab"]]
        if is_list
        else sorted(model["vocab"], key=model["vocab"].get)
    )
    unknown = order[model["unk_id"]] if model.get("unk_id") is not None else model.get("unk_token")
    needed = {*words, unknown, *(token["content"] for token in content["added_tokens"])}
    if "merges" in model:
        model["merges"] = _merges_behind(needed, model)
    tokens = [
        token for token in order if token in needed or (len(token) == 1 and "merges" in model)
    ]
    ids = {token: number for number, token in enumerate(tokens)}
    model["vocab"] = (
        [entry for entry in model["vocab"] if entry[0] in ids] if is_list else dict(ids)
    )
    if model.get("unk_id") is not None:
        model["unk_id"] = ids[unknown]
    for added in content["added_tokens"]:
        added["id"] = ids.setdefault(added["content"], len(ids))
    content |= {"padding": None, "post_processor": None}  # they name tokens by id
    return json.dumps(content, ensure_ascii=False)


def _merges_behind(needed: set[str], model: dict[str, Any]) -> list[Any]:
    """Keep the merges that make a needed token, and add their parts to `needed`."""
    prefix = model.get("continuing_subword_prefix") or ""
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    while True:
        kept = [pair for pair in pairs if pair[0] + pair[1].removeprefix(prefix) in needed]
        if needed.issuperset(parts := [part for pair in kept for part in pair]):
            return kept
        needed.update(parts)
