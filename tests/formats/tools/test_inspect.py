import json
import math
import shutil
import struct
import zipfile
import zlib
from pathlib import Path

import pytest
import zstandard

from tests.formats.tools.helpers import HARBOUR, rows, said, write
from voirdire import limits
from voirdire.errors import InputError
from voirdire.formats import load
from voirdire.formats.tools import inspect_ai

GRADER = "model_graded_qa (mockllm/examiner)"


def as_json():
    """The fixture, which Inspect 0.3.298 wrote with its mock model, in the other log format."""
    samples = [sample.fields for sample in inspect_ai.samples_of(HARBOUR)]
    return inspect_ai.header_of(HARBOUR).fields | {"samples": samples}


def graded(path):
    table = load(path).to_polars().filter(judge=GRADER)
    return {
        (item, epoch): (verdict, error)
        for item, epoch, verdict, error in table["item", "response_id", "verdict", "error"].rows()
    }


def test_a_current_log_has_a_response_per_epoch_partial_credit_and_counted_nulls():
    assert {member.compress_type for member in zipfile.ZipFile(HARBOUR).infolist()} == {93}
    assert graded(HARBOUR) == {
        ("tide", "1"): ("1", None),
        ("tide", "2"): ("1", None),
        ("knot", "1"): ("0.5", None),
        ("knot", "2"): (None, "unreadable"),
        ("ferry", "1"): ("0", None),
    }
    assert "1 of 6 responses ended in an error before they were graded" in said(load(HARBOUR))


def test_both_log_formats_give_one_table():
    assert load(write("log.json", as_json())).to_polars().equals(load(HARBOUR).to_polars())


def test_a_dict_score_gives_a_criterion_per_key():
    style = load(HARBOUR).to_polars().filter(judge="style", item="knot", response_id="1")
    assert style["criterion_id", "verdict", "category"].rows() == [
        ("style/short", "unmet", "advice"),
        ("style/polite", "met", "advice"),
    ]


def test_a_trajectory_keeps_its_tool_calls_and_results():
    call, result, answer = json.loads(load(HARBOUR).cases.filter(item="tide")["response"][0])
    assert call["tool_calls"][0]["function"] == {"name": "tide", "arguments": '{"port":"Whitby"}'}
    assert (result["role"], result["content"], answer["content"]) == (
        "tool",
        "06:40",
        "High tide is at 06:40.",
    )


def small_log(*scores, **sample):
    samples = [
        {
            "id": n,
            "epoch": 1,
            "input": "Say it.",
            "output": {"completion": "It."},
            "scores": {"s": {"value": v}},
        }
        | sample
        for n, v in enumerate(scores)
    ]
    return write("log.json", {"status": "success", "eval": {"task": "t", "model": "m"}, "samples": samples})


def test_attachments_are_resolved():
    path = small_log("C", output={"completion": "attachment://ab12"}, attachments={"ab12": "The long text."})
    assert rows(path, "response") == [("The long text.",)]


def test_numbers_keep_their_scale_and_words_can_be_mapped():
    assert rows(small_log(1, 4, math.nan), "verdict", scale="1-5") == [("1",), ("4",), (None,)]
    assert rows(small_log("good", "N"), "verdict", values={"good": "met"}) == [("met",), ("unmet",)]


def test_metadata_never_becomes_a_label():
    table = load(small_log("C", metadata={"label": "spam", "level": 3}))
    assert (table.labels.height, table.extras) == (0, ["metadata_label", "level"])


def test_a_folder_keeps_runs_and_tasks_apart():
    Path("logs").mkdir()
    for name in ("first.eval", "second.eval"):
        shutil.copy(HARBOUR, f"logs/{name}")
    small_log("C").rename("logs/third.json")
    cases = load("logs").cases
    assert set(cases["item"]) == {"harbour/tide", "harbour/knot", "harbour/ferry", "t/0"}
    assert cases.filter(item="harbour/tide")["response_id"].n_unique() == 4


def test_theory_of_mind(data):
    verdicts = load(data / "inspect" / "theory-of-mind.eval").verdicts
    assert (verdicts.height, verdicts["verdict"].mean(), verdicts["rationale"].null_count()) == (100, 0.83, 0)


def test_an_old_log_reads_the_same_in_both_formats(data):
    first, second = (
        rows(data / "inspect" / f"log_formats.{ending}", "response", "judge", "verdict")
        for ending in ("eval", "json")
    )
    assert first == second == [("No", "match", "unmet")]


def zstd_log(content, stated_size):
    """A zip of one Zstandard member, which zipfile cannot write before Python 3.14."""
    name, packed = b"header.json", zstandard.compress(content)
    sizes = struct.pack("<HH4xIIIHH", 0, 93, zlib.crc32(content), len(packed), stated_size, len(name), 0)
    member = b"PK\3\4\x3f\0" + sizes + name + packed
    listing = b"PK\1\2\x3f\0\x3f\0" + sizes + bytes(14) + name
    Path("log.eval").write_bytes(
        member + listing + b"PK\5\6" + struct.pack("<4xHHIIH", 1, 1, len(listing), len(member), 0)
    )
    return "log.eval"


def test_a_member_over_the_expansion_limit_is_refused():
    with pytest.raises(InputError, match="over the limit"):
        load(zstd_log(b"{}", 200 * limits.MIB))


def test_no_more_than_the_stated_size_is_unpacked():
    with pytest.raises(InputError, match=r"header\.json cannot be unpacked"):
        load(zstd_log(b" " * limits.MIB + b"{}", 10))


def test_a_cut_off_log_is_named():
    Path("log.eval").write_bytes(HARBOUR.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"log\.eval: is a damaged or unfinished"):
        load("log.eval")
