"""Sets what the model wrote in a thread against the counts, to find calls that got none.

Codex writes a count only for a call that ends. For any call that a server has taken, it also
repeats the count before: older versions as the call begins, and newer ones if it breaks off.
"""


class Work:
    def __init__(self) -> None:
        self.is_seen = False
        self.has_uncounted_turn = False
        self._broke_off = self._answering = self._waiting = False
        self._turn_worked = self._turn_counted = False
        self._count_follows: bool | None = None
        """Early versions log an answer after its count. The first call shows which this does."""

    @property
    def has_broken_call(self) -> bool:
        return self._broke_off or self._answering

    def message(self) -> None:
        """It may be another agent's, so it does not show that a call is under way."""
        self.is_seen = self._turn_worked = True

    def answer(self) -> None:
        """The model reasoned, or asked for a tool."""
        self.is_seen = self._turn_worked = True
        self._answering = self._count_follows is not False or self._waiting

    def count(self) -> None:
        if self._count_follows is None:
            self._count_follows = self.is_seen
        self._turn_counted, self._answering, self._waiting = True, False, False

    def repeated_count(self) -> None:
        self._broke_off, self._waiting = self.has_broken_call, True

    def start_turn(self) -> None:
        self._broke_off = self.has_broken_call
        self._turn_worked = self._turn_counted = self._waiting = False

    def end_turn(self, *, cancelled: bool) -> None:
        uncounted = self._turn_worked and not self._turn_counted
        if cancelled:
            self._broke_off |= uncounted or self._waiting
        else:
            self.has_uncounted_turn |= uncounted
        self.start_turn()
