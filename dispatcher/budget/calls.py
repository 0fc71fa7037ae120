"""One model call as the budget sees it: its bound before it leaves, and its receipt after."""

from dataclasses import dataclass

from shp_trace.core.usage import Step, Usage


@dataclass(frozen=True, kw_only=True)
class Bound:
    """The most that a request can use, as far as its body shows."""

    model: str
    provider: str | None = None
    body: bytes
    """Each byte is taken as a token, unless `counted_tokens` is given."""
    image_tokens: int = 0
    """What the images in the body may count beyond their bytes."""
    sealed_tokens: int = 0
    """What earlier reasoning, which the body holds encrypted, may count beyond its bytes."""
    counted_tokens: int | None = None
    """The whole input, from the provider's own counter."""
    output_tokens: int | None = None
    """The cap that the body asks for."""
    replies: int = 1
    """How many answers are asked for. Each may reach the cap."""
    follows: str | None = None
    """An earlier response that the provider puts before this input."""
    recalls: tuple[str, ...] = ()
    """The ids of earlier reasoning that the provider keeps, and puts back into this input."""
    loaded_tools: int = 0
    """How many times the body names a deferred tool, whose whole text is billed from then on."""
    hidden: tuple[str, ...] = ()
    """The fields that bring in any other input that the body does not hold."""
    unbounded: tuple[str, ...] = ()
    """What may be billed and no hold can cover, in words."""
    long_cache: bool = False
    service_tier: str | None = None
    speed: str | None = None
    region: str | None = None
    message_count: int | None = None
    tool_count: int | None = None


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """What is known of a request that has ended. An empty one leaves its hold as unknown spend."""

    usage: Usage | None = None
    """A count that cannot be trusted is None."""
    steps: tuple[Step, ...] = ()
    """Work that is billed beside the usage, such as a compaction."""
    model: str | None = None
    """The model that the usage is billed at, if it took over from the one that was asked."""
    told: tuple[str, ...] = ()
    """Which of `service_tier`, `speed` and `region` the reply gave, even as the plain one."""
    stated_nano: int | None = None
    """The provider's own figure, which outranks any price."""
    free: bool = False
    """Whether it is proven that no model worked."""
    response_id: str | None = None
    reasoning_ids: tuple[str, ...] = ()
    """The ids under which a later request may recall this reply's reasoning."""
    request_id: str | None = None
    finish_reason: str | None = None
    status: int | None = None
    error_code: str | None = None
    message: str | None = None


@dataclass(frozen=True)
class Charge:
    """What a request is booked at. Where the cost is not `known`, `nano` is the most it can be."""

    nano: int
    known: bool = True
    source: str | None = None
    list_nano: int | None = None
    """The price before any discount."""
    certainty: str | None = None
    """Which way a price may be off. `advice` says why."""
    advice: str | None = None
    usage: Usage | None = None
    """What was priced: the reply's usage, in the context that it was charged in."""
