"""A program that was written against a release's names, arguments and flags keeps working."""

from tests.release import observe

_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
# Its constructor took a ledger's account and an order, which no public name gave.
_NEVER_CALLED = {"dispatcher.Request"}


def test_every_public_name_is_there(pinned):
    assert pinned["names"].keys() - observe.public_names().keys() == set()


def test_every_call_that_was_valid_still_is(pinned):
    today = observe.public_names()
    broken = {
        name: cause
        for name, old in pinned["names"].items()
        if name not in _NEVER_CALLED
        if old is not None and (cause := _what_breaks(old, today.get(name)))
    }
    assert broken == {}


def _what_breaks(old, new):
    if new is None:
        return "it cannot be called"
    places = [[name for name, kind, _ in each if kind in _POSITIONAL] for each in (old, new)]
    if places[1][: len(places[0])] != places[0]:
        return f"its positional parameters were {places[0]}"
    named = {name for name, kind, _ in new if kind in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")}
    kinds = {kind for _, kind, _ in new}
    for name, kind, _ in old:
        if (kind == "KEYWORD_ONLY" and name not in named) or ("VAR" in kind and kind not in kinds):
            return f"{name} is gone"
    required = [
        {name for name, kind, must in each if must and "VAR" not in kind} for each in (old, new)
    ]
    return [f"{name} is now required" for name in required[1] - required[0]]


def test_every_command_flag_and_choice_is_there(pinned):
    today = observe.flags()
    for command, flags in pinned["flags"].items():
        for spelling, old in flags.items():
            new, where = today[command][spelling], f"{command} {spelling}"
            assert new["flag"] == old["flag"] and new["many"] >= old["many"], where
            assert not new["choices"] or set(old["choices"]) <= set(new["choices"]), where
        for spelling, new in today[command].items():
            was_required = flags.get(spelling, {}).get("required")
            assert was_required or not new["required"], f"{command} {spelling}"
