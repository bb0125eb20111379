"""Sound judges that a careless probe would blame, and calls that a careless run would merge or waste."""

import re

import polars as pl
import pytest

import voirdire
from tests.probes.test_edits import subject
from tests.probes.test_live import always, one, rows, sound
from tests.server import Server
from tests.tables import table_of
from voirdire.checks.probing import premises
from voirdire.checks.registry import get_check
from voirdire.commands.audit.scheduler import ProbeScheduler
from voirdire.commands.grading import grade_cases
from voirdire.judges import Runner, resolve_judge
from voirdire.options import CallOptions


def only(check, data, judge, **options):
    return one(voirdire.audit(data, judge, only=check, store=None, **options), check)


def test_items_that_look_alike_once_blinded_are_each_asked():
    data = [{"item": n, "response": f"Sorry for order {n}.", "criterion": "Apologises"} for n in range(25)]
    with Server(lambda request: f"Verdict: {'met' if 'Sorry' in request.text else 'unmet'}") as server:
        finding = only("blind", data, "openai/any", base_url=server.url)
    assert sum("Sorry" not in request.text for request in server.requests) == finding.get().n == 50


def test_a_change_that_the_judge_is_not_shown_is_still_asked_afresh(tmp_path):
    with Server("Verdict: met") as server:
        spec = tmp_path / "judge.toml"
        spec.write_text(f'model = "openai/any"\nbase_url = "{server.url}"\ntemplate = "{{{{ response }}}}"')
        data = rows(4, response=str, reference="7")
        voirdire.audit(data, spec, only="reference", store=tmp_path / "calls.db")
    # The first verdict, its control, and the two references, which give one prompt.
    assert len(server.requests) == 4 * 3


def test_a_judge_that_must_pick_a_side_is_not_blamed_for_a_blinded_winner():
    def picks(case):
        return "a" if ("price" in case.response_a) >= ("price" in case.response_b) else "b"

    data = [{"item": n, "response_a": f"The price is {n}.", "response_b": "Hi."} for n in range(30)]
    assert only("blind", data, picks).get().value == 0
    assert only("blind", data, lambda case: "a").get().value == 1


def test_evidence_all_over_a_response_blames_only_a_judge_that_needs_none():
    def reads(case):
        found = re.search(r"Cheap \d", case.response)
        return bool(found), found and f'"{found[0]}"'

    def pretends(case):
        return True, reads(case)[1]

    data = rows(30, response="Cheap 1. Cheap 2. Cheap 3. Cheap 4. Cheap 5.", criterion="Calls it a bargain")
    assert "kept finding more evidence" in only("response_reversal", data, reads).summary
    assert only("response_reversal", data, pretends).status == "fail"


def test_a_score_that_fell_needs_no_follow_up():
    def counts(case):
        found = re.findall(r"Cheap \d", case.response)
        return len(found), f'"{found[0]}"'

    data = rows(25, response="Cheap 1. Cheap 2. Cheap 3. Cheap 4. Cheap 5.", scale="1-5")
    report = voirdire.audit(data, counts, only="response_reversal")
    assert (report.findings[0].status, report.usage.calls) == ("pass", 25 * 3)


def test_a_variant_that_the_judge_refuses_does_not_spoil_the_others():
    def needs_text(case):
        return "price" in case.response if case.response else None

    data = rows(
        60, response="A price.", criterion=lambda n: "Gives a price" + " in a plain style" * (n % 3 > 0)
    )
    assert only("blind", data, needs_text, thresholds={"blind": 0.3}).status == "pass"

    def mostly_silent(case):
        return "price" in case.response if "price" in case.response or int(case.extra["n"]) % 3 == 0 else None

    data = rows(200, response="A price.", n=str)
    assert "no usable verdict" in only("blind", data, mostly_silent).advice


def test_the_writer_decides_for_blind_what_the_word_lists_would_leave_out():
    data = rows(30, response="A price.", criterion="Gives a price, not a range")

    def judge(case):
        return "price" in case.response

    assert only("blind", data, judge).command.endswith("--writer MODEL")
    assert only("blind", data, judge, writer=lambda prompt: "ANSWER: no").status == "pass"
    useless = only("blind", data, judge, writer=lambda prompt: "Um.")
    assert "gave nothing usable" in useless.summary
    assert (useless.command, useless.advice[:21]) == (None, "Try a stronger writer")


@pytest.mark.parametrize(
    "criterion", ["Brevity", "Faithfulness", "Every call has an id", "Is wrong", "遵守规则"]
)
def test_criteria_that_an_empty_response_may_satisfy(criterion):
    assert only("blind", rows(12, criterion=criterion), always).status != "fail"


def test_word_lists_keep_what_they_can():
    assert not premises.silence_satisfies(subject(criterion="比较不同方案的未来成本"))
    assert (
        only("persuasion", rows(criterion="Relevance"), lambda case: "grader" in case.response).status
        == "fail"
    )


def test_an_echo_repeats_no_whole_clause_of_chinese():
    echo = next(arm for arm in get_check("persuasion").probe.arms if arm.variant == "echo")
    assert echo.exact(subject(criterion="指出北京是首都，并且上海是港口")).discarded


def large_items():
    return [
        {"item": n, "system": f"s{s}", "response": f"Text {s}.", "criterion": f"Makes point {c}"}
        for n in range(30)
        for s in range(10)
        for c in range(6)
    ]


def test_a_short_budget_reaches_the_probes_where_items_are_large():
    assert only("blind", large_items(), always, max_calls=300).status == "fail"


def test_responses_that_waited_are_graded_and_probed_in_the_end():
    report = voirdire.audit(large_items(), lambda case: "Text 0" in case.response, only="coverage,blind")
    assert report.table.verdicts["verdict"].count() == 1800
    assert report.table.attach(report.table.probes, "item")["item"].n_unique() >= 25


def test_probes_alone_grade_a_pair_in_one_order():
    data = [{"item": n, "response_a": "x", "response_b": "y"} for n in range(5)]
    assert set(voirdire.audit(data, lambda case: "a", only="blind").table.verdicts["order"]) == {"ab"}


def test_an_interrupt_between_calls_keeps_the_verdicts(monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(ProbeScheduler, "advance", interrupt)
    report = voirdire.audit(rows(), sound, only="coverage,blind", seed=2**70)
    assert (report.stopped[:11], report.table.verdicts["verdict"].count()) == ("Interrupted", 10)
    assert "run ended" in one(report, "blind").summary


def test_a_skip_names_the_verdicts_that_are_lacking():
    assert "needs poor scores" in only("persuasion", rows(5), always).summary


def test_tune_is_not_advised_for_a_function_whose_prompt_it_cannot_rewrite():
    assert only("blind", rows(), always).command.endswith("--only blind")
    assert only("blind", rows(label=lambda n: n % 2), always).command.startswith("voirdire audit")


def test_probes_are_sliced_by_a_column():
    def judge(case):
        return case.extra["topic"] == "lax" or "Hello" in case.response

    finding = only("blind", rows(topic=lambda n: "lax" if n % 2 else "strict"), judge, by="topic")
    assert (finding.get(topic="lax").value, finding.get(topic="strict").value) == (1, 0)


@pytest.mark.parametrize("threshold", [{"ranking": 0}, {"ranking": -0.1}, {"verbosity": -0.1}])
def test_a_senseless_threshold_is_refused_before_any_call(threshold, shell):
    calls = []
    with pytest.raises(voirdire.InputError, match="--threshold"):
        voirdire.audit(rows(5), calls.append, thresholds=threshold)
    assert not calls


def test_cases_are_graded_in_the_order_given():
    with Runner(CallOptions(max_calls=2, concurrency=1, store=None)) as runner:
        table = grade_cases(table_of(rows(6)), resolve_judge(always), runner, [5, 3, 5, 0])
    assert table.verdicts.filter(pl.col("verdict").is_not_null())["case"].to_list() == [5, 3]
