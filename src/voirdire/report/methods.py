"""A paragraph for a paper's methods section, which says what one audit or comparison did and no more."""

from collections.abc import Iterator, Sequence

import polars as pl

from voirdire.checks.probing.alterations import CONTROL, Form
from voirdire.checks.ranking.picking import REWEIGHTED
from voirdire.findings import Finding, JudgeInfo, Status
from voirdire.report import words
from voirdire.report.envelope import Envelope
from voirdire.table.cutoffs import fitted_cutoffs
from voirdire.table.schema import SCORE, SCORE_CUTOFF, Null, has_values, null_reason, was_asked
from voirdire.table.table import Table
from voirdire.text import clipped, counted

_MOST_JUDGES = 3
_KINDS = {
    "function": "a function",
    "panel": "a panel",
    "cascade": "a cascade",
    "simulated": "a simulated judge",
    "recorded": "recorded verdicts",
}
_FORMS = {
    Form.EXACT: "by fixed rules",
    Form.NATURAL: "by a writer model",
    Form.SUPPLIED: "from supplied text",
}
_OUTCOMES = {Status.PASS: "passed", Status.FAIL: "failed", Status.INCONCLUSIVE: "was inconclusive on"}
_NAMES = {"spearman": "Spearman correlation", "auc": "AUC", "excess_auc": "excess AUC"}
# By the mark that such a verdict's rationale starts with, which a saved table keeps too.
_TOO_LONG = {
    "in parts": r"^\[(?:In|From the findings on) \d+ parts",
    "after shortening": r"^\[On a shortened response\]",
}


def methods_paragraph(report: Envelope, table: Table, items_before_sampling: int) -> str:
    """Return the paragraph for an audit of `table`."""
    ran = [finding for finding in report.findings if finding.status is not Status.SKIPPED]
    if not ran:
        return ""
    sentences = [
        f"We audited {_judges(report.judges)} with {_tool(report)}.",
        *_data(table, items_before_sampling),
        *_cutoffs(table, ran),
        *_labels(table),
        *_probes(table),
        "Intervals are 95%, and treat the item as the unit of sampling.",
        *_results(ran, len(report.judges)),
        *_ranking(ran),
        *_correction([finding for finding in ran if finding.check == "ranking"], table),
    ]
    return _paragraph(sentences, report)


def comparison_paragraph(report: Envelope, table: Table, items_before_sampling: int) -> str:
    """Return the paragraph for a comparison of the two versions in `table`."""
    ran = [finding for finding in report.findings if finding.status is not Status.SKIPPED]
    if not ran:
        return ""
    graded = [info for info in report.judges if any(finding.judge == info.name for finding in ran)]
    together = f", which hold for all {len(report.findings)} comparisons at once" * (len(report.findings) > 1)
    sentences = [
        f"We compared two versions on the cases that both had, with {_tool(report)} and {_judges(graded)}.",
        *_data(table, items_before_sampling),
        *_cutoffs(table, ran),
        *_labels(table),
        "Scores were rescaled to a top of 1 and paired by item. Differences are new minus old, with 95% t "
        f"intervals over items and a continuity correction{together}.",
        *_correction(ran, table),
    ]
    for finding in ran[:_MOST_JUDGES]:
        subject = f'For "{clipped(finding.judge or "", 80)}" on the {finding.scale} scale: ' * (len(ran) > 1)
        sentences.append(subject + finding.summary)
    if rest := ran[_MOST_JUDGES:]:
        sentences.append(f"The report has {counted(len(rest), 'more comparison')}.")
    return _paragraph(sentences, report)


def _paragraph(sentences: Sequence[str], report: Envelope) -> str:
    stopped = ["The run stopped early, so these results are partial."] * bool(report.stopped)
    return words.printable(" ".join([*sentences, *stopped]))


def _tool(report: Envelope) -> str:
    return f"voirdire {report.version} (seed {report.seed})"


def _listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if parts[1:] else parts[0]


def _judge(info: JudgeInfo) -> str:
    prompt = {True: " with our own prompt", False: " with voirdire's built-in prompt", None: ""}
    kind = f"{info.model}{prompt[info.own_prompt]}" if info.kind == "model" else _KINDS.get(info.kind)
    details = [kind, info.sha256 and f"fingerprint {info.sha256[:12]}"]
    return f'"{clipped(info.name, 80)}" ({", ".join(filter(None, details))})'


def _judges(judges: Sequence[JudgeInfo]) -> str:
    if not 0 < len(judges) <= _MOST_JUDGES:
        return counted(len(judges), "judge") if judges else "the labels"
    return f"the judge{'s' * (len(judges) > 1)} {_listed([_judge(each) for each in judges])}"


def _data(table: Table, items_before_sampling: int) -> Iterator[str]:
    items = counted(table.item_count, "item")
    if items_before_sampling > table.item_count:
        items += f", drawn at random from {items_before_sampling:,}"
    systems = pl.concat(table.cases[column].unique() for column in ("system", "system_a", "system_b"))
    count = systems.drop_nulls().n_unique()
    scales = [f"{scale} scores" if scale.kind == "numeric" else f"{scale} verdicts" for scale in table.scales]
    yield (
        f"The data held {counted(table.cases.height, 'case')} on {items}"
        f"{f', from {count:,} systems' * (count > 1)}, with {_listed(scales)}."
    )
    asked = table.verdicts.select("verdict", "error", "trial").filter(was_asked())
    if (trials := asked["trial"].n_unique()) > 1:
        yield f"Verdicts came from {trials:,} trials."
    abstained = asked.filter(null_reason() == str(Null.ABSTAINED)).height
    if unusable := asked["verdict"].null_count() - abstained:
        yield f"Unusable verdicts numbered {unusable:,} of {asked.height:,}."
    if abstained:
        yield f"A judge abstained on {abstained:,} of {counted(asked.height, 'verdict')}."
    for how, mark in _TOO_LONG.items():
        if marked := int(table.verdicts["rationale"].str.contains(mark).sum()):
            yield f"For {counted(marked, 'verdict')}, the response was too long and was graded {how}."


def _cutoffs(table: Table, ran: Sequence[Finding]) -> Iterator[str]:
    if table.has(SCORE_CUTOFF) and has_values(table.verdicts, SCORE):
        given = table.cases.select(pl.col(SCORE_CUTOFF).max()).item()
        yield f"Scores became binary verdicts at a cut-off of {given}."
    if fitted := fitted_cutoffs(table):
        at = [f'{cutoff:g} for "{clipped(judge, 80)}"' for judge, cutoff in fitted.items()]
        validated = any(f.check == "agreement" and "cross-validated" in f.summary for f in ran)
        yield (
            "Scores became binary verdicts at a cut-off that was not set in advance, but fitted to the "
            f"labels as far as they allowed{f' ({_listed(at)})' * (len(at) <= _MOST_JUDGES)}"
            f"{'; for agreement, it was cross-validated by item' * validated}."
        )


def _labels(table: Table) -> Iterator[str]:
    """Nothing in a table says whether people or a model gave the labels, so neither is claimed."""
    labels = table.labels
    if labels.is_empty():
        yield "There were no reference labels."
        return
    cases, annotators = labels["case"].n_unique(), labels["annotator"].drop_nulls().n_unique()
    items = table.clusters.gather(labels["case"]).n_unique()
    who = f" from {counted(annotators, 'annotator')}" * (annotators > 1)
    yield f"Reference labels{who} covered {counted(cases, 'case')} on {counted(items, 'item')}."
    if cases < labels.height:
        yield "Several labels on one case were combined by plurality, or for scores by their mean."
    if (labels["label_probability"] < 1).any():
        yield "Labelled cases were weighted by the inverse of their probability of being picked."


def _probes(table: Table) -> Iterator[str]:
    rows = table.probes.filter(
        pl.col("probe") != CONTROL, pl.col("discarded").is_null(), pl.col("verdict").is_not_null()
    )
    if rows.height:
        made = [how for form, how in _FORMS.items() if form in rows["form"]]
        yield (
            f"Probes gave {counted(rows.height, 'usable verdict')} on cases that were asked again or altered"
            f"{f' {_listed(made)}' if made else ''}; their intervals allow for early stopping."
        )


def _results(ran: Sequence[Finding], audited: int) -> Iterator[str]:
    decided = [finding for finding in ran if finding.status in _OUTCOMES]
    judges = list(dict.fromkeys(finding.judge for finding in decided))
    if (count := sum(judge is not None for judge in judges)) > _MOST_JUDGES:
        checks = _listed(list(dict.fromkeys(words.spaced(finding.check) for finding in decided)))
        failed = {finding.judge for finding in decided if finding.status is Status.FAIL} - {None}
        yield f"We checked {checks}; {len(failed):,} of the {count:,} judges failed at least one check."
        return
    several_scales = len({finding.scale for finding in decided}) > 1
    for judge in judges:
        subject = "The data" if judge is None else f'"{clipped(judge, 80)}"' if audited > 1 else "The judge"
        for status, verb in _OUTCOMES.items():
            own = [_result(f, several_scales) for f in decided if (f.judge, f.status) == (judge, status)]
            if own:
                yield f"{subject} {verb} {_listed(own)}."


def _result(finding: Finding, with_scale: bool) -> str:
    name = words.spaced(finding.check) + f" on the {finding.scale} scale" * with_scale
    if (metric := finding.get()) is None or metric.value is None:
        return name
    places = words.decimals_for(metric, finding.threshold)
    interval = words.interval_text(metric.low, metric.high, places)
    value = f"{_NAMES.get(metric.name, words.spaced(metric.name))} {words.number(metric.value, places)}"
    required = words.requirement(finding)
    parts = [value, interval and f"interval {interval}", required and f"needing {required}"]
    return f"{name} ({', '.join(filter(None, parts))})"


def _ranking(ran: Sequence[Finding]) -> Iterator[str]:
    rankings = [finding for finding in ran if finding.check == "ranking"]
    if rankings and (left_out := rankings[0].get("criteria_left_out")) and left_out.value:
        yield f"The ranking left out {counted(left_out.value, 'flagged criterion', 'flagged criteria')}."


def _correction(findings: Sequence[Finding], table: Table) -> Iterator[str]:
    if not any(m.name == "corrected_score" and m.value is not None for f in findings for m in f.metrics):
        return
    if table.labels["case"].n_unique() == table.cases.height:
        yield "Since every case was labelled, corrected scores are those of the labels."
        return
    yield (
        "Scores were corrected with the labels by prediction-powered inference, which assumes "
        "that labelled cases were picked at random."
    )
    if any(REWEIGHTED in note for finding in findings for note in finding.notes):
        yield "They visibly were not, and were reweighted to match all cases, so a bias may remain."
