import json
from pathlib import Path

import pytest

from tests.rubrics.helpers import listing, only, value
from tests.server import Say, Server
from voirdire.commands.rubric.drafting import REPLY_FORMAT, QuoteIndex, built_in_procedure, split_into_parts
from voirdire.files import remember_written
from voirdire.formats.loading import read_rubric

TASK = "Write a toast for Ada. Keep it under 90 words."


def rubric(*quotes, **more):
    lines = [
        {"criterion": f"Heeds point {n}", "quote": quote, "importance": 4} for n, quote in enumerate(quotes)
    ]
    return json.dumps({"criteria": lines, **more})


@pytest.fixture
def write(cli, put):
    put("task.md", TASK)

    def run(script, *flags, source="task.md"):
        with Server(script) as server:
            calls = ("--writer", "openai/m", "--base-url", server.url)
            return cli(
                "rubric", "write", source, *calls, "--out", "r.yaml", "--json", *flags
            ), server.requests

    return run


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ('the "first" well-known experiment', True),
        ("THE  FIRST … uses -0.5 mg.", True),
        ("不得超过", True),
        ("the second experiment", False),
        ("uses 0.5 mg", False),
        ("uses -05 mg", False),
        ("experiment ... first", False),
        ("the", False),
        ("...", False),
    ],
)
def test_quotes(quote, found):
    assert (
        QuoteIndex("The “ﬁrst” well‑known experi-\nment uses −0.5\u00a0mg. 剂量不得\n超过此数").contains(
            quote
        )
        is found
    )


def test_quotes_that_are_not_in_the_source_are_flagged(write):
    ran, _ = write(
        f"<think>{rubric('x')}</think>Here:\n```json\n{rubric('under 90 words', 'in verse', '')}\n```"
    )
    finding = only(ran)
    assert [row["flag"] for row in listing(finding, "Criteria")] == [None, "quote_not_in_source", "no_quote"]
    assert value(finding, "quoted_rate") == pytest.approx(1 / 3) and finding["metric"] == "quoted_rate"
    assert "flag: quote_not_in_source" in Path("r.yaml").read_text()
    assert [line.weight for line in read_rubric("r.yaml").criteria] == [4, 4, 4]


@pytest.mark.parametrize(
    "reply",
    [
        "To Ada!",
        "1. Raise a glass\n2. Say cheers",
        REPLY_FORMAT,
        '{"criteria": []}',
        Say(rubric("Ada")[:-9], "length"),
    ],
)
def test_unusable_output_is_said_and_overwrites_nothing(write, put, reply):
    remember_written(Path(put("r.yaml", "- Old line")))
    ran, _ = write(reply)
    assert ran.status == 3
    assert "nothing usable" in ran.json["findings"][0]["summary"]
    assert Path("r.yaml").read_text() == "- Old line"


def test_each_setting_adds_to_the_one_before(write):
    marks = ("<example-", '"tool": "read"', built_in_procedure()[:60])
    for count, setting in enumerate(("direct", "examples", "agent", "procedure")):
        ran, requests = write(rubric("toast for Ada"), "--setting", setting)
        assert ran.status == 0
        assert [mark in requests[0].text for mark in marks] == [True] * count + [False] * (3 - count)


def test_the_users_own_procedure(write, put):
    _, requests = write(rubric("Ada"), "--procedure", put("steps.md", "Count the glasses."))
    assert "Count the glasses." in requests[0].text and built_in_procedure()[:60] not in requests[0].text
    assert write("", "--procedure", "steps.md", "--setting", "direct")[0].status == 2


@pytest.mark.parametrize("flags", [(), ("--distil",)])
def test_no_item_sees_its_own_rubric(write, put, flags):
    names = ("ant", "bee", "cat")
    put("tasks.csv", "item,prompt\n" + "".join(f"{name},Describe the {name}\n" for name in names))
    # The cat's example goes by another id, and is known by its prompt.
    examples = [
        {"item": n.replace("cat", "7"), "prompt": f"Describe the {n}", "criteria": [f"Has SECRET-{n}"]}
        for n in names
    ]

    def script(request):
        if "numbered procedure" in request.text:
            return "1. Read.\n2. Recall " + " ".join(
                f"SECRET-{n}" for n in names if f"SECRET-{n}" in request.text
            )
        return rubric("Describe the")

    ran, requests = write(
        script, "--examples", put("ex.json", json.dumps(examples)), *flags, source="tasks.csv"
    )
    assert ran.status == 0
    for name in names:
        (text,) = [r.text for r in requests if f"Describe the {name}\n</source" in r.text]
        assert [n for n in names if f"SECRET-{n}" not in text] == [name]
        assert ("2. Recall" in text) == bool(flags)
    assert read_rubric("r.yaml").items == list(names)


def test_a_documents_own_rubric_is_no_example(write, put):
    quoting = put("other.json", rubric("toast for Ada").replace("Heeds", "SECRET"))
    _, requests = write(rubric("Ada"), "--examples", put("task.yaml", "- Has SECRET"), "--examples", quoting)
    assert "SECRET" not in requests[0].text


LONG = "\n\n".join(f"# Section {n}\n{'Filler words. ' * 200}Valve {n} must close." for n in range(1, 11))


def test_the_agent_reads_a_long_source_and_nothing_else(write, put):
    put("private.txt", "HIDDEN")
    steps = [
        {"tool": "outline"},
        {"tool": "search", "text": "valve 7"},
        {"tool": "read", "part": "private.txt"},
        {"tool": "open", "path": "private.txt"},
        {"tool": "read", "part": 7},
        json.loads(rubric("Valve 7 must close", tool="read", part=8)),
        {"tool": "finish"},
    ]
    ran, requests = write(
        lambda r: json.dumps(steps[r.number]), "--setting", "agent", source=put("long.md", LONG)
    )
    seen = [request.body["messages"][-1]["content"] for request in requests]
    assert "Valve 7" not in seen[0] and "part 9: Section 9" in seen[1] and "part 7:" in seen[2]
    assert "must be a number" in seen[3] and "no tool" in seen[4] and "Valve 7 must close" in seen[5]
    assert "HIDDEN" not in requests[-1].text and "part 9: Section 9" not in requests[-1].text
    assert value(only(ran), "quoted_rate") == 1
    assert "read 3 of the source's 10 parts" in ran.json["warnings"][0]


def test_the_agent_is_bounded(write):
    ran, requests = write('{"tool": "outline"}', "--setting", "agent", "--max-steps", 4)
    assert (ran.status, len(requests)) == (3, 4)
    assert "used all 4 steps" in ran.json["findings"][0]["summary"]


@pytest.mark.parametrize("text", [LONG, "字" * 9001, "short"], ids=len)
def test_parts_lose_nothing(text):
    assert "".join(split_into_parts(text)) == text
    assert max(map(len, split_into_parts(text))) <= 4000


def test_dry_run_and_budget(write, put):
    put("tasks.csv", "prompt\nDescribe an ant\nDescribe a bee\nDescribe a cat\n")
    ran, requests = write(rubric("Describe"), "--dry-run", source="tasks.csv")
    assert (ran.status, requests, Path("r.yaml").exists()) == (0, [], False)
    assert ran.json["planned"]["calls"] == 3
    ran, _ = write(rubric("Describe"), "--max-calls", 2, source="tasks.csv")
    assert (ran.status, len(read_rubric("r.yaml").items)) == (3, 2)


def pdf(path, *lines):
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): entry for key, entry in entries.items()})

    writer, content = PdfWriter(), DecodedStreamObject()
    content.set_data(
        ("BT /F 12 Tf 14 TL 20 200 Td " + " ".join(f"({line}) '" for line in lines) + " ET").encode()
    )
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page = writer.add_blank_page(300, 300)
    page.update(named(Resources=named(Font=named(F=font))))
    page.replace_contents(content)
    writer.write(path)
    return path


def test_pdf_sources(write, put):
    ran, _ = write(rubric("Repeat the experiment"), source=pdf("a.pdf", "Repeat the experi-", "ment twice."))
    assert value(only(ran), "quoted_rate") == 1
    assert "holds no text" in write("", source=pdf("scan.pdf"))[0].err
    assert "damaged or locked" in write("", source=put("bad.pdf", "%PDF-1.4 no more"))[0].err


def test_the_source_is_never_overwritten(cli, put):
    ran = cli("rubric", "write", put("task.md", TASK), "--writer", "openai/m", "--out", "task.md")
    assert "is also an input" in ran.err
