"""The guards, the media and the database, on apps and files that the tests make."""

import io
import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

import numpy as np
import pytest
import soundfile
import uvicorn
from PIL import Image
from sounds import save, silence, tone
from starlette.testclient import TestClient

import solomix
from solomix import SolomixError
from solomix.audio.decode import read_audio
from solomix.pages import server
from solomix.pages.guards import Guards
from solomix.reviewing.app import review_app
from solomix.reviewing.clips import sound_in_view
from solomix.tables.database import Database, DatabaseFormat

HOME = "http://127.0.0.1:8000"
NOTES = DatabaseFormat("notes", 1, ["CREATE TABLE notes (number INTEGER UNIQUE)"])


@pytest.fixture
def app(run, reviewing):
    with reviewing(run) as review:
        yield review_app(review)


@pytest.fixture
def client(app):
    return TestClient(Guards(app, "secret"), f"{HOME}/secret")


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
    ],
)
def test_writes_from_other_origins_are_refused(client, run, headers):
    own = {"origin": HOME, "sec-fetch-site": "same-origin"}
    assert client.post("/api/decisions", json=decision(client, 0), headers=own).status_code == 200
    assert client.post("/api/decisions", json=decision(client, 1), headers=headers).status_code == 403
    assert client.post("/api/undo", headers=headers).status_code == 403
    assert list(solomix.Run.open(run).decisions) == ["dog/a.wav"]


def test_a_save_counts_once_and_only_on_what_was_seen(client, run):
    first = decision(client, 0, "single") | {"save_id": "one"}
    second = first | {"verdict": "unsure", "revision": "one", "save_id": "two"}
    for save_ in (first, first, second, first):  # the last is a copy that was held up on its way
        assert client.post("/api/decisions", json=save_).status_code == 200
    assert "now stands as unsure" in client.post("/api/decisions", json=decision(client, 0)).json()["error"]
    undo = {"clip_id": first["clip_id"], "revision": "one", "save_id": "three"}
    assert client.post("/api/undo", json=undo).status_code == 400
    for _ in range(2):
        assert client.post("/api/undo", json=undo | {"revision": "two"}).json()["review"] == "single"


def test_only_the_runs_own_clips_are_given_out(client):
    for path in (
        "/docs",
        "/openapi.json",
        "/review.sqlite",
        "/static/%2e%2e/server.py",
        "/api/clips/5",
        "/api/clips/-1",
        *(f"/api/clips/0/view.wav?from_s={start}&to_s={end}" for start, end in ((-1, 2), (1, 9), (0, "nan"))),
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
    assert (
        "has changed since it was scored"
        in client.get("/api/clips/0/view.wav?from_s=0&to_s=4").json()["error"]
    )
    (corpus / "dog" / "b.wav").unlink()
    assert "b.wav: cannot be opened" in client.get("/api/clips/1/view.wav?from_s=0&to_s=4").json()["error"]
    assert client.post("/api/decisions", json=decision(client, 1, "single")).status_code == 400
    assert client.post("/api/decisions", json=decision(client, 1, "unsure")).json()["review"] == "unsure"


def test_sound_keeps_its_top_octave_and_its_picture_shows_it(corpus, tmp_path, reviewing):
    both = tone(500, 20, 48_000, 0.3) + tone(15_000, 20, 48_000, 0.3)
    path = save(tmp_path / "long.wav", np.concatenate([silence(20, 48_000), both]), 48_000, "FLOAT")
    with reviewing(solomix.curate(path, tmp_path / "run", workers=1).folder) as review:
        client = TestClient(Guards(review_app(review), "secret"), f"{HOME}/secret")
        sound, jpeg = (
            client.get(f"/api/clips/0/view.{kind}?from_s=20&to_s=40").content for kind in ("wav", "jpg")
        )
        audio, rate = soundfile.read(io.BytesIO(sound))
        np.testing.assert_allclose(audio / audio.std(), both / both.std(), atol=1e-3)
        assert rate == 48_000 and 0.03 < audio.std() < 0.1
        heights = (
            1 - np.flatnonzero(np.asarray(Image.open(io.BytesIO(jpeg)).convert("L")).mean(axis=1) > 200) / 128
        )
        assert {round(height, 1) for height in heights} == {0.1, 0.9}  # the two tones, on a mel scale


@pytest.mark.parametrize("suffix", [".mp3", ".ogg"])
def test_the_page_plays_a_stretch_on_the_clock_that_curate_scored_it_by(corpus, tmp_path, reviewing, suffix):
    path = save(tmp_path / f"long{suffix}", np.random.default_rng(0).normal(0, 0.1, 9 * 44_100), 44_100)
    (tmp_path / "list.csv").write_text(f"path,start_s,end_s\n{path},5.25,8")
    with reviewing(solomix.curate(tmp_path / "list.csv", tmp_path / "run", workers=1).folder) as review:
        played, _ = sound_in_view(review, 0, 1.5, 2.5)
    assert np.corrcoef(played, read_audio(path, 44_100)[round(6.75 * 44_100) :][:44_100])[0, 1] > 0.99


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_everything_lies_under_an_unguessable_link(app, host, monkeypatch, capsys):
    listener, apps = MagicMock(), []  # nothing is bound
    listener.__enter__().getsockname.return_value = (host, 8000)
    monkeypatch.setattr(server, "_listen", lambda host, port: listener)
    monkeypatch.setattr(uvicorn.Server, "run", lambda self, sockets: apps.append(self.config.app))
    for _ in range(2):
        server.serve(app, "Review", host, 8000)
    secret, other = (line.split("/")[-2] for line in capsys.readouterr().out.splitlines())
    assert len(secret) >= 32 and secret != other
    client = TestClient(apps[0], "http://desk.example:8000")
    for path in ("", "static/review.js", "api/clips/0"):
        statuses = [client.get(start + path).status_code for start in ("/", f"/{other}/", f"/{secret}/")]
        assert statuses == [403, 403, 200]
    assert client.post("/api/undo", json={"clip_id": "dog/a.wav"}).status_code == 403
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
