import csv
import io
import tomllib
from dataclasses import replace
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.formats.reading import read, saved
from voirdire import InputError
from voirdire.formats import check_writable, load, write_graders, write_table
from voirdire.table.writing import SUFFIXES, csv_text

AWKWARD = [
    "=1+1",
    "'=1",
    "''-x",
    "'tis",
    "+49",
    "-5",
    "@me",
    "\tx",
    "\rx",
    " =x ",
    "",
    "NA",
    "null",
    "007",
    "1.50",
]
AWKWARD += ['="007"', "a\r\nb", '"', "a;b", "1e5", "0.00001", "_x000D_", "TRUE", " ", "\x00", "😀", "Total"]
TEXT = st.none() | st.sampled_from(AWKWARD) | st.text("=+-@' \t\r\n\",;a1é") | st.text(max_size=8)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=8, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(
        st.tuples(TEXT, TEXT, st.floats(-9, 9).filter(bool), st.floats(0, 1)), min_size=1, max_size=6
    )
)
@example(rows=[(text, text, 0.1 + 0.2, 1 / 3) for text in AWKWARD])
def test_what_is_written_reads_back_unchanged(suffix, rows):
    table = load(
        [
            {
                "item": f"0{n}",
                "response": a,
                "rationale": b,
                "=x": b,
                "weight": w,
                "verdict": v,
                "scale": "0-1",
            }
            for n, (a, b, w, v) in enumerate(rows)
        ]
    )
    assert table.cases["response"].to_list() == [row[0] for row in rows]
    write_table(table, f"out{suffix}")
    assert load(f"out{suffix}").to_polars().equals(table.to_polars())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_wide_table_with_voters_reads_back(suffix):
    table = read(
        "id,response,level,tone_gpt4,tone_claude,tone_human_1,tone_human_2\n1,r,x,1,,1,0\n2,s,y,0,1,,\n"
    )
    write_table(table, f"out{suffix}")
    assert load(f"out{suffix}").to_polars().equals(table.to_polars())


def test_no_cell_is_a_formula_and_numbers_stay_numbers():
    texts = ["=1+1", "+cmd", "-2+3", "@x", "\t=1", "\r=1", "-2.5"]
    frame = pl.DataFrame({"=head": texts})
    write_table(frame, "out.csv")
    written = Path("out.csv").read_bytes().decode()
    assert [row[0] for row in csv.reader(io.StringIO(written, newline=""))] == [
        *(f"'{text}" for text in ["=head", *texts[:-1]]),
        "-2.5",
    ]
    assert csv_text(["=head"], [[text] for text in texts]) == written
    write_table(frame, "out.xlsx")
    assert [cell.data_type for cell in openpyxl.load_workbook("out.xlsx").active["A"]] == ["s"] * 7 + ["n"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["a", "x" * 32_768], "row 3"),
        (["😀" * 16_384], "32,767 characters"),
        (["a"] * 1_048_576, "1,048,575"),
    ],
)
def test_xlsx_refuses_what_it_would_cut(cells, cause):
    saved("earlier", "out.xlsx")
    with pytest.raises(InputError, match=cause):
        write_table(pl.DataFrame({"response": cells}), "out.xlsx")
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


def test_a_bad_destination_is_refused_early():
    source = saved("item,verdict\n1,1\n")
    Path("link.csv").symlink_to(source)
    for path, cause in (
        ("out.txt", "End it in"),
        ("link.csv", "also an input"),
        ("data.csv/x.csv", "folder"),
    ):
        with pytest.raises(InputError, match=cause):
            check_writable(path, [source])


def test_an_edited_judge_file_is_never_overwritten():
    spec = {"name": "../my grader", "model": "openai/m", "template": "a\r\n{{ response }}"}
    table = replace(read("item,verdict\n1,1\n"), graders=(spec, spec))
    (first,) = write_graders(table, "out")
    assert (first, tomllib.loads(first.read_text())) == (Path("out/my-grader.judge.toml"), spec)
    assert write_graders(table, "out") == [first]
    first.write_text("# mine")
    assert write_graders(table, "out") == [Path("out/my-grader-2.judge.toml")]
    assert first.read_text() == "# mine"


def test_convert(cli):
    saved("Question;Clarity;[bold]Tone\nq;4,5;2\n")
    ran = cli("convert", "data.csv", "--out", "out/long.jsonl")
    assert (ran.status, ran.out) == (0, "Wrote out/long.jsonl: 2 rows, 1 item, 2 verdicts, 0 labels.\n")
    assert '"Question" as prompt' in ran.err and "[bold]Tone" in ran.err
    assert pl.read_ndjson("out/long.jsonl")["verdict"].to_list() == ["4.5", "2"]
    envelope = cli("convert", "data.csv", "--out", "long.csv", "--json").json
    assert (envelope["format"], envelope["findings"], envelope["inputs"][0]["name"]) == (1, [], "data.csv")
    assert cli("convert", "data.csv", "--out", "data.csv").status == 2


def test_convert_takes_standing_settings(cli):
    saved('[columns]\nverdict = "mark"\n[values]\ngood = "met"\nbad = "unmet"\n', "voirdire.toml")
    saved("id,mark\n1,Good\n2,bad\n")
    assert cli("convert", "data.csv", "--out", "long.csv").status == 0
    assert cli("convert", "long.csv", "--out", "again.csv").status == 0
    assert pl.read_csv("again.csv")["verdict"].to_list() == ["met", "unmet"]
