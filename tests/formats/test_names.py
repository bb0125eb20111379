import pytest

from tests.formats.reading import cells, read, refusal, said


@pytest.mark.parametrize(
    "header",
    [
        "item,prompt,response,system,verdict,rationale,label",
        "ID,Question,Answer,Model,LLM Score,Reasoning,Human",
        "question_id,input,output,model_name,judge_score,explanation,human_label",
        "taskId,userInput,actualOutput,modelName,Grade,Judge Reasoning,Gold",
        "id,instruction,completion,generator,judge,reason,ground_truth",
        " ITEM ,PROMPT,Response,SYSTEM,judge_label,Rationale,Expert Rating",
        "id,query,prediction,llm,pass,critique,human verdict",
    ],
)
def test_common_names_give_the_same_table(header):
    table = read(
        f"{header}\n007,Why is it so?,It just is so.,m1,pass,Fine.,fail\n7,Who?,Not me.,m2,fail,No.,fail\n"
    )
    assert cells(table, "item prompt response system judge verdict rationale label") == [
        ("007", "Why is it so?", "It just is so.", "m1", "recorded", "met", "Fine.", "unmet"),
        ("7", "Who?", "Not me.", "m2", "recorded", "unmet", "No.", "unmet"),
    ]


def test_the_mapping_is_printed():
    notes = said(read("Question,output,score\nq,r,1\np,s,0\n"))
    assert '"Question" as prompt, "output" as response, "score" as verdict' in notes


def test_our_own_name_wins_and_the_other_column_passes_through():
    table = read("question,answer,response,model,judge,score\nq,42,r,m,j,1\n")
    assert cells(table, "response answer system judge") == [("r", "42", "m", "j")]


@pytest.mark.usefixtures("shell")
@pytest.mark.parametrize(
    ("header", "flag"),
    [
        ("item,verdict,human,gold", "--column label=human"),
        ("item,label,score,grade", "--column verdict=score"),
        ("item,verdict,answer,output", "--column response=answer"),
        ("item,verdict,Human Label,human_score", "--column 'label=Human Label'"),
    ],
)
def test_two_candidates_are_an_error_that_shows_the_flag(header, flag):
    assert flag in refusal(f"{header}\n1,1,1,0\n2,0,0,1\n")


def test_the_flag_settles_it():
    table = read("item,verdict,human,gold\n1,1,1,0\n2,0,0,1\n", columns={"label": "GOLD"})
    assert cells(table, "label human") == [("unmet", "1"), ("met", "0")]


def test_a_stated_column_displaces_one_of_our_name():
    table = read("item,verdict,label\n1,1,0\n2,0,0\n", columns={"verdict": "label", "label": "verdict"})
    assert cells(table, "verdict label") == [("unmet", "met"), ("unmet", "unmet")]
    table = read("item,verdict,second\n1,1,0\n", columns={"verdict": "second"})
    assert cells(table, "verdict verdict_original") == [("unmet", "1")]


def test_columns_are_joined_reached_into_and_switched_off():
    rows = [{"id": 1, "model": "m", "prompt": "v2", "meta": {"topic": "law"}, "score": 1, "label": "spam"}]
    table = read(
        rows, columns={"judge": "model+prompt", "category": "meta.topic", "label": "none", "system": "none"}
    )
    assert cells(table, "judge category label_original") == [("m+v2", "law", "spam")]
    assert not table.has("system")


def test_the_parts_of_a_judges_name_are_not_the_cases():
    table = read("item,model,prompt,score\n1,m,v1,1\n1,m,v2,0\n", columns={"judge": "model+prompt"})
    assert (table.cases.height, table.judges) == (1, ["m+v1", "m+v2"])


def test_a_label_flag_beside_a_labels_file_is_about_that_file():
    columns = {"label": "score", "annotator": "judge"}
    table = read("item,judge,score\n1,j,1\n", labels="item,judge,score\n1,ann,0\n", columns=columns)
    assert cells(table, "judge verdict annotator label") == [("j", "met", "ann", "unmet")]


def test_columns_to_slice_by_keep_their_names():
    table = read("id,turn,task,domain,response,score\n1,1,maths,school,r,1\n1,2,maths,school,s,0\n")
    assert (sorted(table.extras), table.has("prompt")) == (["domain", "task", "turn"], False)


@pytest.mark.usefixtures("shell")
def test_a_wrong_flag_is_an_error():
    assert 'no such column. data.csv has "item", "verdict"' in refusal(
        "item,verdict\n1,1\n", columns={"label": "x"}
    )
    assert "--column verdict=mark" in refusal("item,mark\n1,1\n", columns={"mark": "verdict"})
    assert "no column for --column verdict=mrak" in refusal("item,mark\n1,x\n", columns={"verdict": "mrak"})


def test_right_answers_are_a_reference_and_not_labels():
    table = read("question,output,ground_truth,correct\n6*7,42,42,1\n2+3,6,5,0\n")
    assert cells(table, "reference verdict") == [("42", "met"), ("5", "unmet")]
    assert table.labels.is_empty()


def test_an_odd_label_does_not_make_gold_a_reference():
    assert 'row 3: label "maybe"' in refusal("item,verdict,gold\n1,met,met\n2,met,maybe\n")


def test_human_may_be_who_asks():
    table = read("human,assistant,score\nWhat is the time now?,It is about half past two.,4\n")
    assert cells(table, "prompt response") == [("What is the time now?", "It is about half past two.")]


def test_numbered_raters_are_names_beside_a_grade():
    table = read("item,rater,label\n1,1,4\n1,2,5\n")
    assert cells(table, "annotator label") == [("1", "4"), ("2", "5")]


def test_an_id_that_only_numbers_rows_is_not_the_item():
    data = "id,question,model,score\n1,q,a,1\n2,q,b,0\n3,p,a,0\n4,p,b,1\n"
    table = read(data, labels="id,label\n2,1\n3,0\n9,1\n")
    assert table.cases["item"].n_unique() == 2
    assert cells(table, "id label") == [("1", None), ("2", "met"), ("3", "unmet"), ("4", None)]
    assert "1 label(s) match no row's id" in said(table)
    assert read(data, columns={"item": "id"}).cases["item"].n_unique() == 4


def test_rollouts_with_only_a_row_id_stay_apart():
    assert read("id,question,score\n1,q,1\n2,q,0\n").cases.height == 2


def test_pairs_by_other_names():
    table = read("id,model_1,model_2,answer_1,answer_2,winner,human\n1,x,y,r,s,y,A\n2,x,y,t,u,tie,model_b\n")
    assert cells(table, "system_a response_b verdict label") == [("x", "s", "b", "a"), ("x", "u", "tie", "b")]
    table = read([{"prompt": "q", "chosen": "good", "rejected": "bad"}])
    assert cells(table, "response_a response_b label") == [("good", "bad", "a")]
