"""A quick guard. tests/integration/test_spark.py runs the queries."""

from shp_trace.engine import catalog
from shp_trace.engine.dialect import for_spark


def test_every_check_can_be_put_into_sparks_dialect_with_no_macro_left():
    for query in (*catalog.folder("checks").values(), *catalog.folder("policy").values()):
        sql = for_spark(query.sql).lower()
        assert not [name for name in ("named(", "holds(", "differs(", "dollars(") if name in sql]
