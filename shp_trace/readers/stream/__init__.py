"""Reads event streams: our own, and those of ShellPilot."""
