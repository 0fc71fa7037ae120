"""SeaweedFS on loopback as an S3 server, behind a relay that sees each request."""

import json
import os
import re
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import unquote

import pyarrow.fs

from tests.support.servers import free_port, started

KEY, SECRET, BUCKET = "test-key", "test-secret", "fleet"
_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")


def environment(patch, url, folder):
    """Leave the AWS SDK no address but `url`, and no credential but ours."""
    for name in list(os.environ):
        if name.startswith("AWS_"):
            patch.delenv(name)
    variables = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": folder / "config",
        "AWS_SHARED_CREDENTIALS_FILE": folder / "credentials",
        "AWS_ENDPOINT_URL": url,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    for name, value in variables.items():
        patch.setenv(name, str(value))


@contextmanager
def seaweedfs(weed, folder):
    """Give the port of its S3 gateway, which wants signed requests."""
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    flags = {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 32,
        "volume.minFreeSpace": "10MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
        **ports,
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
    with started(command, f"http://127.0.0.1:{ports['s3.port']}/healthz", folder):
        yield ports["s3.port"]


def make_bucket(url):
    options = {"access_key": KEY, "secret_key": SECRET, "region": "us-east-1"}
    fs = pyarrow.fs.S3FileSystem(endpoint_override=url, allow_bucket_creation=True, **options)
    fs.create_dir(BUCKET)


class Relay(socketserver.ThreadingTCPServer):
    """`before` is called with each request's method and path. False drops the connection."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.url = port, f"http://127.0.0.1:{self.server_address[1]}"
        self.before = lambda method, path: True

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.port)) as server, suppress(OSError):
            while True:
                for side in select.select([client, server], [], [])[0]:
                    data = side.recv(2**16)
                    request = side is client and _REQUEST.match(data)
                    if not data or (request and not self._lets(*request.groups())):
                        return
                    (server if side is client else client).sendall(data)

    def _lets(self, method, path):
        return self.before(method.decode(), unquote(path.decode())) is not False


@contextmanager
def relay(port):
    with Relay(port) as made:
        threading.Thread(target=made.serve_forever, daemon=True).start()
        try:
            yield made
        finally:
            made.shutdown()
