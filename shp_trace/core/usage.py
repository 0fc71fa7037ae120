"""What one model call used, for readers and the dispatcher alike."""

from msgspec import Struct

from shp_trace.core.schema import WIRE_NAMES


class Usage(Struct, omit_defaults=True, rename=WIRE_NAMES, gc=False):
    """Each field is the column of that name. None means that the source does not say.

    `input_tokens` includes the cache counts, `cache_write_tokens` includes the one-hour ones, and
    `output_tokens` includes reasoning. `msgspec.to_builtins` gives the fields of a `usage` record.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    provider: str | None = None
