"""Opens an archive on Spark."""

from contextlib import ExitStack, closing
from pathlib import Path

from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices
from shp_trace.engine.model import Model
from shp_trace.engine.reading import Reading
from shp_trace.engine.scope import Scope
from shp_trace.store.archive import Archive
from shp_trace.store.supplying import supply


def open_on_spark(
    name: str, scope: Scope, prices: Prices, reading: Reading, stack: ExitStack
) -> Model:
    archive = stack.enter_context(closing(Archive.at(name)))
    archive.check_version()
    try:
        from shp_trace.engine.spark import SparkEngine
    except ImportError as error:
        raise InputError("Spark needs an extra: pip install 'shp-trace[spark]'.") from error
    engine = SparkEngine()
    stack.callback(engine.close)
    model = Model(engine, scope, prices, reading.titles)
    scheme = name.partition("://")[0]

    def read_files(paths: list[str]) -> None:
        # PySpark comes with no driver for object stores. On this machine it needs none.
        if archive.is_local or engine.is_local:
            files = [f"file:///{Path(f).as_posix().lstrip('/')}" for f in archive.at_hand(paths)]
        else:  # Hadoop's name for S3 is s3a.
            files = [f"{'s3a' if scheme == 's3' else scheme}://{archive.root}/{p}" for p in paths]
        engine.read("archived_events", files)

    supply(archive, model, reading.formats, read_files)
    return model
