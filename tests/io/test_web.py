"""Sources on web servers and on a mock of the Hugging Face Hub, all on loopback."""

import http.server
import json
import re
import socket
import threading
import time
from email.utils import formatdate
from urllib.parse import unquote, urlsplit

import huggingface_hub.constants
import numpy as np
import pytest
from packing import audio_files, write_shards
from sounds import RATE

from solomix.audio.decode import DecodeError, read_audio
from solomix.corpus.sources import read_sources
from solomix.errors import SolomixError
from solomix.io import remote
from solomix.io.locations import locate

HUB_API = re.compile(r"/api/datasets/me/sounds(?:/revision/main|/tree/main/?(.*))?")
HUB_FILE = "/datasets/me/sounds/resolve/main"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server, urlsplit(self.path)
        path = unquote(url.path)
        if site.refusals.get(self.command):
            return self.answer(429, headers=site.refusals[self.command].pop())
        if api := HUB_API.fullmatch(path):
            return self.describe(api[1], "recursive=true" in url.query.lower())
        content = site.files.get(path.removeprefix(HUB_FILE)[1:])
        if content is None or url.query != site.query:
            return self.answer(site.missing_status)
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.answer(206, content[int(wanted[1]) : int(wanted[2]) + 1])
        return self.answer(200, content)

    do_HEAD = do_GET

    def describe(self, folder, recursive):
        if folder is None:
            return self.answer(200, b'{"id": "me/sounds"}')
        prefix, entries = f"{folder}/".lstrip("/"), {}
        for name, content in self.server.files.items():
            if name.startswith(prefix):
                first, is_deeper, _ = name.removeprefix(prefix).partition("/")
                if is_deeper:
                    entries[prefix + first] = {"type": "directory", "oid": "0"}
                if recursive or not is_deeper:
                    entries[name] = {"type": "file", "size": len(content), "oid": str(hash(content))}
        if not entries:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound"})
        return self.answer(
            200, json.dumps([{"path": path} | each for path, each in entries.items()]).encode()
        )

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def site(loose, new_connection):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.files = {str(file.relative_to(loose)): file.read_bytes() for file in audio_files(loose)}
        site.url, site.query = f"http://127.0.0.1:{site.server_port}", ""
        site.missing_status, site.refusals = 404, {}
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site
        site.shutdown()
    remote.listings.forget()


@pytest.fixture
def hub(site, monkeypatch):
    def on_loopback_only(host, *rest, resolve=socket.getaddrinfo, **options):
        assert host == "127.0.0.1"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback_only)
    template = site.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", site.url)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    return site


@pytest.fixture
def waits_s(monkeypatch):
    waits = []
    monkeypatch.setattr(remote, "sleep", waits.append)
    return waits


def assert_first_clip_is(source, file):
    assert np.array_equal(read_audio(read_sources(source)["path"][0], RATE), read_audio(file, RATE))


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410])
def test_a_file_is_read_whatever_the_server_answers_for_missing_paths(site, loose, status):
    site.missing_status = status
    assert_first_clip_is(f"{site.url}/bell/00.wav", loose / "bell/00.wav")


def test_a_missing_or_forbidden_file_is_named_as_such(site):
    with pytest.raises(DecodeError, match="No such file"):
        read_audio(f"{site.url}/absent.wav", RATE)
    site.missing_status = 403
    with pytest.raises(SolomixError, match="refused access"):
        read_sources(f"{site.url}/absent.wav")
    site.missing_status = 401
    with pytest.raises(remote.StorageError, match="credentials"):
        read_audio(f"{site.url}/absent.wav", RATE)


def test_a_query_is_sent_and_is_no_part_of_the_name(site, loose, tmp_path):
    shard = write_shards(tmp_path, audio_files(loose)) / "shard-000.tar"
    site.query, site.files["a.tar"] = "download=1", shard.read_bytes()
    assert_first_clip_is(f"{site.url}/dog/04.m4a?download=1", loose / "dog/04.m4a")
    assert_first_clip_is(f"{site.url}/a.tar?download=1", read_sources(shard)["path"][0])


@pytest.mark.parametrize("name", ["take #1.wav", "what?.wav", "100% ü.wav"])
def test_a_name_is_quoted(site, loose, name):
    site.files |= {name: site.files["bell/00.wav"], "list.csv": f"path\n{name}\n".encode()}
    assert_first_clip_is(f"{site.url}/{name}", loose / "bell/00.wav")
    assert_first_clip_is(f"{site.url}/list.csv", loose / "bell/00.wav")


def test_a_busy_server_is_given_the_time_that_it_asks_for(site, loose, waits_s):
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    site.refusals["GET"] = [{}, {"Retry-After": in_a_minute}, {"Retry-After": "7"}]
    assert remote.read_whole(f"{site.url}/bell/00.wav") == site.files["bell/00.wav"]
    assert waits_s == [7, pytest.approx(60, abs=10), 2]
    site.refusals = {"HEAD": [{}] * 3, "GET": [{}] * 3}
    assert_first_clip_is(f"{site.url}/bell/00.wav", loose / "bell/00.wav")


def test_a_server_that_stays_busy_stops_the_work(site, waits_s):
    site.refusals["GET"] = [{"Retry-After": "400"}] * 9
    with pytest.raises(remote.StorageError, match="keeps limiting"):
        read_audio(f"{site.url}/bell/00.wav", RATE)
    assert waits_s == [400, 400]


@pytest.mark.parametrize("folder", ["", "/bell", "@main/bell", "/bell/00.wav"])
def test_a_hub_folder_gives_the_local_clips(hub, loose, folder):
    url, local = f"hf://datasets/me/sounds{folder}", f"{loose}{folder.removeprefix('@main')}"
    assert read_sources(url).select("clip_id", "label").equals(read_sources(local).select("clip_id", "label"))
    assert_first_clip_is(url, loose / "bell/00.wav")


def test_a_hub_folder_is_listed_afresh_and_outlasts_a_429(hub, waits_s):
    assert len(read_sources("hf://datasets/me/sounds/bell")) == 4
    hub.files["bell/new.wav"] = hub.files["dog/07.wav"]
    hub.refusals["GET"] = [{"Retry-After": "0"}]
    assert len(read_sources("hf://datasets/me/sounds/bell")) == 5


@pytest.mark.parametrize(
    "root", ["s3://b", "sftp://me@host:22", "hf://me/model", "hf://datasets/me/x@refs/convert/parquet"]
)
def test_no_path_leads_above_a_root(root):
    assert list(map(str, locate(f"{root}/a/b.wav").parents)) == [f"{root}/a", root]
    assert str(locate(f"{root}/a") / "../../c") == f"{root}/c"
