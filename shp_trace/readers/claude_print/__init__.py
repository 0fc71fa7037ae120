"""Reads what `claude -p --output-format stream-json` prints."""
