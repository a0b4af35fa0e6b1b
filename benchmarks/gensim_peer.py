"""gensim's side: gensim_peer.py TOKENS VECTORS OPTIONS_AS_JSON. Prints its training seconds."""

import json
import sys
import time

from gensim.models import Word2Vec


def main(tokens: str, vectors: str, options: str) -> None:
    model = Word2Vec(**json.loads(options))
    model.build_vocab(corpus_file=tokens)
    started = time.perf_counter()
    model.train(corpus_file=tokens, total_words=model.corpus_total_words, epochs=model.epochs)
    print(time.perf_counter() - started)
    model.wv.save_word2vec_format(vectors, binary=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
