"""A real S3 server on loopback, behind a relay that counts requests and can cut them off."""

import json
import os
import re
import shutil
import socket
import socketserver
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from sounds import RATE, encode_with_ffmpeg, save, tone

from solomix.io import remote

KEY, SECRET = "dummy-key", "dummy-secret"
START_S = 90


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def weed_command(folder):
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(names))
    flags = [
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-dir=.", "-master.peers=none"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=20", "-volume.minFreeSpace=0"),
    ]
    return ["weed", "server", *flags], ports[0]


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128  # a listing opens more connections at once than the default 5 lets wait

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Forward)
        self.target, self.requests, self.cut = None, [], None

    def handle_error(self, request, client_address):
        pass


class Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as upstream, suppress(OSError):
            for side in (upstream, self.request):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.answer, args=[upstream], daemon=True).start()
            while data := self.request.recv(1 << 16):
                if line := re.match(rb"((?:GET|HEAD) \S+) HTTP", data):
                    self.server.requests.append(line[1].decode())
                    if self.server.cut and re.search(self.server.cut, data):
                        break
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def answer(self, upstream):
        with suppress(OSError):
            while data := upstream.recv(1 << 16):
                self.request.sendall(data)


class Storage:
    def __init__(self, port, relay):
        import s3fs

        self.files = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=f"http://127.0.0.1:{port}", use_listings_cache=False
        )
        self.relay = relay

    def upload(self, folder):
        url = f"s3://corpora/{uuid.uuid4().hex}/{folder.name}"
        files = [path for path in folder.rglob("*") if path.is_file()]
        for path in files:  # one by one, since a server that has just started drops parallel uploads
            self.files.pipe(f"{url}/{path.relative_to(folder)}", path.read_bytes())
        return url


@pytest.fixture(scope="package", autouse=True)
def weed(tmp_path_factory):
    """Started with the package's first test, because it takes no uploads for its first 15 s."""
    if not shutil.which("weed"):
        yield None
        return
    folder = tmp_path_factory.mktemp("seaweed")
    with Relay() as relay, (folder / "log").open("w") as log:  # first, so that it takes none of weed's ports
        command, port = weed_command(folder)
        relay.target = "127.0.0.1", port
        with subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
            yield process, port, folder, relay
            process.kill()


@pytest.fixture(scope="package")
def server(weed):
    process, port, folder, relay = weed or pytest.skip("SeaweedFS's `weed` is not on the PATH")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        stack.callback(relay.shutdown)
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        settings = {
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "ENDPOINT_URL": f"http://127.0.0.1:{relay.server_address[1]}",
            "EC2_METADATA_DISABLED": "true",
            "DEFAULT_REGION": "us-east-1",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
            "MAX_ATTEMPTS": "1",
        }
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        storage, deadline = Storage(port, relay), time.monotonic() + START_S
        while True:
            try:
                storage.files.makedirs("corpora", exist_ok=True)
                storage.files.pipe("corpora/ready", bytes(5000))
                break
            except Exception:
                assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.2)
        yield storage


@pytest.fixture
def s3(server):
    server.relay.cut = None
    server.relay.requests.clear()
    yield server
    remote.listings.forget()


@pytest.fixture
def new_connection():
    """For a test that changes the credentials or the endpoint."""
    remote._file_system.cache_clear()
    yield
    remote._file_system.cache_clear()


@pytest.fixture(scope="package")
def loose(tmp_path_factory):
    """Twelve different clips in three labelled folders, in formats that take both decoders."""
    folder = tmp_path_factory.mktemp("loose") / "sounds"
    rng = np.random.default_rng(0)
    for number in range(12):
        audio = tone(200 + 90 * number, 1.2, peak=0.3) + rng.normal(0, 0.01 * (number % 5), round(1.2 * RATE))
        path = folder / ("bell", "dog", "rain")[number % 3] / f"{number:02d}"
        if number == 4:
            encode_with_ffmpeg(path.with_suffix(".m4a"), audio, RATE, "aac")
        else:
            save(path.with_suffix({1: ".flac", 2: ".mp3", 3: ".ogg"}.get(number, ".wav")), audio)
    return folder
