import contextlib
import json
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.formats.reading import read, refusal, saved
from voirdire import InputError, limits
from voirdire.formats import load
from voirdire.formats.containers.file import InputFile


def test_file_size():
    with Path("huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 8 GiB"):
        load("huge.csv")


def test_nesting():
    def row(depth):
        return '{"item": 1, "verdict": 1, "x": ' + "[" * depth + "]" * depth + "}\n"

    assert read(row(limits.MAX_NESTING - 1), "a.json").verdicts.height == 1
    assert "line 2: the JSON is nested over 200 levels" in refusal(
        row(1) + row(limits.MAX_NESTING + 1), "a.jsonl"
    )
    assert "nested over" in refusal("[" * 1_000_000, "a.json")
    loop = []
    loop.append(loop)
    with pytest.raises(InputError, match="nested"):
        load([{"item": 1, "response": loop}])


def test_cell_length_and_width(monkeypatch):
    assert read(f"item,response\n1,{'x' * 200_000}\n2\n").cases["response"].str.len_bytes()[0] == 200_000
    monkeypatch.setattr(limits, "MAX_CELL_BYTES", 1024)
    assert 'row 3: "response" holds over 1 KiB' in refusal(f"item,response\n1,r\n2,{'x' * 1025}\n")
    assert "5,001 columns" in refusal(",".join(f"c{n}" for n in range(5001)) + "\n")


def test_archive_expansion():
    with zipfile.ZipFile("bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(65 * limits.MIB))
    with pytest.raises(InputError, match="would unpack to 65 MiB"):
        load("bomb.xlsx")


def test_a_stray_cell_far_out_on_a_sheet():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "item", "x"
    book.save("far.xlsx")
    with pytest.raises(InputError, match="row 1,048,576 and column 16,384"):
        load("far.xlsx")


def test_detection_does_not_parse_all_json_lines():
    file = InputFile(saved('{"a": 1}\n{"a": 2}\nbroken\n', "a.jsonl"))
    assert (file.first_record, file.document) == ({"a": 1}, None)
    assert "text" not in vars(file)


NAMES = "item id prompt response criterion criteria verdict score label human judge model tone tone_human"
NAMES = [
    *NAMES.split(),
    "messages",
    "weight",
    "rationale",
    "model_a",
    "model_b",
    "_row",
    "*",
    "^a$",
    "",
    "case",
]
WORDS = ["", "1", "0", "4,5", "met", "a", "x y z w", "[]", '["a"]', '{"a": 1}', "Total", "-", "nan"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 5) | st.floats() | st.sampled_from([*WORDS, "user"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*NAMES, "role", "content"]), inner, max_size=3)
    ),
    max_leaves=8,
)
PIECES = st.sampled_from([*NAMES, *WORDS, *[",", "\n"] * 12, ";", '"', "\t", "\r", "sep=", "\ufeff", "\x00"])
STARTS = st.sampled_from([b"", b"{", b"[{", b"PAR1", b"PK\x03\x04", b"\xff\xfe", b"item,verdict\n"])
ROWS = st.lists(st.sampled_from(NAMES), min_size=1, max_size=5, unique=True).flatmap(
    lambda names: st.lists(st.fixed_dictionaries(dict.fromkeys(names, VALUES)), min_size=1, max_size=3)
)
FILES = (
    st.builds(bytes.__add__, STARTS, st.binary(max_size=60))
    | st.lists(PIECES, max_size=30).map("".join)
    | VALUES.map(json.dumps)
    | ROWS
)


@settings(max_examples=80, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(content=FILES, as_labels=st.booleans())
def test_any_file_gives_a_table_or_a_message(content, as_labels):
    with contextlib.suppress(InputError):
        table = read("item,verdict\n1,1\n", labels=content) if as_labels else read(content)
        assert len(table) > 0
