"""What all else stands on: errors, money, the schema, prices and the stream. No DuckDB here."""
