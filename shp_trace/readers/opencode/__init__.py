"""Reads the database of OpenCode."""
