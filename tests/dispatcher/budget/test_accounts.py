"""The ledger alone, at the edge of each rule. A token costs one cent, and time is set by hand."""

import threading
from itertools import count
from types import SimpleNamespace

import pytest

from dispatcher import Limits, Stop
from dispatcher.base.cancellation import Cancellation
from dispatcher.base.errors import Refused
from dispatcher.budget.ledger import Ask, Ledger

CENT, SECOND = 10**7, 10**9


class Waits(Exception):
    """The ledger came round a second time, so it had waited."""


def once(value):
    calls = count()

    def give():
        if next(calls):
            raise Waits
        return value

    return give


class Books:
    def __init__(self, per_call=False, **limits):
        roomy = {"max_concurrency": 9, "max_fan_out": 9}
        self.ledger = Ledger(Limits(**roomy | limits), Cancellation(), per_call)
        self.total, self.now = self.ledger.total, self.ledger.total.started_ns
        self.ledger.clock = SimpleNamespace(now=lambda: self.now)

    def admit(self, parent=None, *, cents=None, **asked):
        usual = {"iterations": None, "seconds": None, "refusal": None}
        usual |= {"metered": True, "follows_siblings": False, "cancellation": Cancellation()}
        return self.ledger.admit(
            parent or self.total, Ask(nano=cents and cents * CENT, **usual | asked)
        )

    def hold(self, account, most, least=None, *, retry=False):
        cost = CENT.__mul__
        return self.ledger.hold(account, cost, most, least or most, retry, once(self.now))

    def spend(self, account, cents, *, known=True):
        self.ledger.settle(self.hold(account, 1), cents * CENT, known)


def stopped(action, *arguments, **options):
    """Give a stop as its record has it."""
    with pytest.raises(Stop) as raised:
        action(*arguments, **options)
    stop = raised.value
    assert stop.reason.endswith(".") and "None" not in stop.reason
    return stop.outcome, stop.code, stop.asked, stop.limit


def use(account):
    nanos = (account.settled_nano, account.unknown_nano, account.held_nano)
    return (*(nano / CENT for nano in nanos), account.iterations)


def test_holds_and_their_ends_add_up_in_the_child_and_in_the_tree():
    books = Books()
    child, sibling = books.admit(), books.admit()
    books.spend(sibling, 4)
    holds = [books.hold(child, cents) for cents in (2, 3, 5, 6)]
    assert [(h.iteration, h.granted_ns) for h in holds] == [(n, books.now) for n in (1, 2, 3, 4)]
    assert (use(child), use(books.total)) == ((0, 0, 16, 4), (4, 0, 16, 5))
    for hold, cents, known in zip(holds, (1, 3, 5, 2), (True, False, False, True), strict=True):
        books.ledger.settle(hold, cents * CENT, known)
    assert (use(child), use(books.total)) == ((3, 8, 0, 4), (7, 8, 0, 5))
    assert (child.left_nano, books.ledger.left_nano) == (14 * CENT, 85 * CENT)
    with pytest.raises(AssertionError):
        books.ledger.settle(holds[0], 0, True)


def test_the_roots_own_call_counts_once():
    books = Books()
    books.spend(books.total, 4)
    assert (use(books.total), books.total.parent) == ((4, 0, 0, 1), None)


@pytest.mark.parametrize("left", range(1, 13))
@pytest.mark.parametrize("limit", ["max_total_usd", "max_child_usd"])
def test_the_output_cap_falls_to_just_what_is_left(limit, left):
    books = Books(**{limit: "0.20"})
    books.spend(child := books.admit(), 20 - left, known=False)
    hold = books.hold(child, 10, least=1)
    assert (hold.output_tokens, hold.nano) == (min(left, 10), min(left, 10) * CENT)


def test_a_small_cap_needs_only_its_own_money():
    books = Books()
    assert stopped(books.hold, books.admit(cents=2), 3, least=9)[2] == "$0.03"


@pytest.mark.parametrize(
    ("limits", "cents", "limit"),
    [
        ({"max_total_usd": "0.10"}, None, "max_total_usd $0.10"),
        ({"max_child_usd": "0.10"}, None, "max_child_usd $0.10"),
        ({"max_total_usd": "0.11"}, 10, "max_usd $0.10"),
    ],
)
def test_a_hold_that_can_never_fit_names_the_limit_to_raise(limits, cents, limit):
    books = Books(**limits)
    books.spend(child := books.admit(cents=cents), 4)
    assert stopped(books.hold, child, 9, least=7) == ("exhausted", "budget_usd", "$0.07", limit)
    assert use(child) == use(books.total) == (4, 0, 0, 1)
    assert books.hold(child, 9, least=6).output_tokens == 6


def test_a_siblings_spend_lowers_a_cap_that_the_allowance_would_cover():
    books = Books(max_total_usd="0.30")
    child, sibling = books.admit(), books.admit()
    books.spend(sibling, 22)
    assert books.hold(child, 20, least=1).output_tokens == 8


@pytest.mark.parametrize("limit", ["max_total_usd", "max_child_usd"])
def test_a_hold_that_only_other_holds_keep_out_waits(limit):
    books = Books(**{limit: "0.10"})
    child = books.admit()
    other = child if limit == "max_child_usd" else books.admit()
    first = books.hold(other, 6)
    with pytest.raises(Waits):
        books.hold(child, 5)
    books.hold(child, 4)
    with pytest.raises(Waits):
        books.ledger.hold(child, lambda _: 1, 1, 1, False, once(0))
    books.ledger.settle(first, 0, True)
    books.hold(child, 6)


def test_a_free_call_does_not_wait_though_a_bill_passed_its_hold():
    books = Books(max_total_usd="0.10")
    child = books.admit()
    first, _ = books.hold(child, 5), books.hold(child, 5)
    books.ledger.settle(first, 9 * CENT, True)
    assert books.ledger.hold(child, lambda _: 0, 7, 1, False, once(0)).output_tokens == 7


def test_a_small_hold_does_not_pass_a_large_one_that_waits():
    books, waiting, granted = Books(max_total_usd="0.10"), threading.Event(), []
    child = books.admit()
    first = books.hold(child, 6)

    def large():
        granted.append(books.ledger.hold(child, CENT.__mul__, 9, 9, False, waiting.set))

    (thread := threading.Thread(target=large, daemon=True)).start()
    assert waiting.wait(5)
    with pytest.raises(Waits):
        books.hold(child, 1)
    books.ledger.settle(first, 0, True)
    thread.join(5)
    assert [hold.output_tokens for hold in granted] == [9]


@pytest.mark.parametrize(
    ("limits", "asked", "limit"),
    [
        ({"max_total_iterations": 2}, None, "max_total_iterations 2"),
        ({"max_child_iterations": 2}, 3, "max_child_iterations 2"),
        ({}, 2, "max_iterations 2"),
    ],
)
def test_iterations_run_out_and_a_retry_takes_none(limits, asked, limit):
    books = Books(**limits)
    child = books.admit(iterations=asked)
    assert child.allowance_iterations == 2
    books.hold(child, 1), books.hold(child, 1)
    assert stopped(books.hold, child, 1) == ("exhausted", "budget_iterations", "1", limit)
    assert books.hold(child, 1, retry=True).iteration == books.total.iterations == 2


@pytest.mark.parametrize(
    ("limits", "asked", "stop"),
    [
        ({"max_total_usd": 0}, {}, ("budget_usd", "more than $0.00", "max_total_usd $0.00")),
        ({"max_child_usd": 0}, {}, ("budget_usd", "more than $0.00", "max_child_usd $0.00")),
        ({}, {"cents": 0}, ("budget_usd", "more than $0.00", "max_usd $0.00")),
        ({"max_total_iterations": 0}, {}, ("budget_iterations", "1", "max_total_iterations 0")),
        ({"max_child_iterations": 0}, {}, ("budget_iterations", "1", "max_child_iterations 0")),
        ({}, {"seconds": 0}, ("deadline", "more time", "max_duration_sec 0")),
        ({}, {"refusal": Refused("tool", "No.")}, ("tool", None, None)),
    ],
)
def test_a_refusal_says_what_was_asked_and_changes_nothing(limits, asked, stop):
    books = Books(**limits)
    assert stopped(books.admit, metered=False, **asked) == ("refused", *stop)
    assert (books.total.children, books.ledger.left_nano) == (0, books.total.allowance_nano)


def test_the_last_nano_dollar_and_the_last_iteration_admit_a_child():
    child = Books(max_total_usd="0.000000001", max_total_iterations=1).admit(cents=5)
    assert (child.allowance_nano, child.allowance_iterations) == (1, 1)


def test_depth_and_fan_out_count_every_child_that_was_started():
    books = Books(max_depth=2, max_fan_out=2)
    grandchild = books.admit(books.admit())
    assert stopped(books.admit, grandchild) == ("refused", "depth", "3", "max_depth 2")
    books.ledger.release(books.admit())
    assert stopped(books.admit) == ("refused", "fan_out", "3", "max_fan_out 2")


def test_per_call_each_child_of_the_root_has_its_own_time_and_fan_out():
    books = Books(per_call=True, max_fan_out=1, max_duration_sec=10)
    books.admit()
    books.now += 99 * SECOND
    child = books.admit(seconds=50)
    assert (child.started_ns, child.deadline_ns) == (books.now, books.now + 10 * SECOND)
    books.admit(child)
    assert stopped(books.admit, child)[1] == "fan_out"


def test_a_slot_is_lent_to_one_child_and_comes_back():
    books, full = Books(max_concurrency=3), ("refused", "concurrency", "4", "max_concurrency 3")
    parent, other = books.admit(), books.admit()
    children = [books.admit(parent), books.admit(parent)]
    assert stopped(books.admit) == stopped(books.admit, parent) == full
    books.ledger.release(children[0])
    books.ledger.release(books.admit())
    books.ledger.release(children[1])
    books.admit()
    assert stopped(books.admit) == full
    books.ledger.release(books.admit(other))
    assert stopped(books.admit) == full


def test_a_child_that_follows_its_siblings_waits_until_it_is_cancelled():
    books, asks = Books(max_concurrency=1), count()
    books.admit()
    cancellation = Cancellation(token=SimpleNamespace(is_set=lambda: next(asks) > 0))
    stop = stopped(books.admit, follows_siblings=True, cancellation=cancellation)
    assert (stop[:2], next(asks)) == (("cancelled", "cancelled_before_start"), 2)


def test_a_deadline_is_the_nearest_above_and_says_whose_it_is():
    books = Books(max_duration_sec=10)
    start, books.now = books.now, books.now + SECOND
    short, long = books.admit(seconds=2.5), books.admit(seconds=99)
    assert (short.deadline_ns - start, long.deadline_ns - start) == (3.5 * SECOND, 10 * SECOND)
    books.now = short.deadline_ns - 1
    below = books.admit(short)
    assert books.ledger.checkpoint(below) == books.now
    books.now += 1
    passed = ("deadline", "more time", "max_duration_sec 2.5")
    assert stopped(books.ledger.checkpoint, below) == ("cancelled", *passed)
    assert stopped(books.admit, short) == ("refused", *passed)
    books.now = long.deadline_ns
    assert stopped(books.ledger.checkpoint, long)[3] == "max_duration_sec 10"


def test_cancellation_stops_work_at_the_next_checkpoint():
    books = Books()
    for account in (books.admit(), books.total):
        account.cancellation.set()
        assert stopped(books.ledger.checkpoint, account)[:2] == ("cancelled", "cancelled")


def test_an_unmetered_childs_allowance_is_spent_until_it_repays():
    books = Books()
    books.spend(books.total, 1), books.spend(books.total, 1, known=False)
    first, second = (books.admit(metered=False, cents=n, iterations=n) for n in (7, 8))
    assert (books.ledger.left_nano, books.ledger.left_iterations) == (83 * CENT, 33)
    books.ledger.repay(first, 2 * CENT, 3 * CENT, 4)
    assert (use(first), use(books.total)) == ((2, 3, 0, 4), (3, 4, 0, 6))
    assert (books.ledger.left_nano, books.ledger.left_iterations) == (85 * CENT, 36)
    assert (first.lent, second.lent) == (False, True)


def test_an_unmetered_child_is_promised_nothing_that_is_held_or_lent():
    books = Books(max_total_usd="0.20")
    child = books.admit()
    books.hold(child, 15)
    assert books.admit().allowance_nano == 20 * CENT
    assert books.admit(metered=False).allowance_nano == 5 * CENT
    for action in (lambda: books.admit(metered=False), lambda: books.hold(child, 16)):
        with pytest.raises(Stop, match=r"of \$0.20 is left.* have \$0.05 set aside"):
            action()


def test_an_agent_ends_after_its_work_and_then_begins_none():
    books = Books()
    ledger, child = books.ledger, books.admit()
    assert ledger.begin_work(child) and ledger.begin_work(child)
    (closing := threading.Thread(target=ledger.close, args=[child], daemon=True)).start()
    ledger.end_work(child)
    closing.join(0.05)
    assert closing.is_alive()
    ledger.end_work(child)
    closing.join(5)
    assert not closing.is_alive()
    assert (ledger.begin_work(child), child.open_work) == (False, 0)


def test_a_tree_has_one_deadline_unless_it_is_per_call():
    total = Ledger(Limits(max_duration_sec=10), Cancellation()).total
    assert total.deadline_ns == total.started_ns + 10 * SECOND


def test_a_child_that_is_allowed_no_money_is_told_that_none_is_left():
    with pytest.raises(Refused, match=r"and \$0.00 of \$0.00 is left"):
        Books().admit(cents=0)


def waits(books, parent=None, **asked):
    """Say whether a child that may wait has to. One that need not is admitted, or refused."""
    cancellation = Cancellation(token=SimpleNamespace(is_set=once(False)))
    try:
        books.admit(parent, waits=True, cancellation=cancellation, **asked)
    except Waits:
        return True
    return False


def test_a_child_that_may_wait_does_so_for_a_slot_until_the_deadline():
    books = Books(max_concurrency=1, max_duration_sec=1)
    assert [waits(books), waits(books)] == [False, True]
    assert stopped(waits, books, refusal=Refused("tool", "No."))[1] == "tool"
    books.now += SECOND - 1
    assert waits(books)
    books.now += 1
    assert stopped(waits, books)[1] == "deadline"


@pytest.mark.parametrize(
    ("limit", "code"),
    [({"max_total_usd": "1e-9"}, "budget_usd"), ({"max_total_iterations": 1}, "budget_iterations")],
)
def test_a_child_waits_for_what_a_sibling_may_give_back_and_not_for_what_is_spent(limit, code):
    books = Books(**limit)
    lent = books.admit(metered=False)
    assert waits(books)
    assert stopped(waits, books, lent)[1] == code  # It would wait for its own parent.
    books.ledger.repay(lent, 0, 0, 0)
    assert not waits(books)
    books.ledger.repay(books.admit(metered=False), 1, 0, 1)
    assert stopped(waits, books)[1] == code


def test_only_an_unmetered_child_waits_for_money_that_is_held():
    books = Books(max_total_usd="0.05")
    books.hold(books.admit(), 5)
    assert [waits(books, metered=False), waits(books)] == [True, False]
