"""What a voter can and cannot get from the server. Every voter here is simulated."""

import csv
import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import polars as pl
import pytest
import soundfile
from browsing import serving
from fastapi.testclient import TestClient
from PIL import Image

import solomix
from solomix.cli import listen as cli
from solomix.listening import serving as listening
from solomix.listening.app import study_app
from solomix.pages.guards import Guards

CODE = "A" * 12


@pytest.fixture
def study(trial):
    with listening.opened_study(trial.a, trial.b, trial.items, trial.out) as opened:
        yield opened


@pytest.fixture
def client(study):
    return TestClient(Guards(study_app(study), "secret"), "http://127.0.0.1/secret/")


def join(client, code=CODE, name=None, **more):
    return client.post("api/voters", json={"code": code, "name": name or f"Robot {code}", **more})


def is_the_tone(response):
    spectrum = np.abs(np.fft.rfft(soundfile.read(io.BytesIO(response.content))[0]))
    return spectrum.max() ** 2 > 0.3 * spectrum @ spectrum


def test_nothing_but_the_sound_tells_the_sides_apart(client):
    sent = [client.get(""), join(client)]
    for position in range(1, 7):
        for suffix in ("wav", "jpg"):
            one, two = (client.get(f"api/voters/{CODE}/{position}/{side}.{suffix}") for side in (1, 2))
            assert one.status_code == 200 and one.headers == two.headers and one.content != two.content
            if suffix == "wav":
                assert one.content[:44] == two.content[:44] and is_the_tone(one) != is_the_tone(two)
                assert any(one.content[-100:]) and any(two.content[-100:])  # the shorter is not padded
            else:
                assert len({np.array(Image.open(io.BytesIO(each.content))).shape for each in (one, two)}) == 1
            sent += [one, two]
        sent.append(client.post(f"api/voters/{CODE}/{position}", json={"choice": "1"}))
    sent.append(join(client))
    assert {frozenset(item) for item in sent[-1].json()["items"]} == {
        frozenset(["caption", "target", "choice"])
    }
    everything = b"".join(response.content + repr(response.headers).encode() for response in sent)
    assert not [word for word in (b"champion", b"challenger", b"private", b"hidden-") if word in everything]


def test_points_go_to_the_system_that_was_heard_and_deals_differ(client, trial):
    for voter in range(12):
        code = f"{voter:012d}"
        join(client, code)
        for position in range(1, 7):
            choice = "1" if is_the_tone(client.get(f"api/voters/{code}/{position}/1.wav")) else "2"
            client.post(f"api/voters/{code}/{position}", json={"choice": choice})
    assert solomix.votes(trial.out).select("votes", "share_a").rows() == [(72, 1), (48, 1), (24, 1)]
    votes = pl.read_csv(trial.out / "votes.csv")
    assert set(votes.group_by("voter", "benchmark").agg((pl.col("option_1") == "a").mean())["option_1"]) == {
        0.5
    }
    assert votes.group_by("voter").agg("item")["item"].n_unique() > 6
    assert votes.n_unique(["item", "option_1"]) > 8 and votes.n_unique(["position", "option_1"]) > 8


def test_a_voter_is_known_by_a_code_and_cannot_be_replaced_by_name(client, study):
    first = join(client, name="Robot").json()
    assert join(client, name="Robot").json() == first
    assert client.post("api/voters", json={"code": CODE}).json() == first
    assert join(client, "B" * 12, " robot ").status_code == 409
    assert join(client, "B" * 12, "\x1b[2J").status_code == 409
    assert client.post("api/voters", json={"code": "B" * 12}).status_code == 409
    assert join(client, is_simulated=False).status_code == 409
    assert [voter["voter"] for voter in study.voters()] == ["Robot"]


def test_a_vote_is_replaced_only_by_a_page_that_showed_it(client, study):
    join(client)
    votes = [("1", None), ("1", None), ("2", None), ("tie", "2"), ("2", "1")]
    replies = [
        client.post(f"api/voters/{CODE}/1", json={"choice": new, "replaces": old}) for new, old in votes
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 409, 409, 200]
    assert replies[-1].json()["choices"] == ["2", *[None] * 5]


def test_the_organiser_has_every_code_and_can_leave_a_voter_out(client, trial, caplog):
    caplog.set_level("INFO", "solomix")
    for code, name in ((CODE, "Robot"), ("B" * 12, "Careless one"), ("C" * 12, "Late")):
        join(client, code, name)
    for code, position in ((CODE, 1), (CODE, 2), ("B" * 12, 1)):
        client.post(f"api/voters/{code}/{position}", json={"choice": "tie"})
    assert "Late joined, with the code CCCC-CCCC-CCCC" in caplog.text
    said = cli.votes(trial.out, ["careless  ONE"])
    assert said.facts["results"][0]["votes"] == 2 and "CCCC-CCCC-CCCC" in said.text
    page = (trial.out / "results.html").read_text()
    assert "request: Careless one." in page and "CCCC" not in page
    assert pl.read_csv(trial.out / "votes.csv")["is_left_out"].to_list() == [True, False, False]
    assert sorted(pl.read_csv(trial.out / "results-by-item.csv")["ties"]) == [0, 0, 0, 0, 1, 1]
    with pytest.raises(solomix.SolomixError, match="No voter is called 'Nobody'"):
        solomix.votes(trial.out, leave_out="Nobody")


def test_only_a_voters_own_sounds_can_be_reached(client, study, trial):
    join(client)
    solomix.votes(trial.out)
    own = ["results.html", "results.csv", "votes.csv", "study.sqlite", "sounds/00001-a.wav"]
    addresses = [
        *own,
        *(f"static/{name}" for name in own),
        "static/..%2Ftemplates%2Fvotes.html",
        f"static/{trial.out / 'votes.csv'}",
        *(f"api/voters/{CODE}/{end}.wav" for end in ("0/1", "7/1", "1/3", "1/-1", "1/a", f"{10**30}/1")),
        f"api/voters/{'B' * 12}/1/1.wav",
        *("api/voters", "api/results", "docs", "openapi.json"),
    ]
    assert {client.get(address).status_code for address in addresses} <= {404, 405, 422}
    for vote in ({"choice": "a"}, {}, {"choice": "1", "seconds": -1}):
        assert client.post(f"api/voters/{CODE}/1", json=vote).status_code == 422
    assert client.post(f"api/voters/{CODE}/7", json={"choice": "1"}).status_code == 404
    for headers in ({"Origin": "http://other.invalid"}, {"Sec-Fetch-Site": "cross-site"}):
        assert client.post(f"api/voters/{CODE}/1", json={"choice": "1"}, headers=headers).status_code == 403
    assert not study.has_votes()


def test_a_failure_is_admitted_without_naming_a_file(client, study, trial, caplog):
    join(client)
    study.rows("PRAGMA query_only = ON")  # as on a disk that has become read-only
    failures = [client.post(f"api/voters/{CODE}/1", json={"choice": "1"})]
    (trial.out / "sounds").rename(trial.out / "gone")
    failures += [client.get(f"api/voters/{CODE}/1/1.{suffix}") for suffix in ("wav", "jpg")]
    assert {(failure.status_code, failure.text) for failure in failures} == {(503, failures[0].text)}
    assert "/" not in failures[0].text and "study.sqlite" in caplog.text and not study.has_votes()


def test_the_link_outlasts_a_restart(trial, monkeypatch):
    served = []
    monkeypatch.setattr("solomix.pages.server.serve", lambda app, title, *where: served.append(where))
    solomix.listen(trial.a, trial.b, trial.items, out=trial.out)
    solomix.listen(out=trial.out)
    solomix.listen(trial.a, trial.b, trial.items, out=trial.out.with_name("other"))
    (host, _, secret), again, other = served
    assert host == "127.0.0.1" and len(secret) >= 32 and again[2] == secret != other[2]


def test_text_stays_text_and_a_script_is_not_a_person(client, trial):
    join(client, name=trial.hostile)
    for position in range(1, 7):
        client.post(f"api/voters/{CODE}/{position}", json={"choice": "tie"})
    assert set(solomix.votes(trial.out)["voted_by"]) == {"simulated voters"}
    page = (trial.out / "results.html").read_text()
    assert "<img" not in page and "<b>hidden" not in page and "&lt;img" in page
    assert "No people have voted" in page and 'class="people"' not in page
    for row in csv.DictReader(io.StringIO((trial.out / "votes.csv").read_text())):
        assert all(row[name].startswith(f"'{trial.hostile}") for name in ("voter", "caption", "target"))
        assert row["is_simulated"] == "true"


def test_the_results_page_keeps_the_two_kinds_of_voter_apart(client, trial):
    for code, name, is_simulated in ((CODE, "Robot", True), ("B" * 12, "Stand-in", False)):
        join(client, code, name, is_simulated=is_simulated)
        client.post(f"api/voters/{code}/1", json={"choice": "1"})
    solomix.votes(trial.out)
    people, simulated = (trial.out / "results.html").read_text().split('<section class="simulated">')
    assert "Stand-in" in people and "Robot" not in people and "No people have voted" not in people
    assert "Robot" in simulated and "Stand-in" not in simulated


def test_no_acknowledged_vote_is_lost_or_doubled_when_the_server_is_killed(trial):
    codes = [f"{voter:012d}" for voter in range(20)]
    meant = {
        (code, at): random.Random(f"{code}{at}").choice(["1", "2", "tie"])
        for code in codes
        for at in range(1, 7)
    }
    acknowledged, lock = {}, threading.Lock()
    closing = {"Connection": "close"}  # on a slow machine, an idle connection may expire as it is reused

    def cast(client, server, code, kill_at):
        try:
            join(client, code).raise_for_status()
            for position in range(1, 7):  # from the start again, so that earlier votes are sent twice
                client.post(
                    f"api/voters/{code}/{position}", json={"choice": meant[code, position]}
                ).raise_for_status()
                with lock:
                    acknowledged[code, position] = meant[code, position]
                    if len(acknowledged) == kill_at:
                        server.process.kill()
        except httpx.TransportError:
            assert kill_at

    for command, kill_at in ((trial.command, 45), (("listen", "--out", trial.out), None)):
        with (
            serving(*command) as server,
            httpx.Client(base_url=server.link, headers=closing, timeout=60, trust_env=False) as client,
            ThreadPoolExecutor(len(codes)) as pool,
        ):
            for voter in [pool.submit(cast, client, server, code, kill_at) for code in codes]:
                voter.result()
        results = solomix.votes(trial.out)
        rows = list(csv.DictReader(io.StringIO((trial.out / "votes.csv").read_text())))
        stored = {(row["voter"].removeprefix("Robot "), int(row["position"])): row["choice"] for row in rows}
        assert acknowledged.items() <= stored.items() <= meant.items() and len(rows) == len(stored)
        assert (45 <= len(stored) < 120) if kill_at else stored == meant
    assert results.select("voted_by", "voters", "votes").row(0) == ("simulated voters", 20, 120)
