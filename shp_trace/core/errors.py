"""The one error root, with a subclass for each thing that a caller can do about it."""


class ShpTraceError(Exception):
    """Anything that we report in a sentence rather than a traceback."""


class InputError(ShpTraceError):
    """An argument or a file cannot be used as it is; the message says what to change."""
