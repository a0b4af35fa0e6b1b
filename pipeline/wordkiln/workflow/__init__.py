"""Decides which stages run, runs them, and scores and publishes the result."""

from wordkiln.stages.cooccurrence import COOCCURRENCE
from wordkiln.stages.documents import DOCUMENTS
from wordkiln.stages.export import EXPORT
from wordkiln.stages.pairs import PAIRS
from wordkiln.stages.phrases import PHRASES
from wordkiln.stages.substitution import SUBSTITUTION
from wordkiln.stages.targets import TARGETS
from wordkiln.stages.teacher import TEACHER
from wordkiln.stages.text_pairs import TEXT_PAIRS
from wordkiln.stages.tokenize import TOKENIZE
from wordkiln.stages.train import TRAIN
from wordkiln.stages.vocabulary import VOCABULARY
from wordkiln.stages.wordpiece import WORDPIECE

# The command line and retention read this list.
STAGES = {
    stage.name: stage
    for stage in (
        *(WORDPIECE, TOKENIZE, SUBSTITUTION, PHRASES, VOCABULARY),
        *(PAIRS, COOCCURRENCE, DOCUMENTS, TEACHER, TARGETS, TEXT_PAIRS),
        *(TRAIN, EXPORT),
    )
}
