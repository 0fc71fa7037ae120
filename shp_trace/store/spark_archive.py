"""Opens an archive on Spark."""

from contextlib import ExitStack

from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices
from shp_trace.engine.model import Model
from shp_trace.engine.scope import Scope
from shp_trace.engine.titles import Titles
from shp_trace.store.archive import Archive
from shp_trace.store.supplying import supply


def open_on_spark(
    name: str, scope: Scope, prices: Prices, titles: Titles, stack: ExitStack
) -> Model:
    archive = Archive.at(name)
    archive.check_version()
    try:
        from shp_trace.engine.spark import SparkEngine
    except ImportError as error:
        raise InputError("Spark needs an extra: pip install 'shp-trace[spark]'.") from error
    engine = SparkEngine()
    stack.callback(engine.close)
    model = Model(engine, scope, prices, titles)
    scheme = "file" if archive.is_local else name.partition("://")[0]
    # Hadoop's name for S3 is s3a.
    root = f"{'s3a' if scheme == 's3' else scheme}://{archive.root}/"
    supply(archive, model, lambda paths: engine.read("archived_events", [root + p for p in paths]))
    return model
