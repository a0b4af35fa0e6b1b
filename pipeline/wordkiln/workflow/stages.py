"""Decides which stages run, runs them, and scores and publishes the result."""

from wordkiln.corpus.stages.phrases import PHRASES
from wordkiln.corpus.stages.substitution import SUBSTITUTION
from wordkiln.corpus.stages.tokenize import TOKENIZE
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.corpus.stages.wordpiece import WORDPIECE
from wordkiln.models.counts.cooccurrence_stage import COOCCURRENCE
from wordkiln.models.doc2vec.documents_stage import DOCUMENTS
from wordkiln.models.text_tables.targets_stage import TARGETS
from wordkiln.models.text_tables.teacher_stage import TEACHER
from wordkiln.models.text_tables.text_pairs_stage import TEXT_PAIRS
from wordkiln.models.word2vec.pairs_stage import PAIRS
from wordkiln.training.stage import TRAIN
from wordkiln.workflow.export import EXPORT

# The command line and retention read this list.
STAGES = {
    stage.name: stage
    for stage in (
        *(WORDPIECE, TOKENIZE, SUBSTITUTION, PHRASES, VOCABULARY),
        *(PAIRS, COOCCURRENCE, DOCUMENTS, TEACHER, TARGETS, TEXT_PAIRS),
        *(TRAIN, EXPORT),
    )
}
