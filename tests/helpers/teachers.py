"""Tiny transformers with random layers, which know the planted topics only by their embeddings."""

import atexit
import functools
import shutil
import string
import tempfile
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from corpora import TOPICS, WORDS_A_TOPIC

WIDTH = 24
LETTERS = string.ascii_lowercase + string.digits
PLANTED = [f"t{topic}w{word}" for topic in range(TOPICS) for word in range(WORDS_A_TOPIC)]
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *".!?'", *LETTERS, *(f"##{c}" for c in LETTERS)]
TOKENS += ["the", "cat", "##ing", *PLANTED]


def bert_tokenizer():
    """As a hub model's, it frames, pads and cuts a text."""
    ids = {token: number for number, token in enumerate(TOKENS)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(TOKENS[:4])
    tokenizer.enable_padding(length=8)
    tokenizer.enable_truncation(8)
    return tokenizer


def write_plain(folder, architecture="bert", seed=0):
    """A model as transformers saves it. Only BERT's tokenizer has a token for padding."""
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    torch.manual_seed(seed)
    tokenizer, size = bert_tokenizer(), {"vocab_size": len(TOKENS)}
    tokenizer.no_padding(), tokenizer.no_truncation()
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "model_max_length": 64}
    if architecture == "bert":
        layers = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        model = transformers.BertModel(transformers.BertConfig(hidden_size=WIDTH, **layers, **size))
    elif architecture == "gpt2":
        layers = {"n_layer": 1, "n_head": 2, "bos_token_id": 2, "eos_token_id": 3}
        model = transformers.GPT2Model(transformers.GPT2Config(n_embd=WIDTH, **layers, **size))
        special |= {"pad_token": None, "eos_token": "[SEP]"}
        tokenizer.post_processor = None
    else:
        layers = {"num_layers": 1, "num_heads": 2, "d_kv": 4, "d_ff": 8}
        model = transformers.T5Model(transformers.T5Config(d_model=WIDTH, **layers, **size))
    with torch.no_grad():
        rows = model.get_input_embeddings().weight.normal_()
        rows[-len(PLANTED) :] += torch.randn(TOPICS, WIDTH).repeat_interleave(WORDS_A_TOPIC, 0) / 2
    model.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(
        folder
    )
    return folder


@functools.cache
def tiny_teacher():
    """The folder of a sentence-transformers model, with pooling, a dense layer and unit length."""
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize

    root = Path(tempfile.mkdtemp(prefix="wordkiln-teacher-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    plain = library.SentenceTransformer(str(write_plain(root / "plain")))
    model = library.SentenceTransformer(modules=[*plain, Dense(WIDTH, WIDTH), Normalize()])
    model.save(str(root / "teacher"), create_model_card=False)
    return str(root / "teacher")
