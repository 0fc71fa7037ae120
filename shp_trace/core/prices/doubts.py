"""Each reason why a rate may not be the one that was billed, with its cure.

An advice is one sentence, and the same for all like calls.
"""

from decimal import Decimal

from shp_trace.core.prices.rates import SEARCH_PARTS, STAND_INS, TOKEN_PARTS, Context, Mix, Rate

_TIERS = {
    **dict.fromkeys(("priority", "fast", "ultrafast"), "at_least"),
    **dict.fromkeys(("flex", "batch"), "at_most"),
}
_MEDIA = {
    "audio": Mix.INPUT_AUDIO | Mix.CACHE_AUDIO_READ | Mix.OUTPUT_AUDIO,
    "image": Mix.INPUT_IMAGE | Mix.CACHE_IMAGE_READ | Mix.OUTPUT_IMAGE,
}
_US_ONLY = Decimal("1.1")  # Anthropic's price for `inference_geo: "us"`, which the list lacks.


def at_unlisted_tier(rate: Rate, context: Context) -> Rate:
    model, tier = context.model, context.service_tier
    return rate.doubted(
        _TIERS.get(tier, "estimate"),
        f"No rate is listed for {model} on the {tier} tier at that time, so the standard one was "
        f"used: give it in a price file, as '{model}-{tier}'.",
    )


def in_proportion(rate: Rate, context: Context, words: list[str]) -> Rate:
    name = "-".join([context.model, *words])
    return rate.doubted(
        None,
        f"The price file has no '{name}', so its rates for {context.model} were scaled in the "
        "list's proportions: add that table to set them yourself.",
    )


def at_assumed_host(rate: Rate, context: Context, maker: str) -> Rate:
    return rate.doubted(
        "estimate",
        f"{context.model} was called through another provider's API format, so its host is not on "
        f"record and the rates of {maker} were used: give its rates in a price file.",
    )


def on_vertex(rate: Rate, context: Context) -> Rate:
    return rate.doubted(
        "estimate",
        f"The list has only the Gemini API's rates for {context.model}, and Vertex's may differ: "
        f"give them in a price file, as 'vertex/{context.model}'.",
    )


def with_other_units(rate: Rate, model: str, keys: list[str]) -> Rate:
    return rate.doubted(
        "estimate",
        f"The list also bills {model} by {', '.join(keys)}, which we do not count: "
        "compare with the provider's bill, or give its rates in a price file.",
    )


def in_region(rate: Rate, context: Context, host: str) -> Rate:
    if host == "aws":  # There the model's id says whether it is regional.
        return rate
    if context.region == "us" and "claude" in context.model.lower():
        given = rate.given
        return rate.with_parts({p: given[p] * _US_ONLY for p in TOKEN_PARTS if p in given})
    return rate.doubted(
        "at_least",
        f"No rate is listed for {context.model} in the region {context.region}, which may cost "
        f"more: give it in a price file, as '{context.model}-{context.region}'.",
    )


def fitted(rate: Rate, model: str, mix: Mix, listed: Rate | None) -> Rate:
    """Fit a rate to calls of this mix: fill in what it lacks from `listed`, and doubt the rest."""
    if listed and (lent := _lent(rate, listed)):
        before, rate = rate, rate.with_parts(lent)
        if taken := [part for part in mix.parts if getattr(rate, part) != getattr(before, part)]:
            rate = rate.doubted(
                None,
                f"The {rate.source} gives {model} no {_either(taken)} rate, so the list's own "
                "proportions were used: add the rate to a price file to set it yourself.",
            )
    if lacking := lacks(rate, mix):
        # With no rate of its own a cache read is charged as input, and all else below its price.
        sides = {"at_most" if part == "cache_read" else "at_least" for part in lacking}
        guessed = rate.source == "price file" and not set(lacking) <= set(SEARCH_PARTS)
        guessed |= any(part.endswith("_read") and part != "cache_read" for part in lacking)
        rate = rate.doubted(
            "estimate" if guessed or len(sides) > 1 else sides.pop(),
            f"No {_either(lacking)} rate is known for {model}, so "
            + ("searches were left out" if lacking[0] in SEARCH_PARTS else "a plain rate stood in")
            + ": add it to the model's table in a price file.",
        )
    return _of_the_call(rate, model, mix)


def lacks(rate: Rate, mix: Mix) -> list[str]:
    """List the parts that calls of this mix need and the rate has not. Free stays free."""
    missing = [part for part in mix.parts if part in rate.missing]
    return [part for part in missing if part in SEARCH_PARTS or not rate.is_free]


def _lent(rate: Rate, listed: Rate) -> dict[str, Decimal]:
    lent = {part: getattr(listed, part) for part in SEARCH_PARTS}
    for part, stand_in in STAND_INS.items():
        whole = getattr(rate, stand_in)
        if stand_in in rate.missing:
            whole = lent.get(stand_in, whole)
        if getattr(listed, stand_in):
            lent[part] = whole * getattr(listed, part) / getattr(listed, stand_in)
    return {part: usd for part, usd in lent.items() if part in rate.missing - listed.missing}


def _of_the_call(rate: Rate, model: str, mix: Mix) -> Rate:
    if Mix.UNSTATED_LIFE in mix and rate.cache_write_1h > rate.cache_write:
        rate = rate.doubted(
            "at_least",
            f"The source does not say how long {model}'s cache writes were kept, so they were "
            "priced at five minutes, and an hour costs more: add a log that has the provider's "
            "whole usage, such as Claude Code's transcript.",
        )
    for medium, shown in _MEDIA.items():
        if getattr(rate, f"output_{medium}") > rate.output and not mix & shown:
            rate = rate.doubted(
                "at_least",
                f"The source gives no {medium} tokens for {model}, so all were priced as text, "
                f"and {medium} costs more: use an instrumentation that records them.",
            )
    if Mix.ALSO_BILLED in mix:
        rate = rate.doubted(
            "at_least",
            f"Calls to {model} were also billed for something with no rate, which `also_billed` "
            "in `charges` names: look it up on the provider's bill.",
        )
    if Mix.MAYBE_FREE in mix:
        rate = rate.doubted(
            "at_most",
            f"{model} declined a request before any output, which is billed only for some "
            "reasons and was counted in full: look it up on the provider's bill.",
        )
    return rate


def _either(parts: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
