"""The folder in which one fit works, and through which Spark gets the model."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.ml.feature import Word2VecModel
from pyspark.sql import SparkSession

from wordkiln.addresses import parse_remote, within
from wordkiln.engines.base import Engine
from wordkiln.engines.spark.engine import SparkEngine
from wordkiln.engines.spark.failures import failure
from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.layout import WORK
from wordkiln.storage.location import Location
from wordkiln.storage.parts import discard
from wordkiln.vectors.embeddings import Embeddings, content_of
from wordkiln.vectors.formats import spark_ml

FOLDER_PROPERTY = "spark.wordkiln.folder"

_RUN, _MODEL, _PROBE = "run", "model", "probe.txt"


@dataclass
class WorkFolder:
    address: str
    session: SparkSession
    engine: SparkEngine
    holds_result: bool = False  # a finished model that Spark has not loaded yet

    @property
    def location(self) -> Location:
        return Location.parse(self.address)

    @property
    def run_address(self) -> str:
        return within(self.address, _RUN)

    def require_readable_by_spark(self) -> None:
        """Refuse a folder that Spark cannot read. It has its own clients and credentials."""
        (self.location / _PROBE).write_text("probe\n")
        try:
            self.session.read.text(self._for_spark(_PROBE)).collect()
        except self.engine.errors as error:
            raise InputError(
                failure(f"Spark cannot read the folder in {FOLDER_PROPERTY}", error).cause,
                "give Spark the libraries and credentials for it, or name another folder",
            ) from error
        discard(self.location / _PROBE)

    def hand_over(
        self, vectors: Embeddings, uid: str, params: dict[str, Any], defaults: dict[str, Any]
    ) -> Word2VecModel:
        """Write the model, and have Spark load it. Its files may be deleted afterwards."""
        self.holds_result = True
        run = self.location / _RUN
        folder = self.location / _MODEL
        discard(run / WORK)  # if the folder is kept, it must not hold the user's text
        try:
            spark_ml.write_model(content_of(vectors), folder, uid, params, defaults)
        except (OSError, WordkilnError) as error:
            advice = f"the vectors are kept in {run}, unless the settings name an output.folder"
            raise WordkilnError(f"cannot write the model for Spark: {error}", advice) from error
        discard(run)
        try:
            model = Word2VecModel.read().session(self.session).load(self._for_spark(_MODEL))
        except self.engine.errors as error:
            raise WordkilnError(
                failure("Spark cannot load the trained model", error).cause,
                f"it is kept in {folder}, for Word2VecModel.load or wordkiln.load",
            ) from error
        self.holds_result = False
        return model

    def _for_spark(self, name: str) -> str:
        """Spark would look for a path without a scheme on the cluster's default file system."""
        address = within(self.address, name)
        return address if parse_remote(address) else f"file:{Location.parse(address).path}"


@contextmanager
def work_folder(session: SparkSession, engine: Engine) -> Iterator[WorkFolder]:
    """Make a folder for one fit, so that fits can run at the same time."""
    assert isinstance(engine, SparkEngine)
    address = within(_parent(session, engine), f"wordkiln-{uuid.uuid4().hex}")
    work = WorkFolder(address, session, engine)
    if work.location.is_local and engine.capacity.local:  # executors may run as another user
        os.makedirs(work.location.path, mode=0o700)
    try:
        work.require_readable_by_spark()
        yield work
    finally:
        if not work.holds_result:
            discard(work.location)


def _parent(session: SparkSession, engine: Engine) -> str:
    if parent := session.conf.get(FOLDER_PROPERTY, None):
        if (remote := parse_remote(parent)) and "?" in remote.root:
            raise InputError(
                f"Spark ignores the options in {FOLDER_PROPERTY}, and would ask another server",
                "give them to Spark as properties, and to wordkiln as environment variables",
            )
        return parent
    if not engine.capacity.local:
        advice = f"set the Spark property {FOLDER_PROPERTY} to one, such as s3a://bucket/tmp"
        raise InputError("Word2Vec needs a folder that the driver and the executors share", advice)
    return tempfile.gettempdir()
