import pytest

from tests.formats.reading import cells, read, refusal, said

PAIRED = [
    ("1", "clarity", "4", "5"),
    ("1", "tone", "2", "1"),
    ("2", "clarity", "3", "3"),
    ("2", "tone", "5", None),
]


def test_a_column_per_criterion_leaves_measurements_alone():
    table = read(
        "question,answer,turn,year,latency_ms,Tokens,length,cached,Clarity,Reasoning\n"
        "q,r,1,2024,3,5,512,true,4,2\np,s,1,2025,4,9,80,false,5,\n"
    )
    assert cells(table, "prompt criterion verdict error") == [
        ("q", "Clarity", "4", None),
        ("q", "Reasoning", "2", None),
        ("p", "Clarity", "5", None),
        ("p", "Reasoning", None, "missing"),
    ]
    assert 'the criteria are "Clarity", "Reasoning"' in said(table)


@pytest.mark.parametrize(
    "header",
    [
        "clarity_judge,clarity_human,tone_judge,tone_human",
        "Judge: clarity,Human: clarity,Judge: tone,Human: tone",
        "clarity,clarity (human),tone,tone (human)",
        "llm_clarity_score,human_clarity_score,llm_tone_score,human_tone_score",
        "clarity_score,clarity_label,tone_score,tone_label",
        "clarityJudge,clarityGold,toneJudge,toneGold",
        "clarity - AI,Clarity - Expert,tone - AI,TONE - Expert",
    ],
)
def test_paired_columns(header):
    assert cells(read(f"id,{header}\n1,4,5,2,1\n2,3,3,5,\n"), "item criterion verdict label") == PAIRED


def test_a_header_in_two_rows():
    table = read(",Judge,,Human,\nid,clarity,tone,clarity,tone\n1,4,2,5,1\n2,3,5,3,\n")
    assert cells(table, "item criterion verdict label") == PAIRED


@pytest.mark.parametrize("header", ["id,clarity,tone", "ID,Clarity,TONE", "item,human_clarity,human_tone"])
def test_a_wide_labels_file(header):
    table = read("id,clarity,tone\n1,4,2\n2,3,5\n", labels=f"{header}\n2,3,\n1,5,1\n")
    assert cells(table, "item criterion verdict label") == PAIRED


def test_each_row_is_an_item_where_nothing_names_one():
    table = read("response,clarity,tone\nr,4,2\ns,3,5\n")
    assert cells(table, "item response") == [("1", "r"), ("1", "r"), ("2", "s"), ("2", "s")]


def test_rationales_go_with_their_criterion():
    table = read("id,tone,tone_reason,safe,Reason: safe\n1,pass,Warm.,fail,Leaks a key.\n")
    assert cells(table, "criterion rationale") == [("tone", "Warm."), ("safe", "Leaks a key.")]


def test_a_word_such_as_human_can_be_part_of_a_criterion():
    table = read("id,Sounds human,Gives a reason,Mentions the date\n1,✓,✗,✓\n")
    assert cells(table, "criterion verdict") == [
        ("Sounds human", "met"),
        ("Gives a reason", "unmet"),
        ("Mentions the date", "met"),
    ]


def test_a_value_on_the_whole_row_is_the_overall_one():
    table = read("id,clarity,tone,Overall Score,total,human\n1,4,2,3,6,2\n")
    assert cells(table, "criterion verdict label") == [
        ("overall", "3", "2"),
        ("clarity", "4", None),
        ("tone", "2", None),
    ]


def test_one_criterion_takes_the_label():
    table = read("id,response,faithfulness,human\n1,r,1,0\n2,s,0,0\n")
    assert cells(table, "criterion verdict label") == [
        ("faithfulness", "met", "unmet"),
        ("faithfulness", "unmet", "unmet"),
    ]


@pytest.mark.usefixtures("shell")
def test_doubtful_columns_pass_through_until_they_are_named():
    data = "id,response,verdict,level,depth\n1,r,4,1,3\n2,s,2,2,3\n"
    assert read(data).verdicts.height == 2
    assert "--column criteria=level,depth" in said(read(data))
    assert cells(read(data, columns={"criteria": "depth"}), "criterion verdict")[:2] == [
        ("overall", "4"),
        ("depth", "3"),
    ]
    assert read("id,response,level\n1,r,1\n2,s,3\n").verdicts.is_empty()
    assert read("id,response,clarity,tone\n1,r,1,2\n", columns={"criteria": "none"}).verdicts.is_empty()
    assert "no such column" in refusal(data, columns={"criteria": "depth,width"})


def test_a_first_column_that_counts_the_rows_is_no_criterion():
    table = read("Ticket,Bot reply,Judge says,Human says\n1,r,PASS,Fail\n2,s,fail,fail\n")
    assert cells(table, "response verdict label") == [("r", "met", "unmet"), ("s", "unmet", "unmet")]


def test_a_scale_in_the_heading():
    table = read("id,Clarity (0-10),Tone (1-5)\n1,4,2\n")
    assert cells(table, "criterion scale") == [("Clarity", "0-10"), ("Tone", "1-5")]


@pytest.mark.parametrize(
    ("header", "columns", "judges", "annotators"),
    [
        ("gpt-4o score,claude_score,human_1,human_2", {}, ["gpt-4o", "claude"], ["human_1", "human_2"]),
        ("Judge A,Judge B,rater1,rater2", {}, ["Judge A", "Judge B"], ["rater1", "rater2"]),
        ("big_verdict,small_verdict,ann_label,bo_label", {}, ["big", "small"], ["ann", "bo"]),
        (
            "big,small,ann,bo",
            {"judges": "big,small", "annotators": "ann,bo"},
            ["big", "small"],
            ["ann", "bo"],
        ),
        ("big,small,ann,bo", {"verdict": "big,small", "label": "ann,bo"}, ["big", "small"], ["ann", "bo"]),
    ],
)
def test_a_column_per_judge_and_annotator(header, columns, judges, annotators):
    table = read(f"item,criterion,{header}\n1,c,1,0,1,\n2,c,0,,0,1\n", columns=columns)
    assert table.verdicts.select("judge", "verdict").rows() == list(
        zip(judges * 2, [1, 0, 0, None], strict=True)
    )
    assert table.labels.select("case", "annotator", "label").rows() == [
        (0, annotators[0], 1),
        (1, annotators[0], 0),
        (1, annotators[1], 1),
    ]


def test_criteria_and_voters_at_once():
    table = read(
        "id,tone_gpt4,tone_claude,tone_ann,safe_gpt4,safe_claude,safe_ann\n1,1,0,1,0,0,1\n",
        columns={"annotators": "ann"},
    )
    assert cells(table, "criterion judge verdict annotator") == [
        ("tone", "gpt4", "met", "ann"),
        ("tone", "claude", "unmet", "ann"),
        ("safe", "gpt4", "unmet", "ann"),
        ("safe", "claude", "unmet", "ann"),
    ]


@pytest.mark.parametrize(
    "column", ["score", "Verdict", "grade", "winner", "ann", "human", "label", "correct"]
)
def test_a_lone_value_in_a_labels_file_is_the_label(column):
    table = read("item,verdict\n1,1\n2,0\n", labels=f"item,judge,{column}\n2,ann,1\n1,ann,0\n")
    assert cells(table, "verdict label annotator") == [("met", "unmet", "ann"), ("unmet", "met", "ann")]
    assert table.judges == ["recorded"]


def test_a_labels_file_with_a_column_per_person():
    for data, key in (("item,verdict\n1,1\n", "item"), ("item,criterion,verdict\n1,c,1\n", "item,criterion")):
        table = read(data, labels=f"{key},ann,bo\n{'1,c' if ',' in key else '1'},yes,no\n")
        assert table.labels.select("annotator", "label").rows() == [("ann", 1), ("bo", 0)]


@pytest.mark.usefixtures("shell")
def test_a_labels_file_that_also_holds_verdicts():
    table = read("item,verdict\n1,1\n", labels="item,judge,score,human\n1,j,1,0\n")
    assert table.labels.select("annotator", "label").rows() == [(None, 0)]
    assert "--column label=NAME" in refusal(
        "item,verdict\n1,1\n", labels="item,remark\n1,Looks right to me.\n"
    )
