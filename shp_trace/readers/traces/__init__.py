"""Reads OTLP traces."""
