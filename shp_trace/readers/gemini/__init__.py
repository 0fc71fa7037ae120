"""Reads the chats of Gemini CLI."""
