import threading
import time
from contextlib import closing
from email.utils import formatdate

import pytest

from shp_trace.export import sender as sender_module
from shp_trace.export.sender import Sender, connect
from shp_trace.export.settings import read_settings
from shp_trace.otel.encoding import Protobuf
from shp_trace.otel.span import Ids, Span
from tests.support.receivers import BAD_DATA, DROP, THROTTLE, Act, dead_endpoint, grpc_receiver
from tests.support.spans import encoded

ENCODING = Protobuf({"service.name": "test"}, "test", "1")


def send(url, protocol, sizes, timeout_sec=60, headers=(), **options):
    """Send a span for each size; give the account, the waits and what was acknowledged."""
    settings = read_settings(url, protocol=protocol, timeout_sec=timeout_sec, headers=headers)
    waits, acknowledged = [], []
    with closing(connect(settings)) as transport:
        sender = Sender(
            transport,
            ENCODING,
            pause=lambda _, seconds: waits.append(seconds) or True,
            acknowledged=lambda tags, _: acknowledged.extend(tags),
            **options,
        )
        for number, size in enumerate(sizes, 1):
            span = Span("s", 1, 1, 2, {"padding": "x" * size})
            sender.add(number, encoded(ENCODING, Ids("a" * 32, f"{number:016x}", ""), span))
        sender.flush()
    assert sender.delivery.delivered + sender.delivery.undelivered == len(sizes)
    return sender.delivery, waits, acknowledged


def send_to(receiver, sizes, **options):
    return send(receiver.url, receiver.protocol, sizes, **options)


def once_each(receiver, spans):
    return list(receiver.times_stored.values()) == [1] * spans


def test_no_request_is_larger_than_the_bound(receiver):
    delivery, _, _ = send_to(receiver, range(0, 900, 7), max_batch_bytes=2000)
    assert delivery.undelivered == 0
    assert 1900 < max(receiver.sizes) <= 2000


def test_the_default_bound_suits_a_default_grpc_server():
    with grpc_receiver() as receiver:
        send_to(receiver, [100_000] * 50)
    assert len(receiver.sizes) == 2
    assert once_each(receiver, 50)


def test_a_request_that_is_too_large_is_split_and_later_ones_are_smaller(receiver):
    receiver.max_bytes = 3000
    delivery, waits, _ = send_to(receiver, [100] * 600, max_batch_bytes=10_000)
    assert (delivery.undelivered, waits) == (0, [])
    assert once_each(receiver, 600)
    assert sum(size > 3000 for size in receiver.sizes) == 3


def test_grpcs_own_size_limit_splits_a_request():
    with grpc_receiver(max_message_bytes=3000) as receiver:
        delivery, _, _ = send_to(receiver, [100] * 100)
    assert delivery.undelivered == 0
    assert once_each(receiver, 100)


def test_a_span_too_large_for_the_backend_fails_alone(receiver):
    receiver.max_bytes = 3000
    delivery, _, acknowledged = send_to(receiver, [10, 10, 5000, 10])
    assert acknowledged == [1, 2, 4]
    assert delivery.notes()[0].startswith("1 span did not arrive: too large even when sent alone")


def test_a_span_too_large_for_any_batch_is_not_sent(receiver):
    delivery, _, _ = send_to(receiver, [10, 5000], max_batch_bytes=2000)
    assert delivery.failures == {"too large for a request of 2,000 bytes": 1}
    assert len(receiver.sizes) == 1


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_http_statuses_that_allow_a_retry_get_one(http, status):
    http.will(Act(status))
    delivery, waits, _ = send_to(http, [1])
    assert (delivery.delivered, len(waits)) == (1, 1)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 408, 500, 501])
def test_other_http_statuses_are_not_retried(http, status):
    http.will(Act(status, message="no thanks"))
    delivery, _, _ = send_to(http, [1])
    [reason] = delivery.failures
    assert reason.startswith(f"HTTP {status}")
    assert reason.endswith("no thanks")
    assert len(http.sizes) == 1


def test_only_the_grpc_codes_in_the_specification_are_retried():
    retried = "CANCELLED DEADLINE_EXCEEDED ABORTED OUT_OF_RANGE UNAVAILABLE DATA_LOSS".split()
    others = "RESOURCE_EXHAUSTED INVALID_ARGUMENT UNKNOWN INTERNAL UNAUTHENTICATED".split()
    with grpc_receiver() as receiver:
        for code in retried + others:
            receiver.will(Act(grpc=code))
            assert send_to(receiver, [1])[0].delivered == (code in retried), code


def test_the_wait_doubles_until_the_retries_run_out(receiver, monkeypatch):
    monkeypatch.setattr(sender_module, "FIRST_BACKOFF_SEC", 1)
    receiver.will(*[THROTTLE] * 9)
    delivery, waits, _ = send_to(receiver, [500] * 5, retries=3, max_batch_bytes=1000)
    assert waits == pytest.approx([1, 2, 4], rel=0.21)
    assert len(receiver.sizes) == 4
    assert "5 spans did not arrive" in delivery.notes()[0]
    assert "slow down" in delivery.notes()[0]


def test_the_wait_is_as_long_as_the_backend_asks(receiver):
    receiver.will(Act(503, "UNAVAILABLE", retry_after=42))
    assert send_to(receiver, [1])[1] == [42]


def test_retry_after_may_be_a_date_or_nonsense(http):
    dates = [formatdate(time.time() + 200, usegmt=True), "soon", "Mon, 99 Jan 99999 00:00:00 GMT"]
    http.will(*[Act(429, retry_after=date) for date in dates])
    delivery, waits, _ = send_to(http, [1])
    assert delivery.delivered == 1
    assert 100 < waits[0] <= 200
    assert max(waits[1:]) < 1


def test_a_wait_of_an_hour_is_refused_rather_than_cut_short(receiver):
    receiver.will(Act(429, "RESOURCE_EXHAUSTED", retry_after=3600))
    delivery, waits, _ = send_to(receiver, [1])
    assert waits == []
    assert "a wait of over 300 s" in delivery.notes()[0]


def test_partial_success_is_a_failure_and_is_never_retried(receiver):
    receiver.will(Act(reject=2, message="too old"))
    delivery, _, acknowledged = send_to(receiver, [1] * 5)
    assert delivery.failures == {"rejected by the backend: too old": 2}
    assert (len(receiver.sizes), len(receiver.spans), len(acknowledged)) == (1, 3, 5)


def test_a_request_rejected_whole_is_not_acknowledged(receiver):
    receiver.will(Act(reject=2))
    assert send_to(receiver, [1, 1])[2] == []


def test_partial_success_is_read_from_a_json_reply(http):
    body = b'{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "quota"}, "job": 7}'
    http.will(Act(body=body, headers={"content-type": "application/json"}))
    assert send_to(http, [1, 1])[0].failures == {"rejected by the backend: quota": 1}


def test_a_message_with_nothing_rejected_is_a_warning(receiver):
    receiver.will(Act(message="deprecated"))
    delivery, _, _ = send_to(receiver, [1])
    assert (delivery.delivered, delivery.notes()) == (1, ["The backend warned: deprecated"])


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_a_failure_and_is_not_followed(http, status):
    http.will(Act(status, headers={"location": f"{http.url}/login"}))
    delivery, _, _ = send_to(http, [1])
    assert f"a redirect to '{http.url}/login'" in delivery.notes()[0]
    assert http.paths == ["/v1/traces"]


def test_a_web_page_is_not_an_acknowledgement(http):
    http.will(Act(body=b"<!doctype html><title>Sign in", headers={"content-type": "text/html"}))
    delivery, _, acknowledged = send_to(http, [1])
    assert "not OTLP but text/html" in delivery.notes()[0]
    assert acknowledged == []


def test_bad_data_loses_only_its_own_request(receiver):
    receiver.will(BAD_DATA)
    assert send_to(receiver, [500] * 3, max_batch_bytes=1000)[2] == [2, 3]


def test_wrong_credentials_stop_the_run_at_the_first_request(receiver):
    receiver.will(Act(401, "UNAUTHENTICATED"))
    delivery, _, _ = send_to(receiver, [500] * 3, max_batch_bytes=1000)
    assert (delivery.undelivered, len(receiver.sizes)) == (3, 1)


def test_a_lost_reply_is_retried_and_the_possible_duplicate_is_counted(receiver):
    receiver.will(Act(grpc="UNAVAILABLE", drop=True, store=True))
    delivery, _, _ = send_to(receiver, [500] * 3, max_batch_bytes=1000)
    assert list(receiver.times_stored.values()) == [2, 1, 1]
    assert (delivery.delivered, delivery.resent) == (3, 1)


def test_a_lost_reply_with_no_retry_left_is_unconfirmed(receiver):
    receiver.will(DROP)
    delivery, _, _ = send_to(receiver, [500] * 3, max_batch_bytes=1000, retries=0)
    assert (delivery.undelivered, delivery.unconfirmed) == (3, 1)


def test_a_silent_backend_times_out(receiver):
    release = threading.Event()
    receiver.will(Act(hold=release))
    delivery, _, _ = send_to(receiver, [1], timeout_sec=0.2, retries=0)
    release.set()
    assert (delivery.undelivered, delivery.unconfirmed) == (1, 1)


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_dead_endpoint_stored_nothing_for_certain(protocol):
    with dead_endpoint() as url:
        delivery, waits, _ = send(url, protocol, [1, 1], retries=2)
    assert (delivery.undelivered, delivery.unconfirmed, len(waits)) == (2, 0, 2)
    assert "connect" in delivery.notes()[0]


def test_what_a_backend_says_is_shown_without_secrets_or_escape_codes(receiver):
    receiver.will(Act(401, "UNAUTHENTICATED", "bad token hunter2hunter2 for 10\x1b[2J"))
    headers = ["authorization=Bearer hunter2hunter2", "x-experiment=0"]
    [note] = send_to(receiver, [1], headers=headers)[0].notes()
    assert note.endswith(r"bad token [hidden] for 10\x1b[2J")
