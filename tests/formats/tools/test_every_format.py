import copy
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest

from tests.formats.tools import examples, exports
from tests.formats.tools.helpers import write
from tests.formats.tools.test_inspect import as_json
from voirdire.errors import InputError
from voirdire.formats import load, tools
from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools import READERS
from voirdire.formats.tools.base import Reader
from voirdire.options import ReadOptions

BY_NAME = {reader.name: reader for reader in READERS}


def _inspect_log():
    log = as_json()
    sample = next(sample for sample in log["samples"] if sample["id"] == "tide")
    sent = [{"role": "user", "content": "Is High tide is at 06:40. right? End with GRADE: C or I."}]
    events = [
        {"event": "span_begin", "type": "scorer", "name": "model_graded_qa"},
        {"event": "model", "model": "m", "input": sent, "input_refs": [[0, 1]], "config": {"seed": 1}},
    ]
    kept = {key: sample[key] for key in ("id", "input", "target", "messages", "output", "scores", "metadata")}
    return {
        "eval": {key: log["eval"][key] for key in ("task", "model", "scorers")},
        "samples": [kept | {"events": events}],
    }


FILES = [
    ("inspect", _inspect_log()),
    ("arena-hard", [examples.arena_v2()]),
    ("fastchat", [examples.FASTCHAT_PAIR, examples.fastchat_single()]),
    ("mt-bench", [examples.vote("x", "y", "tie", "expert_1"), examples.vote("x", "y", "tie", "gpt4_pair")]),
    ("alpaca-eval", [examples.alpaca(1, 1.5)]),
    ("judgebench", [examples.judgebench_pair(1, decisions=["A>B", "B>A"])]),
    ("ruverbench", examples.ruverbench(1)["deepresearch_labels.json"]),
    ("ruverbench", examples.ruverbench(1)["agenticcoding_labels.json"]),
    ("rubricbench", [examples.rubricbench_pair(1)]),
    ("healthbench", [examples.HEALTH_EXAMPLE, examples.HEALTH_LABELS]),
    ("healthbench", examples.HEALTH_RESULTS),
    (
        "promptfoo",
        examples.promptfoo(
            examples.promptfoo_result("Ann", [examples.promptfoo_outcome("llm-rubric", "Is kind.", True)])
        ),
    ),
    ("deepeval", examples.DEEPEVAL),
    ("langfuse", [exports.langfuse_score("s1", "t1", 1, "BOOLEAN", subject={"kind": "trace", "id": "t1"})]),
    ("langfuse", [exports.langfuse_trace("t1", scores=[exports.langfuse_score("s1", "t1", 0.5)])]),
    ("phoenix", [exports.phoenix_row("Paris", "faithful")]),
    ("phoenix", [exports.phoenix_run("e1", exports.phoenix_annotation("LLM", "correct", 1))]),
    ("verifiers", [exports.verifiers_result(0, 1.0)]),
    ("verifiers", [exports.verifiers_episode("k", {"judge": {"score": 1.0, "weight": 2.0}})]),
]
each_format = pytest.mark.parametrize(("name", "content"), FILES, ids=[name for name, _ in FILES])


def places(value, route=()):
    for key, part in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield (*route, key)
        yield from places(part, (*route, key))


def damaged(content):
    """`content` with each of its values in turn replaced by one of another type."""
    for *route, last in places(content):
        for wrong in (None, 7, "seven", [[7]], {"seven": [7]}):
            holder = whole = copy.deepcopy(content)
            for key in route:
                holder = holder[key]
            if type(holder[last]) is not type(wrong):
                holder[last] = wrong
                yield whole


def test_every_module_has_its_reader_in_the_list():
    modules = {module.name for module in pkgutil.iter_modules(tools.__path__)}
    loaded = [import_module(f"{tools.__name__}.{name}") for name in modules]
    defined = [value for module in loaded for value in vars(module).values() if isinstance(value, Reader)]
    assert sorted(reader.name for reader in defined) == sorted(reader.name for reader in READERS)
    assert len(BY_NAME) == len(READERS)


def detected(path):
    return [reader.name for reader in READERS if reader.detects(InputFile(path))]


@each_format
def test_one_reader_detects_it_from_its_content(name, content):
    assert detected(write("nameless.txt", content)) == [name]


@each_format
def test_a_damaged_record_is_read_or_named(name, content):
    refused = 0
    for broken in damaged(content):
        file = InputFile(write("broken.json", broken))
        try:
            BY_NAME[name].detects(file)
            BY_NAME[name].read(file, ReadOptions())
        except InputError as error:
            assert str(error).startswith("broken.json")
            refused += 1
    assert refused


@pytest.mark.parametrize("name", BY_NAME)
def test_a_forced_format_on_something_else_is_refused(name):
    Path("empty").mkdir()
    Path("table.csv").write_text("prompt,response\nHi,Hello\n")
    for path in (Path("empty"), Path("table.csv"), write("other.json", {"a": 1}), write("none.json", [])):
        with pytest.raises(InputError, match=path.name):
            BY_NAME[name].read(InputFile(path), ReadOptions())


def test_the_error_names_the_row_and_the_field():
    second = examples.judgebench_pair(2)
    del second["response_B"]
    with pytest.raises(InputError, match=r'^pairs\.jsonl, row 2: "response_B" is missing\.'):
        load(write("pairs.jsonl", [examples.judgebench_pair(1), second]))


# The samples that hold no cases, each with what its message must say.
REFUSED = {
    "arena-hard/published.csv": "leaderboard",
    "batch/batch_input.jsonl": "batch",
    "batch/batch_output.jsonl": "batch",
    "inspect/llm-scored.json": "no Inspect samples",
    "inspect/no-samples.json": "no Inspect samples",
}


def test_every_public_sample_loads_or_says_why_not(data):
    # The rest of these folders is read with the folder, in test_pairs.py.
    skipped = sorted((data / "arena-hard" / "judgments").iterdir())[1:]
    endings = (".csv", ".json", ".jsonl", ".eval")
    refused = {}
    for path in sorted(p for p in data.rglob("*") if p.suffix in endings and p not in skipped):
        try:
            assert load(path).cases.height
        except InputError as error:
            assert path.name in str(error)
            refused[path.relative_to(data).as_posix()] = str(error)
    assert refused.keys() == REFUSED.keys()
    assert all(reason in refused[name] for name, reason in REFUSED.items())
