"""Feeds damaged input to every parser. Each must load it or raise InputError, within the caps.

It runs as a process of its own, which the caps bind. A longer campaign, of all parsers or some:

    python tests/helpers/fuzzing.py SEED ROUNDS [PARSER ...]

It prints a JSON line for each parser.
"""

import gzip
import json
import logging
import os
import random
import re
import resource
import signal
import struct
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import fasttext
import numpy as np

import wordkiln
from wordkiln import InputError
from wordkiln.addresses import parse_remote
from wordkiln.config.loading import read_assignments, read_file
from wordkiln.evaluation.api import read_suite
from wordkiln.storage.location import Location
from wordkiln.text.subwords import Ngrams
from wordkiln.vectors.embeddings import assemble
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.serving import Serving
from wordkiln.vectors.subwords import Subwords
from wordkiln.workflow.configuration import build_settings

MEMORY, CPU_SECONDS = 512 << 20, 2  # for one input, beyond what the imports took
WORDS = ["cat", "dog", "car", "thé", "she", "he", "7", "中文"]
MATRIX = np.random.default_rng(0).normal(size=(len(WORDS), 3)).astype(np.float32)
NGRAMS = Subwords(Ngrams(2, 4, 5), np.arange(5, dtype=np.int32), MATRIX[:5])
VECTORS = assemble(Lexicon(WORDS), MATRIX, Serving(composer=NGRAMS))

PIECES = [
    *(bytes([each]) for each in b"\0\t\n\r \"#'()*+,-./09:;<=>[\\]e{|}\x80\xff"),
    *b"nan inf -1 1e999 true null [] {} \\ud800 \\u0000 file://[x file://%00 current ..".split(),
    *b"2147483647 1000000000000 (?x) (?V1) (?a)(?u) \xef\xbb\xbf \xd9\xa3 \xc2\xb2".split(),
    *(b"9" * 5000, b"0x" + b"f" * 5000, b"[" * 500 + b"]" * 500, b"(" * 1000 + b")" * 1000),
    *(b"a." * 500, b"{a=" * 500, b'{"a":' * 2000),
]
EXTREMES = [
    struct.pack(kind, sign * value)
    for kind, values in [("<i", (0, 1, 2**20, 2**31 - 1)), ("<q", (2**32, 10**12, 2**63 - 1))]
    for value in values
    for sign in (1, -1)
]


def mutate(content, draw):
    for _ in range(draw.choice([1, 1, 1, 2, 4])):
        start = end = draw.randint(0, len(content))
        match draw.randrange(8):
            case 0:
                new, end = b"", draw.choice([len(content), start + draw.randint(1, 8)])
            case 1:
                new, end = draw.randbytes(1), start + 1
            case 2:
                new = draw.choice(EXTREMES)
                start -= start % draw.choice([1, 4])
                end = start + len(new)
            case 3:
                new = content[start : start + draw.randint(1, 12)] * draw.choice([1, 3, 3000])
            case 4:
                new = draw.choice(PIECES[:25]) * draw.choice([1, 2, 20_000])
            case 5:
                new = draw.choice(PIECES)
            case _:
                fields = [each.span() for each in re.finditer(rb"[\w.]+", content[:2000])]
                new, (start, end) = draw.choice([b"", *PIECES]), draw.choice(fields or [(0, 0)])
        content = content[:start] + new + content[end:]
    return content


def in_file(name, samples, read, pack=bytes):
    """A parser is its valid samples, and a function that reads one."""

    def parse(content):
        Path(name).write_bytes(pack(content))
        read(name)

    return [each.encode() if isinstance(each, str) else each for each in samples], parse


def vectors(kind, name, part=None):
    """`part` is the file to damage, in a format of several."""

    def read(_):
        loaded = wordkiln.load(name)
        assert np.isfinite(loaded.vectors).all()
        assert loaded.vectors.size
        "".join(loaded.words).encode()

    VECTORS.save(name, kind)
    return in_file(part or name, [Path(part or name).read_bytes()], read)


def classifier(quantised):
    """fastText itself makes the sample."""

    def read(name):
        model = wordkiln.load_classifier(name)
        assert len(model.predict(["cat thé 中文", ""], k=-1)) == 2
        assert not np.isinf(model.predict_proba("she dog")).any()

    lines = (f"__label__{n % 3} {WORDS[n % 8]} w{n % 90} {WORDS[n % 7]}\n" for n in range(300))
    Path("labelled.txt").write_text("".join(lines))
    options = {"dim": 10, "bucket": 300, "minn": 2, "maxn": 3, "wordNgrams": 2, "loss": "hs"}
    model = fasttext.train_supervised("labelled.txt", thread=10, verbose=0, **options)
    if quantised:
        model.quantize(cutoff=256, qnorm=True)
    model.save_model("sample")
    return in_file("classifier.bin", [Path("sample").read_bytes()], read)


def npy_header():
    """The header keeps a true length, so that the damage reaches its parser."""

    def pack(header):
        return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header + MATRIX.tobytes()

    VECTORS.save("header.npy")
    sample = repr({"descr": "<f4", "fortran_order": False, "shape": MATRIX.shape})
    return in_file("header.npy", [sample], wordkiln.load, pack)


def evaluation(setting, name, *samples, **others):
    def read(file):
        if setting == "classification":  # fitting its models would take all the time
            read_suite(classification=[file, file])
        else:
            scores = wordkiln.evaluate(VECTORS, **{setting: file}, **others)
            json.dumps(scores, ensure_ascii=False, allow_nan=False).encode()

    return in_file(name, samples, read)


def validate(values):
    settings = build_settings(values)
    stored = json.loads(json.dumps(settings.sections()))
    type(settings.model).model_validate(stored.pop("model"))
    type(settings).model_validate(stored)


def assignments(prefix, *samples):
    def parse(content):
        validate(read_assignments([prefix + os.fsdecode(content)]))  # as Python decodes arguments

    return [each.encode() for each in samples], parse


TOML = """\
[input]
paths = ["corpus/", 'file:///data/a.txt']
period = "1801..1900"
encoding = "latin-1"
[output]
keep_versions = 3
[tokenize]
pattern = '(\\w+)'
stop_words = ["the"]
[model]
dim = 300
window = "all"
subsample = 1e-5
[evaluation]
classification = [["a", "b"]]
[gates]
require = ["words >= 10"]
"""
ROLES = ["first_target", "second_target", "first_attribute", "second_attribute"]
WEAT = [{role: {"name": role, "words": WORDS[2 * n : 2 * n + 2]} for n, role in enumerate(ROLES)}]
PARSERS = {
    "parquet": partial(vectors, "parquet", "v.parquet"),
    "word2vec_text": partial(vectors, "word2vec_text", "v.txt"),
    "glove_text": partial(vectors, "glove_text", "glove.txt"),
    "numeric_words": partial(in_file, "ids.txt", ["250.00 1 2\n7 0.5 -1e-3"], wordkiln.load),
    "compressed": partial(in_file, "v.txt.gz", [gzip.compress(b"a 1\n", mtime=0)], wordkiln.load),
    "word2vec_binary": partial(vectors, "word2vec_binary", "v.bin"),
    "fasttext_binary": partial(vectors, "fasttext_binary", "fasttext.bin"),
    "classifier_bin": partial(classifier, quantised=False),
    "classifier_ftz": partial(classifier, quantised=True),
    "numpy": partial(vectors, "numpy", "v.npy"),
    "numpy_header": npy_header,
    "numpy_words": partial(vectors, "numpy", "w.npy", "w.words.json"),
    "spark_ml": partial(vectors, "spark_ml", "ml", "ml/data/part-00000.parquet"),
    "spark_ml_metadata": partial(vectors, "spark_ml", "meta", "meta/metadata/part-00000"),
    "similarity": partial(
        evaluation,
        *("similarity", "set.txt", "cat dog 7.5\ncar thé 1\nshe he 3\n"),
        'Title;;\n"word1";"word2";"POS";"score"\ncat;dog;N;7,5\ncar;thé;N;1\n',
    ),
    "sentences": partial(
        evaluation, "sentences", "set.csv", '"cat, dog",she he,1\ncar thé,dog,2.5\nhe 7,cat,4\n'
    ),
    "analogies": partial(
        evaluation,
        *("analogies", "set.txt", ": one\ncat dog she he\ncar thé he she\n"),
        "cat\tdog/he\ncar\tthé\n",
    ),
    "synonyms": partial(
        evaluation,
        *("synonyms", "set.txt", "cat dog car he\nshe he car 7\n", "cat|dog|car|b\nhe|7|she|a\n"),
        "id,word,a,b,answer\n1,cat,dog,car,2\n",
    ),
    "sequences": partial(evaluation, "sequences", "set.txt", "cat dog car\nshe he\n"),
    "sequences_jsonl": partial(
        evaluation, "sequences", "set.jsonl", '{"items": ["cat", "dog"]}\n{"items": ["7", "he"]}\n'
    ),
    "sequences_csv": partial(evaluation, "sequences", "set.csv", 'id,items\n1,"cat dog"\n2,7 he\n'),
    "classification": partial(
        evaluation,
        *("classification", "set.txt", "A:x cat\nB:y dog\nA:x car\nB:y he\n"),
        'label,text\n0,"cat, dog"\n1,he\n0,car\n1,she\n',
    ),
    "weat": partial(evaluation, "weat", "set.json", json.dumps(WEAT)),
    "bias_pairs": partial(evaluation, "bias_pairs", "set.txt", "word1,word2\nshe,he\ncat,dog\n"),
    "bias_pairs_json": partial(evaluation, "bias_pairs", "set.json", '[["she", "he"], ["7", "a"]]'),
    "bias_words": partial(
        evaluation, "bias_words", "set.txt", "cat, dog\ncar 0.5\n", bias_pairs="pairs.txt"
    ),
    "stop_words": partial(
        in_file,
        *("stop.txt", ['# mine\nthe, of;"thé"\n']),
        lambda file: validate({"tokenize.stop_words": file}),
    ),
    "toml": partial(in_file, "run.toml", [TOML], lambda file: validate(read_file(file))),
    "set": partial(
        assignments,
        *("", "model.dim=300", "train.learning_rate=0.5", "input.paths=[a, b]", "input.table=t"),
        *('input.paths=["a", "b"]', "output.folder=out", "tokenize.stop_words=english"),
        *("input.encoding=utf-8", "evaluation.classification=[a, b]", "output.keep_versions=3"),
    ),
    # Without a counted repeat, because compiling `a{1000000000}` takes memory in proportion.
    "pattern": partial(assignments, "tokenize.pattern=", r"(?i)(\p{L}+|[0-9-])(?:'s)?"),
    "period": partial(assignments, "input.period=", "1801..1900", "2024-03-17", "2020-01.."),
    "rule": partial(
        assignments, "gates.require=", "words >= 10_000", "change.overlap < 0.9 * current - 1e-2"
    ),
}


class TooSlow(BaseException):
    """Not an Exception, which a parser might catch."""


def stop(*_):
    raise TooSlow


def fuzz(name, seed, rounds):
    samples, parse = PARSERS[name]()
    for sample in samples:
        parse(sample)
    outcomes, faults = Counter(), {}
    for number in range(rounds):
        draw = random.Random(f"{name} {seed} {number}")
        content = mutate(draw.choice(samples), draw)
        # The second timer ends the process, if native code never returns to Python.
        signal.setitimer(signal.ITIMER_VIRTUAL, 10 * CPU_SECONDS)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            parse(content)
            outcomes["loaded"] += 1
        except InputError:
            outcomes["refused"] += 1
        except (Exception, TooSlow) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            faults.setdefault(
                f"{type(error).__name__} at {place.filename}:{place.lineno}",
                f"round {number}: {error!s:.200}: {content!r:.300}",
            )
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return {"parser": name, **outcomes, "faults": faults}


def parse_if_local(address, parse=Location.parse):
    if parse_remote(os.fspath(address)):
        raise InputError("damaged input must not reach a network")
    return parse(address)


def main(seed, rounds, *names):
    Location.parse = staticmethod(parse_if_local)
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)
    signal.signal(signal.SIGPROF, stop)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("pairs.txt").write_text("she he\n")
        VECTORS.save("first.parquet")
        wordkiln.load("first.parquet").embed(["cat"])  # starts the threads and the late imports
        classifier(quantised=False)[1](Path("sample").read_bytes())  # compiles its kernels
        used = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + MEMORY, used + MEMORY))
        try:
            np.empty(MEMORY + (64 << 20), np.uint8)
            sys.exit("the cap on memory does not bind")
        except MemoryError:
            pass
        for name in names or PARSERS:
            print(json.dumps(fuzz(name, seed, int(rounds))), flush=True)


if __name__ == "__main__":
    # Arrow's own allocator reserves a gigabyte at a time, which would count against the cap.
    if os.environ.get("ARROW_DEFAULT_MEMORY_POOL") != "system":
        os.environ.update(ARROW_DEFAULT_MEMORY_POOL="system", OMP_NUM_THREADS="1")
        os.execv(sys.executable, [sys.executable, *sys.argv])
    main(*sys.argv[1:])
