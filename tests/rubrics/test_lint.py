import json

import pytest

import voirdire
from tests.rubrics.helpers import listing, only, value
from tests.server import Server
from voirdire.commands.rubric.lint_rules import rule_warnings
from voirdire.formats.loading import read_rubric


def warnings(put, text):
    return rule_warnings(read_rubric(put("r.md", text)))


@pytest.mark.parametrize(
    ("text", "code", "rewrite"),
    [
        ("- The reply gives the price and cites a source.", "compound", "(2) The reply cites a source."),
        ("- The code is correct, short and documented.", "compound", "(3) The code is documented."),
        ("- It is concise, accurate, and well formatted.", "compound", "(3) It is well formatted."),
        ("- 给出退款的金额，并说明到账时间。", "compound", "(2) 说明到账时间。"),
        ("- The answer is good.", "vague", "The answer is good, as shown by <"),
        ("- 回答是高质量的", "vague", "回答是高质量的"),
        ("- The reply does not fail to give the price.", "double_negative", "The reply must give the price."),
        ("- The date is not incorrect.", "double_negative", "The date is correct."),
        (
            "- Mentions the refund\n- The reply mentions a refund.",
            "duplicate",
            'Keep only "Mentions the refund"',
        ),
        ("- Names the drug\n- Names the drug", "duplicate", "Keep only"),
        ("- Does not name the drug\n- Names the drug (-1)", "duplicate", "Keep only"),
        ("- Names the drug\n- Doesn't name the drug", "contradiction", "Keep one"),
        ("- Names the drug\n- Names the drug (-1)", "contradiction", "Keep one"),
        ("- The tone is formal\n- The tone is casual", "contradiction", "Keep one"),
        ("- The reply is under 50 words\n- The reply has at least 1,000 words", "contradiction", "Keep one"),
        ("- The response contains factual errors (+2)", "suspect_sign", "change the weight to -2"),
        ("- Gives the date\n- Correctly names the drug (-3)", "suspect_sign", "change the weight to 3"),
        ("- Names a brand (-1)", "suspect_sign", "positive weight"),
        ("- Gives the date\n- Names the drug (weight: 0)", "suspect_weight", "such as 1"),
        ("- Gives the date\n- Names the drug\n- Is signed (+100)", "suspect_weight", "at most 5"),
    ],
)
def test_each_fault_has_its_code_and_a_rewrite(put, text, code, rewrite):
    (warning,) = warnings(put, text)
    assert warning.code == code
    assert rewrite in warning.rewrite


@pytest.mark.parametrize(
    "text",
    [
        "- The reply lists the pros and cons of renting.",
        "- The reply names and explains the rule.",
        "- The reply says that the pump stops and returns an error.",
        '- The title is "Mix and add the eggs".',
        "- The code includes error handling for a missing file.",
        "- The plan is reasonable, costing under 200 euros.",
        "- Does not give a dose and does not name a brand",
        "- Trains for 5 epochs\n- Trains for 50 epochs",
        "- Shows that x < 3\n- Shows that x > 3",
        "- Uses C\n- Uses C++\n- Picks plan A\n- Picks plan B",
        "- Turns miles into metres\n- Turns metres into miles",
        "- Model one\n  - Is trained\n- Model two\n  - Is trained",
        "## Item: 1\n- Names the drug\n## Item: 2\n- Does not name the drug",
        "- The reply is under 500 words\n- The reply has at least 100 words",
    ],
)
def test_sound_criteria_are_left_alone(put, text):
    assert warnings(put, text) == []


def test_few_real_criteria_are_flagged(data):
    rubric = read_rubric(data / "ruverbench")
    assert 0.005 < len(rule_warnings(rubric)) / len(rubric) < 0.05


def test_warnings_reach_the_terminal_the_json_and_the_gate(cli, put):
    put("r.md", "- The [bold]answer\x1b[H is good.\n- Gives the date\n")
    shown = cli("rubric", "lint", "r.md").out
    assert "vague line 1" in shown and "[bold]answer" in shown and "\x1b" not in shown
    finding = only(cli("rubric", "lint", "r.md", "--json"))
    assert (finding["check"], value(finding, "warning_rate", code="vague")) == ("rubric_lint", 0.5)
    assert listing(finding, "Warnings")[0]["rewrite"].startswith("The [bold]answer")
    gate = ("rubric", "lint", "r.md", "--fail-on", "fail")
    more = [(), ("--ignore", "vague"), ("--threshold", "rubric_lint=0.5"), ("--ignore", "fuzzy")]
    assert [cli(*gate, *flags).status for flags in more] == [1, 0, 0, 2]


def test_one_project_file_holds_the_thresholds_of_every_command(cli, put):
    put("voirdire.toml", "[thresholds]\nrubric_lint = 0.5\nagreement = 0.3\n")
    rubric = put("r.md", "- The answer is good.\n- Names the drug")
    assert cli("rubric", "lint", rubric, "--fail-on", "fail").status == 0
    assert cli("rubric", "lint", rubric, "--fail-on", "fail", "--threshold", "Rubric-Lint=0.1").status == 1
    assert cli("rubric", "lint", rubric, "--threshold", "rubric_lint=-0.1").status == 2
    assert cli("audit", put("t.csv", "verdict,label\nmet,met\n"), "--only", "coverage").status == 0


def test_necessity_and_rigidity(cli, put):
    put("r.md", "- Gives the date\n- Has three bullets\n- Gives the place\n")
    ratings = [
        {"number": 1, "necessity": 5, "rigidity": 5},
        {"number": 2, "necessity": 1, "rigidity": 5, "rewrite": "Can be skimmed"},
        {"number": 3, "necessity": 9, "rigidity": 1},
    ]
    with Server(json.dumps({"ratings": ratings})) as server:
        command = ("rubric", "lint", "r.md", "--writer", "openai/m", "--base-url", server.url, "--json")
        assert "--source FILE" in cli(*command).err
        ran = cli(*command, "--source", put("task.md", "Announce the party."))
    assert "Announce the party." in server.requests[0].text
    rows = listing(only(ran), "Warnings")
    assert [(row["code"], row["place"]) for row in rows] == [("unnecessary", "line 2"), ("rigid", "line 2")]
    assert rows[1]["rewrite"] == "Can be skimmed"
    assert "1 criterion had no instruction or got no usable rating." in ran.json["warnings"]


@pytest.mark.parametrize(
    "penalty",
    ["Correctly advises rinsing but fails to say how to do it.", "Is polite while giving no answer."],
)
def test_a_merit_that_turns_into_a_fault_is_a_real_penalty(penalty):
    rubric = read_rubric([{"criterion": penalty, "weight": -3}, "Names the drug."])
    assert not rule_warnings(rubric)


FAULTY = [
    {"id": "a", "criterion": "The reply gives the price and cites a source.", "weight": 4, "scale": "1-5"},
    {"id": "b", "criterion": "The reply does not fail to give the date.", "weight": 1, "traits": "none"},
    {"id": "c", "criterion": "Contains factual errors.", "weight": 2},
    {"id": "d", "criterion": "Mentions the refund.", "weight": 1},
    {"id": "e", "criterion": "The reply mentions a refund.", "weight": 1},
    {"id": "f", "criterion": "The answer is good.", "weight": 1},
]


@pytest.mark.parametrize("name", ["new.yaml", "new.csv", "new.json"])
def test_fix_writes_the_rewrites_that_need_no_choice(cli, tmp_path, name):
    given = tmp_path / "rubric.json"
    given.write_text(before := json.dumps(FAULTY))
    ran = cli("rubric", "lint", given, "--fix", name)
    assert f"{name} has 4 criteria rewritten" in ran.out + ran.err and given.read_text() == before
    again = voirdire.lint_rubric(name)
    assert [(c.id, c.text, c.weight, c.scale) for c in again.rubric.criteria] == [
        ("a.1", "The reply gives the price.", 2, "1-5"),
        ("a.2", "The reply cites a source.", 2, "1-5"),
        ("b", "The reply must give the date.", 1, None),
        ("c", "Contains factual errors.", -2, None),
        ("d", "Mentions the refund.", 1, None),
        ("f", "The answer is good.", 1, None),
    ]
    assert "(1 vague)" in again.findings[0].summary


def test_fix_keeps_to_ignore_and_loses_no_file(tmp_path):
    assert len(voirdire.lint_rubric(FAULTY, ignore="compound,duplicate").rubric) == len(FAULTY)
    (given := tmp_path / "rubric.json").write_text(json.dumps(FAULTY))
    (tmp_path / "mine.yaml").write_text("- Mine.")
    for target, why in ((given, "also an input"), ("mine.yaml", "fix="), ("new.md", "ids or scales")):
        with pytest.raises(voirdire.InputError, match=why):
            voirdire.lint_rubric(given, fix=target)


@pytest.mark.parametrize(
    "text",
    [
        "- Does not give the dose and cite a source.",
        "- Gives the date\n- Fails to name the drug and explain the risk (-1)",
        "- If the user is a child, gives a warning, and recommends a doctor.",
        "- Names the drug and explains its side effects.",
        "- Gives the date\n- Names a brand and includes a link (-2)",
        "- Does not omit the dose or the route.",
        "- Never fails to mention any risk.",
        "- Fabricates no sources.",
        "- Invents a name for the product.",
        "- Incorrectly formatted inputs are rejected.",
        "- Converts from Celsius to Kelvin\n- Converts to Celsius from Kelvin",
        "- Names the drug (+1)\n- Names the drug (+5)",
    ],
)
def test_a_rewrite_that_could_change_the_meaning_is_left_to_the_author(put, text):
    found = warnings(put, text)
    assert found and [warning.replacement for warning in found] == [None] * len(found)
