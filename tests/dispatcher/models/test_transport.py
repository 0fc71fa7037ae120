import time
from email.utils import formatdate

import httpx2
import pytest

from dispatcher import Stop
from dispatcher.models import transport
from dispatcher.models.transport import StatusError, pause_after, read_key


def status(number, headers=(), text=""):
    return StatusError(number, text, httpx2.Headers(dict(headers)), {})


@pytest.mark.parametrize(
    ("error", "again"),
    [
        *((status(number), True) for number in (408, 409, 429, 500, 524)),
        *((status(number), False) for number in (307, 400, 401, 404, 422, 499)),
        (status(400, {"x-should-retry": "true"}), True),
        (status(500, {"x-should-retry": "false"}), False),
        (status(429, text='{"error": {"code": "insufficient_quota"}}'), False),
        (status(429, {"retry-after": "121"}), False),
        (httpx2.ReadTimeout(""), True),
        (httpx2.ConnectError(""), True),
    ],
)
def test_a_fault_that_may_pass_is_tried_twice_more(error, again):
    assert [pause_after(error, n) is not None for n in range(3)] == [again, again, False]


def test_milliseconds_come_before_seconds_and_a_date_is_read_too():
    assert pause_after(status(429, {"retry-after-ms": "1500", "retry-after": "2"}), 0) == 1.5
    assert pause_after(status(429, {"retry-after-ms": "soon", "retry-after": "2"}), 0) == 2
    date = formatdate(time.time() + 100, usegmt=True)
    assert 40 < pause_after(status(429, {"retry-after": date}), 0) <= 100


@pytest.mark.parametrize("asked", ["", "soon", "-1", "0", "nan", "Tue, 01 Jan 2002 00:00:00 GMT"])
def test_without_a_usable_wait_the_pause_doubles(monkeypatch, asked):
    monkeypatch.setattr(transport, "BACK_OFF_SEC", 4)
    first, second = (pause_after(status(429, {"retry-after": asked}), n) for n in range(2))
    assert 3 <= first <= 4 and 6 <= second <= 8


def test_a_key_is_trimmed_and_a_bad_one_is_never_quoted(monkeypatch):
    monkeypatch.setenv("KEY", " sk-good\n")
    assert read_key("KEY", required=True) == "sk-good"
    for bad in ("sk-a\nb", "sk-é", ""):
        monkeypatch.setenv("KEY", bad)
        with pytest.raises(Stop, match="KEY") as stop:
            read_key("KEY", required=True)
        assert "sk-" not in stop.value.reason
