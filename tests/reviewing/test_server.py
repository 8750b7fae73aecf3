"""The guards, the media and the database, on apps and files that the tests make."""

import io
import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

import numpy as np
import pytest
import uvicorn
from PIL import Image
from sounds import save, silence, tone
from starlette.testclient import TestClient

import solomix
from solomix import SolomixError
from solomix.pages import server
from solomix.pages.guards import Guards
from solomix.reviewing.app import review_app
from solomix.tables.database import Database, DatabaseFormat

HOME = "http://127.0.0.1:8000"
NOTES = DatabaseFormat("notes", 1, ["CREATE TABLE notes (number INTEGER UNIQUE)"])


@pytest.fixture
def app(run, reviewing):
    with reviewing(run) as review:
        yield review_app(review)


@pytest.fixture
def client(app):
    return TestClient(Guards(app), HOME)


def decision(client, row, verdict="multi"):
    clip = client.get(f"/api/clips/{row}").json()
    return {"clip_id": clip["clip_id"], "digest": clip["digest"], "verdict": verdict}


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:8001"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
        {"host": "other.example:8000", "origin": "http://other.example:8000"},
    ],
)
def test_writes_from_other_origins_are_refused(client, run, headers):
    own = {"origin": HOME, "sec-fetch-site": "same-origin"}
    assert client.post("/api/decisions", json=decision(client, 0), headers=own).status_code == 200
    assert client.post("/api/decisions", json=decision(client, 1), headers=headers).status_code == 403
    assert client.post("/api/undo", headers=headers).status_code == 403
    assert list(solomix.Run.open(run).decisions) == ["dog/a.wav"]


def test_only_loopbacks_names_are_answered(client):
    hosts = {"localhost:9": 200, "[::1]:9": 200, "[::1]": 200, "localhost.other.example": 403, "": 403}
    assert {host: client.get("/", headers={"host": host}).status_code for host in hosts} == hosts


def test_only_the_runs_own_clips_are_given_out(client):
    for path in (
        "/docs",
        "/openapi.json",
        "/review.sqlite",
        "/static/%2e%2e/server.py",
        "/api/clips/5/0",
        "/api/clips/-1/0",
        "/api/clips/0/1",
        "/api/clips/clips.parquet",
    ):
        reply = client.get(path)
        assert 400 <= reply.status_code < 500 and reply.json()["error"]
    assert client.get("/").headers["content-security-policy"].startswith("default-src 'self';")


def test_bad_decisions_get_a_message_and_save_nothing(client, run):
    good = decision(client, 0)
    for change in (
        {"verdict": "maybe"},
        {"clip_id": "other.wav"},
        {"segments": [{"start_s": 1}]},
        {"segments": [{"start_s": 1, "end_s": float("inf")}]},
        {"segments": [{"start_s": 1, "end_s": 2, "label": "\ud800"}]},
        {"digest": "x" * 1_000_001},
    ):
        content, headers = json.dumps(good | change), {"content-type": "application/json"}
        reply = client.post("/api/decisions", content=content, headers=headers)
        assert 400 <= reply.status_code < 500 and reply.json()["error"]
    assert not solomix.Run.open(run).decisions


def test_audio_that_changed_or_vanished_cannot_be_vouched_for(client, corpus):
    heard = decision(client, 0, "single")
    save(corpus / "dog" / "a.wav", tone(300, 9))
    assert "has changed since it was played" in client.post("/api/decisions", json=heard).json()["error"]
    assert "has changed since it was scored" in client.get("/api/clips/0/0").json()["error"]
    (corpus / "dog" / "b.wav").unlink()
    assert "b.wav: cannot be opened" in client.get("/api/clips/1/0").json()["error"]
    assert client.post("/api/decisions", json=decision(client, 1, "single")).status_code == 400
    assert client.post("/api/decisions", json=decision(client, 1, "unsure")).json()["review"] == "unsure"


def test_sound_keeps_its_top_octave_comes_in_parts_and_brings_its_picture(corpus, tmp_path, reviewing):
    both = tone(500, 20, 48_000, 0.3) + tone(15_000, 20, 48_000, 0.3)
    path = save(tmp_path / "long.wav", np.concatenate([silence(20, 48_000), both]), 48_000, "FLOAT")
    with reviewing(solomix.curate(path, tmp_path / "run", workers=1).folder) as review:
        client = TestClient(Guards(review_app(review)), HOME)
        assert client.get("/api/clips/0").json()["parts"] == 2
        reply = client.get("/api/clips/0/1")
        audio = np.frombuffer(reply.content, "<i2", int(reply.headers["samples"])) / 32768
        np.testing.assert_allclose(audio / audio.std(), both / both.std(), atol=1e-3)
        assert 0.03 < audio.std() < 0.1
        picture = Image.open(io.BytesIO(reply.content[2 * len(audio) :])).convert("L")
        assert 70 < np.asarray(picture).mean(axis=1).argmax() < 85  # 500 Hz, a fifth of the way up


def test_beyond_loopback_everything_lies_under_an_unguessable_link(app, monkeypatch, capsys):
    listener, apps = MagicMock(), []  # nothing is bound
    listener.__enter__().getsockname.return_value = ("0.0.0.0", 8000)
    monkeypatch.setattr(server, "_listen", lambda host, port: listener)
    monkeypatch.setattr(uvicorn.Server, "run", lambda self, sockets: apps.append(self.config.app))
    for _ in range(2):
        server.serve(app, "Review", "0.0.0.0", 8000)
    secret, other = (line.split("/")[-2] for line in capsys.readouterr().out.splitlines())
    assert len(secret) >= 32 and secret != other
    client = TestClient(apps[0], "http://desk.example:8000")
    for path in ("", "static/review.js", "api/clips/0/0"):
        statuses = [client.get(start + path).status_code for start in ("/", f"/{other}/", f"/{secret}/")]
        assert statuses == [404, 404, 200]
    assert f'<base href="/{secret}/">' in client.get(f"/{secret}/").text
    assert client.post(f"/{secret}/api/undo", headers={"origin": "http://other.example"}).status_code == 403


def test_a_busy_port_gets_a_clear_error(run):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SolomixError, match="another --port"):
        solomix.review(run, port=taken.getsockname()[1])


def test_a_transaction_is_whole_or_absent_across_threads(tmp_path):
    def add_pair(number):
        with database.transaction() as sql:
            sql.execute("INSERT INTO notes VALUES (?)", (-number,))
            sql.execute("INSERT INTO notes VALUES (?)", (1 + number % 20,))

    with Database(tmp_path / "notes.sqlite", NOTES) as database, ThreadPoolExecutor(8) as pool:
        errors = [job.exception() for job in [pool.submit(add_pair, number) for number in range(40)]]
        with Database(tmp_path / "notes.sqlite", NOTES) as reader:
            assert len(reader.rows("SELECT * FROM notes")) == 40
    assert sum(isinstance(error, sqlite3.IntegrityError) for error in errors) == errors.count(None) == 20


def test_a_database_of_another_kind_or_in_no_folder_is_refused(tmp_path):
    Database(tmp_path / "notes.sqlite", NOTES).close()
    with pytest.raises(SolomixError, match="not a solomix votes file"):
        Database(tmp_path / "notes.sqlite", DatabaseFormat("votes", 1, []))
    with pytest.raises(SolomixError, match="cannot be read or written"):
        Database(tmp_path / "nowhere" / "notes.sqlite", NOTES)
