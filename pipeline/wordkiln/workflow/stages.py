"""Lists the stages, for the command line and for retention."""

from typing import Any

from wordkiln.corpus.stage import Stage
from wordkiln.corpus.stages.cleaning import CLEANING
from wordkiln.corpus.stages.phrases import PHRASES
from wordkiln.corpus.stages.repeats import REPEATS
from wordkiln.corpus.stages.substitution import SUBSTITUTION
from wordkiln.corpus.stages.tokenize import TOKENIZE
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.corpus.stages.wordpiece import WORDPIECE
from wordkiln.families import MODELS
from wordkiln.training.model import model_class
from wordkiln.training.stage import TRAIN
from wordkiln.workflow.export import EXPORT


def all_stages() -> dict[str, Stage]:
    """Return every stage by its name. Each comes after the stages that it reads."""
    shared = (CLEANING, WORDPIECE, TOKENIZE, SUBSTITUTION, REPEATS, PHRASES, VOCABULARY)
    of_families = (stage for kind in MODELS for stage in model_class(kind).stages)
    stages: dict[str, Stage] = {}
    for stage in (*shared, *of_families, TRAIN, EXPORT):
        if stages.setdefault(stage.name, stage) is not stage:
            raise ValueError(f"two stages have the name {stage.name}")
    return stages


def command_defaults(stage: Stage) -> dict[str, Any]:
    """Return the settings that a stage's own command starts from, such as its family's model."""
    kind = next((kind for kind in MODELS if stage in model_class(kind).stages), None)
    return {"model.kind": kind, **stage.defaults} if kind else dict(stage.defaults)
