"""The rubric commands as Python functions."""

import json
import re
from pathlib import Path

import polars as pl
import pytest

import voirdire
from tests.rubrics.helpers import node
from tests.server import Server
from voirdire import InputError, JudgeSpec, Rubric
from voirdire.table.rubric import Criterion

TASKS = [{"item": "ant", "prompt": "Describe an ant"}, {"item": "bee", "prompt": "Describe a bee"}]
RESPONSES = [
    {"item": str(item), "system": text, "response": text} for item in range(3) for text in ("ant bee", "cat")
]
CHECKLIST = [
    {"criterion": "Is right", "weight": 3, "verdict": True},
    {"criterion": "Is short", "weight": 1, "verdict": False},
]
RUBRIC_FORMS = {
    "strings": list,
    "dicts": lambda texts: [{"criterion": text} for text in texts],
    "frame": lambda texts: pl.DataFrame({"criterion": texts}),
    "Rubric": lambda texts: Rubric.of([Criterion(text) for text in texts]),
}
rubric_forms = pytest.mark.parametrize("form", RUBRIC_FORMS.values(), ids=RUBRIC_FORMS)
data_forms = pytest.mark.parametrize(
    "form", [list, pl.DataFrame, voirdire.load], ids=["rows", "frame", "Table"]
)
path_forms = pytest.mark.parametrize("form", [str, Path])


def writer(prompt):
    return json.dumps({"criteria": [{"criterion": "Counts the legs", "quote": "Describe", "importance": 4}]})


def rater(prompt):
    return json.dumps({"ratings": [{"number": 1, "necessity": 1 if "bee" in prompt else 5, "rigidity": 1}]})


def says_last_word(case):
    return case.criterion.split()[-1] in case.response


def headline(report, index=0):
    return report.findings[index].get().value


@data_forms
def test_a_rubric_is_written_from_data_and_no_file_is_made(form):
    report = voirdire.write_rubric(form(TASKS), writer, store=None)
    assert [(each.item, each.text, each.weight) for each in report.rubric.criteria] == [
        ("ant", "Counts the legs", 4),
        ("bee", "Counts the legs", 4),
    ]
    assert report.rubric.prompts == {"ant": "Describe an ant", "bee": "Describe a bee"}
    assert (report.title, report.notes, list(Path().iterdir())) == ("the source", ["Setting: direct."], [])


@path_forms
def test_a_written_rubric_is_also_in_the_report(form, put):
    with Server(writer("")) as server:
        spec = JudgeSpec(model="openai/m", base_url=server.url)
        report = voirdire.write_rubric(form(put("task.md", "Describe an ant")), spec, out=form("r.yaml"))
    assert "Counts the legs" in Path("r.yaml").read_text()
    assert (report.title, report.rubric.criteria[0].quote) == ("task.md", "Describe")
    assert str(report.findings[0].next_step) == 'voirdire.lint_rubric("r.yaml")'


def test_there_is_no_rubric_after_unusable_replies_or_a_dry_run():
    unusable = voirdire.write_rubric(TASKS, lambda _: '{"tool": "outline"}', setting="agent", max_steps=2)
    assert unusable.stopped == "The writer's output was unusable, so there is no rubric."
    assert "(see `max_steps=`)" in unusable.findings[0].summary
    dry = voirdire.write_rubric(TASKS, writer, dry_run=True)
    assert (unusable.rubric, dry.rubric, dry.planned.calls) == (None, None, 2)


@path_forms
def test_rubrics_by_path_need_no_call_store(form, put):
    path = form(put("r.md", "- [x] The answer is good.\n- [ ] Gives the date\n"))
    reports = [voirdire.lint_rubric(path), voirdire.compare_rubrics(path, path), voirdire.score_rubric(path)]
    assert [headline(report) for report in reports] == [0.5, 1, 0.5]
    assert [report.title for report in reports[:2]] == ["r.md", "r.md against r.md"]
    assert reports[0].findings[0].advice.endswith('Silence a code with ignore="CODE".')
    assert (reports[0].usage.cost, reports[0].planned) == (None, None)
    assert [each.name for each in Path().iterdir()] == ["r.md"]


def test_a_dry_run_that_needs_no_call_plans_none(put):
    path = put("r.md", "- Gives the date\n")
    for report in (
        voirdire.lint_rubric(path, dry_run=True),
        voirdire.compare_rubrics(path, path, dry_run=True),
    ):
        assert (report.planned.calls, report.planned.cost, len(report.findings)) == (0, None, 1)


@data_forms
def test_lint_rates_against_data(form, put):
    path = put("r.csv", "item,criterion\nant,Counts the legs\nbee,Counts the legs\n")
    assert (
        "(1 unnecessary)" in voirdire.lint_rubric(path, writer=rater, source=form(TASKS)).findings[0].summary
    )


@data_forms
def test_responses_are_graded_from_data(form, put):
    files = put("a.txt", "Says ant\nSays cat\n"), put("b.txt", "Says ant\nSays bee\nSays cat\nSays dog")
    report = voirdire.compare_rubrics(*files, responses=form(RESPONSES), judge=says_last_word)
    assert report.findings[1].get("generosity").value == pytest.approx(0.5 - 3 / 8)


def test_a_function_matches_criteria(put):
    files = put("a.txt", "Is vegetarian"), put("b.txt", "Has no meat")
    assert headline(voirdire.compare_rubrics(*files, writer=lambda _: '{"matches": [[1, 1]]}')) == 1


def test_a_table_and_a_list_of_files_are_scored(put):
    path = put("t.csv", "item,response,criterion,verdict\n1,a,Is right,met\n2,b,Is right,unmet\n")
    assert [headline(voirdire.score_rubric(graded)) for graded in (voirdire.load(path), [path])] == [0.5, 0.5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: voirdire.write_rubric(TASKS, None), "Name one with `writer=`."),
        (lambda: voirdire.write_rubric(TASKS, 3.14), "not a float"),
        (lambda: voirdire.write_rubric(3.14, writer), "a float cannot be read"),
        (lambda: voirdire.write_rubric(TASKS, writer, distil=True), "distil=True writes the procedure from"),
        (lambda: voirdire.write_rubric(RESPONSES, writer), "the source: holds no instructions"),
        (lambda: voirdire.lint_rubric("r.md", source=pl.DataFrame(TASKS)), "so it needs `writer=`"),
        (lambda: voirdire.compare_rubrics("r.md", "r.md", matcher="model"), 'matcher="model" and `writer=`'),
        (lambda: voirdire.score_rubric("r.md"), "run voirdire.grade() with `rubric=`"),
    ],
)
def test_errors_speak_python(put, call, message):
    put("r.md", "- Gives the date\n")
    with pytest.raises(InputError, match=re.escape(message)):
        call()


class TestRubricsInMemory:
    @rubric_forms
    def test_lint(self, form):
        report = voirdire.lint_rubric(form(["The answer is good.", "Gives the date"]))
        assert (headline(report), report.title, report.inputs[0].name) == (0.5, "the rubric", "the rubric")

    @rubric_forms
    def test_compare(self, form):
        generated, reference = form(["Says ant", "Says cat"]), form(["Says ant", "Says bee"])
        report = voirdire.compare_rubrics(
            generated, reference, ceiling=reference, responses=RESPONSES, judge=says_last_word
        )
        assert report.title == "the generated rubric against the reference rubric"
        assert headline(report) == 0.5
        assert [m.value for m in report.findings[1].metrics if m.name == "generosity"] == [0, 0]

    def test_messages_tell_two_rubrics_apart(self):
        with pytest.raises(InputError, match=r'the generated rubric is for the items "1" and the reference'):
            voirdire.compare_rubrics(*([{"item": item, "criterion": "Says ant"}] for item in "12"))

    @rubric_forms
    def test_examples(self, form):
        prompts = []
        examples = [form(["Names the SECRET"])]
        voirdire.write_rubric(TASKS, lambda text: prompts.append(text) or writer(text), examples=examples)
        assert ["Names the SECRET" in prompt for prompt in prompts] == [True, True]

    def test_a_written_rubric_is_rated_against_its_own_prompts(self):
        rubric = voirdire.write_rubric(TASKS, writer).rubric
        assert "(1 unnecessary)" in voirdire.lint_rubric(rubric, writer=rater).findings[0].summary

    @pytest.mark.parametrize(
        "graded",
        [
            CHECKLIST,
            pl.DataFrame(CHECKLIST),
            Rubric.of([Criterion("Is right", weight=3, verdict="met"), Criterion("Is short", verdict="no")]),
        ],
        ids=["dicts", "frame", "Rubric"],
    )
    def test_a_checklist_is_one_response(self, graded):
        assert voirdire.score_rubric(graded).findings[0].summary == "The score is 0.75 over 2 criteria."

    @data_forms
    def test_rows_of_verdicts_are_scored_as_a_table(self, form):
        rows = [row | {"criterion": "Says ant", "verdict": "ant" in row["response"]} for row in RESPONSES]
        assert "mean score of 6 responses is 0.5" in voirdire.score_rubric(form(rows)).findings[0].summary

    @pytest.mark.parametrize("function", [voirdire.lint_rubric, voirdire.score_rubric])
    def test_a_wrong_type_is_refused(self, function):
        with pytest.raises(InputError, match="float"):
            function(3.14)

    def test_a_graded_tree_is_scored(self):
        tree = node("All", 1, node("Is right", 3, score=1), node("Is short", score=0))
        assert headline(voirdire.score_rubric(tree)) == 0.75

    def test_a_dict_of_columns_is_scored(self):
        columns = {"criterion": ["Is right", "Is short"], "verdict": [True, False]}
        assert headline(voirdire.score_rubric(columns)) == 0.5
