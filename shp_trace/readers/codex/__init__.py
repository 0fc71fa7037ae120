"""Reads the rollouts of Codex."""
