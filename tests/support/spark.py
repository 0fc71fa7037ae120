"""One Spark for all tests: a cluster on loopback, with two executor processes."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

_JAVA = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -Xms1g"
SETTINGS = {
    "spark.master": "local-cluster[2, 1, 1024]",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.catalogImplementation": "in-memory",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    # The rest suit tables of a few thousand rows, where compiling and waiting take all the time.
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.locality.wait": "0",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.driver.extraJavaOptions": _JAVA,
    "spark.executor.extraJavaOptions": _JAVA,
}


@contextmanager
def cluster(folder):
    """`SparkEngine` finds it as the active session."""
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.sql import SparkSession

    variables = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_DIRS": str(folder)}
    with patch.dict(os.environ, variables):
        session = SparkSession.builder.config(map=SETTINGS).getOrCreate()
    logs = Path(_find_spark_home(), "work", session.sparkContext.applicationId)
    with session:
        yield session
    shutil.rmtree(logs, ignore_errors=True)
