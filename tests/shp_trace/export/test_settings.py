import pytest

from shp_trace.core.errors import InputError
from shp_trace.export.settings import read_settings


@pytest.fixture
def env(monkeypatch):
    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)

    return set_variables


@pytest.mark.parametrize(
    ("flag", "variables", "address"),
    [
        (None, {}, "http://localhost:4318/v1/traces"),
        (None, {"PROTOCOL": "grpc"}, "http://localhost:4317"),
        (None, {"ENDPOINT": "http://a:1/otel/"}, "http://a:1/otel/v1/traces"),
        (None, {"ENDPOINT": "http://a:1", "TRACES_ENDPOINT": "http://b/in"}, "http://b/in"),
        (None, {"ENDPOINT": "http://a:1", "TRACES_ENDPOINT": ""}, "http://a:1/v1/traces"),
        ("http://c", {"TRACES_ENDPOINT": "http://b/in"}, "http://c/v1/traces"),
        ("http://c/v1/traces", {}, "http://c/v1/traces"),
        ("http://me:secret@c/otel?key=secret", {}, "http://c/otel/v1/traces"),
        ("c:4317", {"PROTOCOL": "grpc"}, "https://c:4317"),
        ("c:4317", {"TRACES_PROTOCOL": "grpc", "INSECURE": "TRUE"}, "http://c:4317"),
    ],
)
def test_the_endpoint_is_resolved_as_the_specification_says(env, flag, variables, address):
    env(**variables)
    assert read_settings(flag).address == address


def test_variables_are_decoded_and_flags_win(env):
    env(
        HEADERS="Authorization=Basic%20YQ%3D%3D, a=1%2C2,b=old,", COMPRESSION="GZIP", TIMEOUT="2500"
    )
    settings = read_settings(headers=["B=new=1"])
    assert settings.headers == {"authorization": "Basic YQ==", "a": "1,2", "b": "new=1"}
    assert (settings.gzip, settings.timeout_sec) == (True, 2.5)
    assert "YQ" not in repr(settings)
    flagged = read_settings(compression="none", timeout_sec=7)
    assert (flagged.gzip, flagged.timeout_sec) == (False, 7)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HEADERS", "Authorization: Bearer s3cret=="),
        ("HEADERS", "a=s3cret%0D%0Aevil: 1"),
        ("TRACES_HEADERS", "s3cret"),
        ("ENDPOINT", "me:s3cret@localhost:4318"),
        ("ENDPOINT", "http://me:s3cret@a:port"),
        ("PROTOCOL", "udp"),
        ("COMPRESSION", "zstd"),
        ("TIMEOUT", "10s"),
    ],
)
def test_a_bad_variable_is_named_and_its_secret_is_not(env, name, value):
    env(**{name: value})
    with pytest.raises(InputError, match=f"OTEL_EXPORTER_OTLP_{name}") as caught:
        read_settings()
    assert "s3cret" not in str(caught.value)


def test_a_certificate_that_is_not_one_is_named(tmp_path):
    (tmp_path / "ca.pem").write_text("hello")
    with pytest.raises(InputError, match=r"ca\.pem"):
        read_settings("https://a", certificate=tmp_path / "ca.pem")
