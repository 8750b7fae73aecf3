"""The LLM judge, through an OpenAI-compatible mock on loopback."""

import itertools
import json
import pickle
import re
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from solomix.errors import SolomixError
from solomix.judges import endpoint, llm
from solomix.judges.choose import load_judge
from solomix.judges.prompt import question

KEY = "sk-made-up-for-this-test"
SOUNDS = ["dog", "rain", "12345", "wind", "thunder", "cat"]
pytestmark = pytest.mark.usefixtures("empty_cache")


def by_length(base, candidate):
    return ("far", "same", "close")[np.sign(len(candidate) - len(base)) + 1]


def one_hot(word):
    return tuple(float(word == each) for each in ("far", "same", "close"))


def completion(content, finish_reason="stop"):
    return 200, json.dumps({"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]})


def refusal(message):
    return 400, json.dumps({"error": {"message": message, "type": "invalid_request_error"}})


def reply_of(server):
    return endpoint.EndpointLlm("m", server.url).replies("", [question(("rain", "dog"))])[0]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        pair = re.findall(r"Base: (.*)\nCandidate: (.*)", request["messages"][-1]["content"])[-1]
        self.server.asked.append(pair)
        self.server.seen.add((self.path, request["model"], self.headers["Authorization"]))
        reply = {"choices": [{"message": {"content": self.server.answer(*pair)}}]}
        status, body = self.server.fault(request) or (200, json.dumps(reply))
        self.send_response(status)
        if status == 302:
            self.send_header("Location", body)
        if status == 429 and self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.server.seen.add((self.path, None, self.headers["Authorization"]))
        self.send_error(404)

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked, self.seen, self.answer, self.fault = [], set(), by_length, lambda request: None
        self.retry_after = None
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.name = f"llm:tiny:1b@{self.url}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SOLOMIX_LLM_API_KEY", KEY)
    monkeypatch.setattr(endpoint, "RETRY_WAITS_S", (0, 0))
    with Mock() as mock:
        yield mock


def test_few_descriptions_get_every_pair_once(server, empty_cache):
    answers = pickle.loads(pickle.dumps(load_judge(server.name).prepare(SOUNDS, 0)))
    assert answers.known.tolist() == [True, True, False, True, True, True]
    assert answers.partners(1).tolist() == [0, 3, 4, 5]
    for base, candidate in itertools.permutations([0, 1, 3, 4, 5], 2):
        assert answers.chances(base, candidate) == one_hot(by_length(SOUNDS[base], SOUNDS[candidate]))
    with pytest.raises(KeyError):
        answers.chances(1, 2)

    load_judge(server.name).prepare(SOUNDS[::-1], 1)
    assert len(server.asked) == len(set(server.asked)) == 20 + 20  # the trial, then 5 x 4
    assert server.seen == {("/v1/chat/completions", "tiny:1b", f"Bearer {KEY}")}
    assert not any(KEY.encode() in path.read_bytes() for path in empty_cache.rglob("*.sqlite"))


@pytest.mark.parametrize(("count", "partners"), [(2, 1), (100, 99), (101, 99), (500, 20), (5000, 8)])
def test_many_descriptions_get_a_bounded_even_sample(count, partners):
    pairs = llm.choose_pairs(count, seed=3)
    assert len(np.unique(pairs, axis=0)) == len(pairs) == count * partners
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert set(np.bincount(pairs[:, 0])) == set(np.bincount(pairs[:, 1])) == {partners}


def test_the_seed_chooses_the_sample():
    first, again, other = ({*map(tuple, llm.choose_pairs(500, seed))} for seed in (1, 1, 2))
    assert first == again
    assert len(first & other) < len(first) / 10


def test_a_stopped_run_resumes(server, monkeypatch):
    monkeypatch.setattr(llm, "BATCH_SIZE", 5)
    server.fault = lambda request: (404, "gone") if len(server.asked) > 30 else None
    with pytest.raises(SolomixError, match="HTTP 404"):
        load_judge(server.name).prepare(SOUNDS, 0)
    server.asked, server.fault = [], lambda request: None
    assert len(load_judge(server.name).prepare(SOUNDS, 0).candidates) == 20
    assert len(server.asked) == 10


def test_a_model_with_one_answer_is_refused_after_the_trial(server):
    server.answer = lambda base, candidate: "far" if base == "a door slams" else "Close."
    with pytest.raises(SolomixError, match=r"(?s)refused.*close to 19 of 20.*jackhammer.*'Close\.'"):
        load_judge(server.name).ask([("dog", "rain")])
    assert ("dog", "rain") not in server.asked


def test_a_model_with_one_answer_for_the_corpus_is_refused(server):
    server.answer = lambda base, candidate: "same" if base in SOUNDS else by_length(base, candidate)
    with pytest.raises(SolomixError, match="same to 20 of 20"):
        load_judge(server.name).prepare(SOUNDS, 0)


def test_stray_replies_go_to_the_nearest_answer(server, encoder, caplog):
    replies = {
        "dog": "**Far**.\nUSER: same",
        "cat": "distant",
        "cow": "identical",
        "pig": "closer",
        "hen": None,
    }
    server.answer = lambda base, candidate: replies.get(base, by_length(base, candidate))
    chances = load_judge(server.name).ask([(base, "rain") for base in [*replies, "rec_01"]])
    expected = [*map(one_hot, ["far", "far", "same", "close"]), [np.nan] * 3, [np.nan] * 3]
    np.testing.assert_array_equal(chances, expected)
    assert "4 of 5 replies" in caplog.text


@pytest.mark.parametrize(("header", "wait_s"), [(None, 0), ("soon", 0), ("7", 7), ("date", 90)])
def test_a_busy_server_is_given_the_time_that_it_asks_for(server, monkeypatch, header, wait_s):
    waits, now = [], int(time.time())
    monkeypatch.setattr(endpoint, "time", SimpleNamespace(sleep=waits.append))
    monkeypatch.setattr("solomix.io.remote.time", lambda: now)
    server.retry_after = formatdate(now + 90, usegmt=True) if header == "date" else header
    server.fault = lambda request: (429, "slow down") if len(server.asked) == 1 else None
    assert reply_of(server) == "far"
    assert waits == [wait_s]


def test_a_wait_of_hours_stops_the_run(server):
    server.retry_after, server.fault = "7200", lambda request: (429, "no quota")
    with pytest.raises(SolomixError, match="wait of 120 minutes"):
        reply_of(server)


@pytest.mark.parametrize(
    ("status", "message"),
    [(401, r"HTTP 401: bad \[key\]"), (503, "HTTP 503"), (200, "not answer with a chat")],
)
def test_errors_never_quote_the_key(server, status, message):
    server.fault = lambda request: (status, f"bad {KEY}")
    with pytest.raises(SolomixError, match=message) as error:
        load_judge(server.name).ask([("dog", "rain")])
    assert KEY not in str(error.value)


def test_the_key_follows_neither_a_redirect_nor_a_plain_proxy(server, monkeypatch):
    with Mock() as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        server.fault = lambda request: (302, other.url)
        with pytest.raises(SolomixError, match="HTTP 302"):
            load_judge(server.name).ask([("dog", "rain")])
    assert not other.seen


def test_another_services_key_is_not_sent(server, monkeypatch):
    monkeypatch.delenv("SOLOMIX_LLM_API_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    load_judge(server.name).ask([("dog", "rain")])
    assert {authorization for _, _, authorization in server.seen} == {None}


@pytest.mark.parametrize(
    "name", ["llm:m@http://me:{key}@{host}", "llm:m@http://{host}?k={key}", "http://{host}/{key}"]
)
def test_a_secret_in_the_address_is_refused_unquoted(server, name):
    with pytest.raises(SolomixError) as error:
        load_judge(name.format(key=KEY, host=server.url.removeprefix("http://")))
    assert KEY not in str(error.value)


def test_a_server_that_is_down_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(SolomixError, match="cannot be reached"):
            load_judge(f"llm:m@http://127.0.0.1:{unused.getsockname()[1]}/v1").ask([("dog", "rain")])


@pytest.mark.parametrize("takes_temperature", [True, False])
def test_a_reasoning_model_loses_only_the_option_that_it_refuses(server, caplog, takes_temperature):
    answered = []

    def like_openai(request):
        if "max_tokens" in request:
            return refusal(
                "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            )
        if "temperature" in request and not takes_temperature:
            return refusal("Unsupported value: 'temperature' does not support 0 with this model.")
        if request["max_completion_tokens"] < 100:
            return refusal(
                "Could not finish the message because max_tokens or model output limit was reached."
            )
        return answered.append((request.get("temperature"), request["max_completion_tokens"]))

    server.fault = like_openai
    assert load_judge(server.name).ask([("rain", "dog")]).tolist() == [[1, 0, 0]]
    assert set(answered) == {(0 if takes_temperature else None, endpoint.LONG_REPLY_TOKENS)}
    assert caplog.text.count("random draw") == (not takes_temperature)


def test_another_refusal_is_an_error_and_changes_no_option(server):
    requests = []
    server.fault = lambda request: requests.append(request) or refusal("The prompt was flagged.")
    with pytest.raises(SolomixError, match=r"HTTP 400.*flagged"):
        reply_of(server)
    assert [(request["temperature"], request["max_tokens"]) for request in requests] == [(0, 8)]


@pytest.mark.parametrize(
    ("short", "long", "expected"),
    [
        (completion(None, "length"), completion("close"), "close"),
        (completion("", None), completion("close"), "close"),
        (completion("<think>\nfar", "length"), completion("<think>\nfar or same?</think>\n\nclose"), "close"),
        (completion("Hmm.\nIs it far", "length"), completion("Hmm.\nIs it far?</think>close"), "close"),
        (completion("It is far", "length"), completion("It is far louder"), "It is far louder"),
        (completion("Far.\nUSER:", "length"), completion("close"), "Far.\nUSER:"),
        (completion("<think>", "length"), completion("<think>far, far", "length"), ""),
        (completion("far", "content_filter"), completion("close"), ""),
    ],
)
def test_neither_thinking_nor_a_cut_reply_is_taken_for_the_answer(server, short, long, expected):
    server.fault = lambda request: short if request["max_tokens"] < 100 else long
    assert reply_of(server) == expected


def test_a_reply_that_the_server_broke_off_is_not_kept(server):
    server.fault = lambda request: completion("", "error")
    with pytest.raises(SolomixError, match="broke off"):
        load_judge(server.name).ask([("rain", "dog")])
    server.fault = lambda request: None
    assert load_judge(server.name).ask([("rain", "dog")]).tolist() == [[1, 0, 0]]


def test_both_unicode_forms_of_a_word_are_one_question(server):
    chances = load_judge(server.name).ask([("rain", "caf\u00e9"), ("rain", "cafe\u0301")])
    assert chances.tolist() == [[0, 1, 0]] * 2


def test_a_model_folder_that_has_changed_is_asked_again(tmp_path, monkeypatch):
    asked = []

    def replies(model, instructions, questions):
        asked.extend(questions)
        return [("far", "same", "close")[number % 3] for number in range(len(questions))]

    monkeypatch.setattr("solomix.judges.local_llm.LocalLlm.replies", replies)
    for weights, is_asked in [(b"first", True), (None, False), (b"second", True)]:
        if weights:
            (tmp_path / "model.safetensors").write_bytes(weights)
        asked.clear()
        load_judge(f"llm:{tmp_path}").prepare(["dog", "rain", "bell"], 0)
        assert bool(asked) == is_asked
