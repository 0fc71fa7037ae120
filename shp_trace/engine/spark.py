"""The engine that runs on Spark: in this process, or on the user's cluster."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from shp_trace.core.errors import InputError
from shp_trace.engine.dialect import for_spark
from shp_trace.engine.lanes import InTurn
from shp_trace.engine.model import MAX_DEPTH

_LOCAL = {
    "spark.master": "local[*]",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.shuffle.partitions": str(os.cpu_count()),
    "spark.sql.catalogImplementation": "in-memory",
}
_SESSION = {
    "spark.sql.session.timeZone": "UTC",
    # Or Spark would give up decimal places for whole digits, and round the money.
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.cteRecursionLevelLimit": str(MAX_DEPTH + 10),
    "spark.sql.cteRecursionRowLimit": "-1",
}
# Any of these means that the user has said where Spark is.
_CONFIGURED = ("SPARK_REMOTE", "SPARK_CONF_DIR", "PYSPARK_SUBMIT_ARGS", "PYSPARK_GATEWAY_PORT")


class SparkEngine:
    def __init__(self) -> None:
        builder = SparkSession.builder
        active = SparkSession.getActiveSession()
        if not active and not any(map(os.getenv, _CONFIGURED)):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            builder = builder.appName("shp-trace").config(map=_LOCAL)
        with _worded():
            session = builder.getOrCreate()
            # Our views and settings stay out of the user's own session.
            self._spark = session if os.getenv("SPARK_REMOTE") else session.newSession()
        master = "" if os.getenv("SPARK_REMOTE") else session.sparkContext.master
        self.is_local = master.startswith("local")
        """Its executors are on this machine."""
        for name, value in _SESSION.items():
            self._spark.conf.set(name, value)
        self._views: set[str] = set()

    def read(self, name: str, files: list[str]) -> None:
        # Hadoop would take these characters for a pattern.
        plain = [re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", file) for file in files]
        with _worded():
            self._name(name, self._spark.read.parquet(*plain, mergeSchema=True))

    def define(self, name: str, sql: str, *, keep: bool) -> None:
        with _worded():
            frame = self._spark.sql(for_spark(sql))
            self._name(name, frame.localCheckpoint() if keep else frame)

    def keep(self, name: str, sql: str) -> None:
        self.define(name, sql, keep=True)

    def view(self, name: str, sql: str) -> None:
        self.define(name, sql, keep=False)

    def put(self, name: str, table: pa.Table) -> None:
        # As Arrow, so that executors need no Python.
        with _worded():
            self._name(name, self._spark.createDataFrame(table))

    def table(self, sql: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        with _worded():
            return self._spark.sql(for_spark(sql, dict(parameters or {}))).toArrow()

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        yield from self.table(sql).to_batches()

    def together(self) -> InTurn:
        return InTurn()

    def close(self) -> None:
        for name in self._views:
            self._spark.catalog.dropTempView(name)

    def _name(self, name: str, frame: Any) -> None:
        frame.createOrReplaceTempView(name)
        self._views.add(name)


@contextmanager
def _worded() -> Iterator[None]:
    try:
        yield
    except PySparkException as error:
        raise InputError(f"Spark: {str(error).splitlines()[0]}") from error
