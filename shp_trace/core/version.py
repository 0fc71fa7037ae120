"""The release, which also marks what a store or an archive was read by."""

__version__ = "0.2.4"
