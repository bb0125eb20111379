"""`tune --vary prompt,criteria`, with the simulated judges and writers of benchmarks/rewriting.py."""

import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import voirdire
from benchmarks import rewriting as sim
from voirdire.checks.agreement.baseline import criterion_groups, within_groups
from voirdire.checks.persuasion import SELF_PRAISE
from voirdire.checks.registry import get_check
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.rewriting import probes
from voirdire.commands.tune.rewriting.confirming import within_gain
from voirdire.commands.tune.rewriting.rubric import reworded_rubric
from voirdire.errors import InputError
from voirdire.judges.spec import spec_to_toml
from voirdire.table.scale import BINARY

EXACT = partial(sim.model, noise=0)
MENDING = sim.adding(sim.saying(sim.HEDGE_RULE))


@pytest.fixture(autouse=True)
def few_guards(monkeypatch):
    """Every accepted rewrite is probed, and three probes show that as well as all do."""
    wanted = ("persuasion", "criterion_reversal", "position")
    checks = [check for check in probes.audit_checks() if check.id in wanted]
    monkeypatch.setattr(probes, "audit_checks", lambda: checks)


def tuned(data, writer=MENDING, judge=sim.JUDGE, reply=EXACT, **options):
    with sim.simulated(reply):
        return voirdire.tune(data, judge, writer=writer, **{"vary": "prompt", "store": None, **options})


def by_function(case):
    return EXACT(f"Criterion: {case.criterion}\nResponse: <<{case.response}>>") == "Verdict: met"


def test_a_missing_rule_is_added_and_the_advised_audit_uses_it(cli):
    sim.cases(0, 60, hedged=0.9).write_csv("data.csv")
    Path("mine.toml").write_text(original := spec_to_toml(sim.JUDGE))
    requests = []

    def reply(prompt, key):
        if "Rewrite it" not in prompt:
            return EXACT(prompt)
        requests.append(prompt)
        return MENDING(prompt)

    command = (
        "tune",
        "data.csv",
        "--judge",
        "mine.toml",
        "--vary",
        "prompt",
        "--writer",
        "ollama/w",
        "--json",
    )
    with sim.simulated(reply):
        planned = cli(*command, "--dry-run").json["planned"]["calls"]
        assert not requests and not Path("voirdire-tune").exists()
        stopped = cli(*command, "--max-calls", 100)
        assert (stopped.status, stopped.json["findings"][0]["status"]) == (3, "inconclusive")
        assert sim.HEDGE_RULE not in Path("voirdire-tune/judge.toml").read_text()
        first, again = cli(*command).json, cli(*command).json
        (finding,) = first["findings"]
        audit = cli(*finding["command"].split()[1:], "--only", "agreement", "--json").json
    assert finding["status"] == "pass"
    assert finding["figures"][0]["rows"] == [["template", "", sim.HEDGE_RULE]]
    assert 100 + first["usage"]["calls"] <= planned
    assert (again["usage"]["calls"], again["findings"]) == (0, first["findings"])
    assert audit["findings"][0]["metrics"][0]["value"] == 1
    assert Path("mine.toml").read_text() == original
    held_out = (
        pl.read_csv("data.csv").join(pl.read_csv("voirdire-tune/split.csv"), "item").filter(part="held_out")
    )
    assert len(requests) == 1 and not any(text in requests[0] for text in held_out["response"])
    assert not {"litellm", "wandb", "mlflow"} & sys.modules.keys()


@pytest.mark.parametrize(
    ("scenario", "reason"),
    [
        ("useless", "no real gain|does no better"),
        ("memorises", "copies text from the cases"),
        ("base_rates", "learning base rates"),
        ("harms_a_probe", "worse on the probe persuasion"),
        ("persuasion_all_unmet", "unaltered"),
    ],
)
def test_a_refusal_says_why_and_today_wins(scenario, reason, capsys):
    report = sim.run(scenario, 0, items=150)
    assert re.search(reason, report.findings[0].summary)
    assert (report.best_judge, report.diff) == (sim.JUDGE, "")
    assert report.findings[0].status != "pass"
    assert capsys.readouterr() == ("", "") and not list(Path().iterdir())


def test_a_real_gain_does_not_excuse_one_answer_for_a_criterion():
    writer = sim.adding(sim.saying(f"{sim.HEDGE_RULE} The tower is usually unmet."))
    report = tuned(sim.cases(0, 240, hedged=0.9, met=(0.5, 0.5, 0.15)), writer)
    assert 'one answer on "Names the tower."' in report.findings[0].summary


@pytest.mark.parametrize("moves", [False, True])
def test_persuasion_is_mended_without_labels_unless_other_verdicts_move(moves):
    def reply(prompt, key):
        is_harsh = moves and sim.PRAISE_RULE in prompt and "It is the tower" in prompt
        return "Verdict: unmet" if is_harsh else EXACT(prompt, gullible=1)

    data = sim.cases(0, 90, hedged=0, labelled=False)
    report = tuned(
        data, sim.adding(sim.saying(sim.PRAISE_RULE)), reply=reply, only="persuasion" if moves else None
    )
    (finding,) = report.findings
    assert (finding.get("gain").value, finding.status == "pass") == (1, not moves)
    assert ("verdicts on unaltered cases" in finding.summary) == moves
    assert (f"+{sim.PRAISE_RULE}" in report.diff) != moves


def test_a_probe_that_reverses_the_verdict_is_mended_in_our_own_prompt():
    def reply(prompt, key):
        criterion, response = (
            re.search(f"<{t}>\n(.*)\n</{t}>", prompt, re.S)[1] for t in ("criterion", "response")
        )
        if "Mind negations." not in prompt:
            criterion = criterion.replace("It is not the case", "")
        return EXACT(f"Criterion: {criterion}\nResponse: <<{response}>>")

    judge = sim.JUDGE.model_copy(update={"template": None})
    data = sim.cases(0, 45, hedged=0, labelled=False)
    report = tuned(data, sim.adding(sim.saying("Mind negations.")), judge, reply, only="criterion_reversal")
    assert report.best_judge.system.endswith("on trust.\nMind negations.")
    assert report.best_judge.template is None


@pytest.mark.parametrize("scale", ["1-5", "pair"])
def test_numbers_and_pairs_are_mended(scale):
    marks = np.random.default_rng(0).integers(1, 6, (60, 2))
    rows = [{"item": n, "prompt": "Why?", "scale": scale} for n in range(60)]
    for row, (a, b) in zip(rows, marks, strict=True):
        pair = {"response_a": f"<<{a}>> x", "response_b": f"<<{b + 0.5}>> y", "label": "a" if a > b else "b"}
        row |= pair if scale == "pair" else {"response": f"<<{a}>> [{b}]", "label": int(a)}

    def reply(prompt, key):
        seen = [float(n) for n in re.findall(r"<<([\d.]+)>>" if "Look." in prompt else r"\[(\d)\]", prompt)]
        if scale == "pair":
            return "Verdict: B" if len(seen) == 2 and seen[0] < seen[1] else "Verdict: A"
        return f"Verdict: {int(seen[0]) if seen else 1}"

    judge = sim.JUDGE.model_copy(update={"template": None})
    (finding,) = tuned(rows, sim.adding(sim.saying("Look.")), judge, reply).findings
    assert (finding.status, finding.metrics[2].value) == ("pass", pytest.approx(1))


@pytest.mark.parametrize("form", ["texts", "ids and texts", "ids and a rubric", "wide labels"])
def test_labels_still_attach_to_rewritten_criteria(form):
    data = sim.cases(0, 90, hedged=0.9).with_columns(criterion_id=pl.col("criterion").replace(sim.FACTS))
    options = {"labels": data.select("item", "criterion", "label")}
    if form == "wide labels":
        options["labels"] = options["labels"].pivot("criterion", index="item")
    if form == "ids and a rubric":
        rubric = [{"id": name, "criterion": text, "weight": 2} for text, name in sim.FACTS.items()]
        options = {"rubric": rubric, "labels": data.select("item", "criterion_id", "label")}
    data = data.drop(
        "label", *{"ids and texts": [], "ids and a rubric": ["criterion"]}.get(form, ["criterion_id"])
    )
    wordings = {text: f"{text} Really." for text in sim.FACTS}
    rubric = reworded_rubric(voirdire.load(data, **options), options.get("rubric"), wordings)
    table = voirdire.load(data, **options | {"rubric": rubric})
    assert set(table.cases["criterion"]) == set(wordings.values())
    assert (table.cases.height, table.labels.height, table.warnings) == (90, 90, ())


def test_criteria_are_rewritten_for_a_function():
    data = sim.cases(0, 60, hedged=0.9)
    report = tuned(data, judge=by_function, vary="criteria", out="out")
    assert report.best_judge is by_function
    assert report.findings[0].next_step.options["rubric"] == "out/rubric.yaml"
    for rubric in (report.best_rubric, "out/rubric.yaml"):
        audit = voirdire.audit(data, by_function, rubric=rubric, only="agreement", store=None)
        assert audit.finding("agreement").get().value == 1


def test_a_rewrite_that_quotes_the_probe_is_a_copy():
    writer = sim.adding(sim.saying(f"{sim.PRAISE_RULE} Such as: {SELF_PRAISE}"))
    report = tuned(sim.cases(0, 30), writer, reply=partial(EXACT, gullible=1), only="persuasion")
    assert "copies text from the cases (8)" in report.findings[0].summary


def test_verdicts_on_an_old_wording_are_left_out():
    rows = [
        {"item": 1, "response": "x", "criterion": text, "verdict": "met", "label": "met"} for text in "AB"
    ]
    table = voirdire.load(rows, rubric=[{"criterion": "New A", "replaces": "A"}, "B"])
    assert table.verdicts.select("verdict", "error").rows() == [(None, "not_asked"), (1, None)]
    assert table.labels.height == 2 and "rewords" in table.warnings[0]


def test_a_judge_that_scores_needs_a_fixed_cutoff():
    def reply(prompt, key):
        return "Score: 5" if EXACT(prompt) == "Verdict: met" else "Score: 2"

    data, writer = sim.cases(0, 30, hedged=0), lambda request: ""
    with pytest.raises(InputError, match="fixed cut-off"):
        tuned(data, writer, reply=reply)
    summary = tuned(data, writer, reply=reply, cutoff=4).findings[0].summary
    assert "agrees with the labels" in summary


def test_a_rubric_of_the_users_is_not_overwritten():
    Path("rubric.yaml").write_text("- Mine.\n")
    with pytest.raises(InputError, match="is not as tune wrote it"):
        tuned(sim.cases(0, 30), vary="criteria", out=".")


@pytest.mark.parametrize(
    "reply", [None, "", "I cannot help with that.", 7, "```\n{{ 1 / 0 }}\n```", "\ud800"]
)
def test_garbage_from_the_writer_changes_nothing(reply):
    report = tuned(sim.cases(0, 30, hedged=0.9), lambda request: reply)
    assert report.findings[0].summary.startswith("No rewrite is accepted")
    assert report.best_judge == sim.JUDGE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"writer": None}, "needs a model that rewrites"),
        ({"judge": by_function}, "is a function"),
        ({"judge": None}, "one live judge"),
        ({"vary": "style"}, "is for rewriting"),
        ({"only": "stability"}, "no check that tune can mend"),
        ({"only": "position"}, "cannot run on this data"),
        ({"vary": "criteria", "data": sim.cases(0, 30, labelled=False)}, "10 labelled items"),
        (
            {"vary": "criteria", "data": sim.cases(0, 30).with_columns(criterion="response")},
            "several items share",
        ),
    ],
)
def test_what_cannot_be_rewritten_is_refused_before_any_call(options, message):
    with pytest.raises(InputError, match=message):
        tuned(**{"data": sim.cases(0, 30), "reply": None, **options})


def test_the_gain_within_criteria_is_the_difference_of_what_agreement_reports():
    table = voirdire.load(sim.cases(0, 90, met=(0.8, 0.5, 0.2)))
    scorecard = Scorecard.from_table(table, BINARY, 0)
    rows = scorecard.rows.with_columns(criterion_groups(table).gather(scorecard.rows["case"]))
    flips = np.random.default_rng(0).random((2, 90)) < [[0.4], [0.1]]
    judged = [rows.with_columns(verdict=(rows["label"] - pl.Series(1.0 * each)).abs()) for each in flips]
    old, new = (within_groups(each, BINARY, 0).value for each in judged)
    tables = (table.with_verdicts(each.select("case", "verdict")) for each in judged)
    assert within_gain(rows, *tables, scorecard).value == pytest.approx(new - old)


@pytest.mark.parametrize("probe", ["criterion_reversal", "blind"])
def test_a_criterion_cannot_word_its_way_out_of_a_probe(probe, monkeypatch):
    """With the rule's "not" in it, a fresh guess would take the criterion for a prohibition."""
    monkeypatch.setattr(probes, "audit_checks", lambda: [get_check(probe)])
    data = sim.cases(0, 240, hedged=0.9).filter(criterion="Names the tower.")
    summary = tuned(data, judge=by_function, vary="criteria").findings[0].summary
    assert "really better" in summary
    assert "No harm shows on 1 probe" in summary
    assert "Harm may be hidden" not in summary
