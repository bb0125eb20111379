import json
from pathlib import Path

import pytest

from tests.judges.batch_server import BatchServer, graded, jsonl, result_of, right, rows
from tests.judges.helpers import number_in, said, toml, truth
from voirdire.llm.protocols import protocol_of
from voirdire.llm.providers import PROVIDERS

READ = ("--batch-results", "results.jsonl", "--out", "out.jsonl")
WRITE = ("--batch-requests", "requests.jsonl")


@pytest.fixture
def grade(cli):
    """The address is a server's that must hear nothing, and the key that the judge names is not set."""
    with BatchServer() as server:

        def run(*flags, **keys):
            keys = keys if "members" in keys else {"model": "openai/m", "api_key_env": "NO_SUCH_KEY", **keys}
            return cli("grade", rows(6), "--judge", toml(**keys), "--base-url", server.url, "--json", *flags)

        yield run
    assert not server.requests and not server.headers


def read(name="requests.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def save(results):
    Path("results.jsonl").write_text(jsonl(results))


@pytest.mark.parametrize("model", ["openai/m", "anthropic/m"])
def test_requests_go_out_and_results_come_back_in_any_order(grade, model):
    assert grade(*WRITE, model=model).status == 0
    save(map(result_of, reversed(read())))
    for calls in (6, 0):
        ran = grade(*READ, model=model)
        assert (ran.status, graded(), ran.json["usage"]["calls"]) == (0, right(6), calls)
        assert "custom_id" not in ran.out
    assert grade("--out", "live.jsonl", model=model).json["usage"]["stored"] == 6
    assert (grade(*WRITE, model=model).status, read()) == (0, [])


def test_log_probabilities_come_back_in_a_batch_and_are_stored(grade):
    grade(*WRITE, confidence="logprobs")
    assert all(line["body"]["logprobs"] for line in read())
    results = [result_of(line) for line in read()]
    for result in results[:5]:
        (choice,) = result["response"]["body"]["choices"]
        choice["message"]["content"] = "Yes"
        choice["logprobs"] = {"content": said({"Yes": 0.75, "No": 0.25}).logprobs}
    save(results)
    grade(*READ, confidence="logprobs")
    assert graded() == [*["met"] * 5, "failed"]
    assert "no log-probabilities" in read("out.jsonl")[5]["error"]
    grade(*WRITE, "--out", "out.jsonl", confidence="logprobs", cutoff=0.9)
    assert (graded()[:5], len(read())) == (["unmet"] * 5, 1)
    assert read("out.jsonl")[0]["confidence"] == pytest.approx(0.75, abs=1e-3)


def test_each_shape_of_result_is_read(grade):
    grade(*WRITE)
    asked = read()
    results = [result_of(line) for line in asked]
    vllm = {"response": {"status_code": 400, "request_id": "vllm-batch-1", "body": None}}
    results[0] = result_of({"custom_id": asked[0]["custom_id"], "params": asked[0]["body"]})
    results[1]["response"] = results[1]["response"]["body"]
    results[2] |= {**vllm, "error": "The model does not support Chat Completions API"}
    results[3] |= {**vllm, "error": {"error": {"message": "maximum context length is 8", "code": 400}}}
    results[4]["response"]["body"] = {"choices": []}
    save(results)
    assert grade(*READ, *WRITE).status == 0
    assert graded() == ["met", "unmet", "failed", "too_long", "failed", "unmet"]
    assert "does not support Chat" in Path("out.jsonl").read_text()
    assert read() == asked[2:5]


def test_missing_repeated_and_unknown_ids_are_named(grade):
    grade(*WRITE)
    missing, repeated, *others = asked = read()
    failure = {"custom_id": repeated["custom_id"], "error": {"message": "busy"}}
    stranger = {**result_of(missing), "custom_id": "stranger\x1b[2J"}
    save([failure, stranger, result_of(repeated), failure, *map(result_of, others)])
    ran = grade(*READ)
    assert (ran.status, graded()) == (3, ["not_asked", *right(6)[1:]])
    assert missing["custom_id"] in ran.json["stopped"]
    notes = " ".join(ran.json["notes"])
    assert repeated["custom_id"] in notes and "1 unknown custom_id (stranger[2J)" in notes
    grade(*WRITE)
    assert read() == asked[:1]


def test_a_cascade_takes_a_file_for_each_round(grade):
    cascade = {"members": ["a", "b"], "combine": "cascade"}
    grade(*WRITE, **cascade)
    save(result_of(line, lambda r: "Hm." if number_in(r) < 2 else truth(r)) for line in read())
    grade(*READ, *WRITE, **cascade)
    assert [line["body"]["model"] for line in read()] == ["b", "b"]
    save(map(result_of, read()))
    assert (grade(*READ, **cascade).status, graded()) == (0, right(6))


def test_each_file_holds_one_model_within_the_limits_and_the_budget(grade, monkeypatch):
    monkeypatch.setattr(protocol_of(PROVIDERS["openai"]), "batch_limits", (4, 10**6))
    assert grade(*WRITE, "--dry-run").status == 0 and not Path("requests.jsonl").exists()
    ran = grade(*WRITE, "--max-calls", 9, members=["a", "b"])
    assert ran.status == 3 and "3 requests for b to requests-3.jsonl" in ran.err
    files = [read(f"requests{suffix}.jsonl") for suffix in ("", "-2", "-3")]
    assert ["".join(line["body"]["model"] for line in file) for file in files] == ["aaaa", "aa", "bbb"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (b"", "holds no results"),
        (b'\n{"custom_id": "a", "resp', "line 2: is not JSON"),
        (b"\xff\x00\xfe", "line 1: is not JSON"),
        (b"[1]", "has no custom_id"),
        (b'{"custom_id": "a", "body": {}}', "is a request, not a result"),
    ],
)
def test_a_file_that_is_not_results_is_refused(grade, text, said):
    Path("results.jsonl").write_bytes(text)
    ran = grade(*READ)
    assert ran.status == 2 and said in ran.err and not Path("out.jsonl").exists()


def test_no_input_is_overwritten(grade):
    assert grade("--batch-requests", "rows.jsonl").status == 2
    Path("results.jsonl").write_text("kept")
    assert grade("--batch-results", "results.jsonl", "--out", "results.jsonl").status == 2
    assert Path("results.jsonl").read_text() == "kept"


def test_a_real_batch(grade, data):
    grade(*WRITE)
    assert read()[0].keys() == read(data / "batch/batch_input.jsonl")[0].keys()
    foreign = grade("--batch-results", data / "batch/batch_output.jsonl", "--out", "out.jsonl")
    assert foreign.status == 2 and "request-2" in foreign.err
    ours = {f"request-{n + 1}": line["custom_id"] for n, line in enumerate(read())}
    real = read(data / "batch/batch_output.jsonl")
    save({**result, "custom_id": ours[result["custom_id"]]} for result in real)
    usage = grade(*READ).json["usage"]
    assert usage["input_tokens"] == sum(r["response"]["body"]["usage"]["prompt_tokens"] for r in real)
    assert "Hola" in read("out.jsonl")[1]["rationale"]
