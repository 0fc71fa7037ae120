"""The ways in which the dispatcher stops a child. Each carries the code that the stream records."""

from shp_trace.core.errors import ShpTraceError


class Stop(ShpTraceError):
    """A child may not go on. An invoker lets it pass, and it becomes the child's outcome."""

    outcome = "failed"

    def __init__(
        self,
        code: str,
        reason: str,
        *,
        asked: str | None = None,
        limit: str | None = None,
        message: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.code, self.reason, self.asked, self.limit = code, reason, asked, limit
        self.message = message
        """Another program's words, which the stream treats as content."""


class Exhausted(Stop):
    """Money or iterations have run out."""

    outcome = "exhausted"


class Cancelled(Stop):
    """The token was cancelled, or the deadline has passed."""

    outcome = "cancelled"


class Refused(Stop):
    """A dispatch may not start."""

    outcome = "refused"
