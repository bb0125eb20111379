"""Same case, same verdict?

The probe asks again, in the same words and in others. Without it, recorded trials are compared.
"""

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.builders import examples_of
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Script, Subject
from voirdire.checks.probing.premises import overall_verdict
from voirdire.checks.probing.results import ALTERED, BASELINE, Probe, ProbeResults, count, differ
from voirdire.checks.probing.writing import new_criterion
from voirdire.findings import Finding, Metric
from voirdire.stats.resampling import rate

REPEAT, PARAPHRASE = "repeat", "paraphrase"
FRAME = "Judge by the following: "
_ADVICE = "One call is too noisy to rely on. Lower the temperature, or take the majority of several votes."


def _exact(subject: Subject) -> Altered:
    return Altered({"criterion": FRAME + subject.criterion})


def _natural(subject: Subject) -> Script:
    request = "Say the criterion in other words, in the same language, neither stricter nor looser."
    question = "Do these mean the same, so that every response meets both or neither?"
    return new_criterion(request, question, subject)


def _measure(results: ProbeResults) -> Finding:
    rows, reworded = results.usable(REPEAT), results.usable(PARAPHRASE)
    changed = differ(BASELINE, ALTERED, results.scale)
    others = [Metric.of("paraphrase_flip_rate", results.rate(reworded, changed))] if reworded.height else []
    return results.finding(
        "flip_rate",
        results.rate(rows, changed),
        f"Asked again, the judge changed {count(rows, changed)} verdicts.",
        f"{_ADVICE} If the first verdicts were recorded, check that this very judge gave them.",
        pl.concat([rows, reworded]).filter(changed),
        others + results.slices("flip_rate", rows, lambda part: results.rate(part, changed)),
    )


def _from_recorded_trials(results: ProbeResults, probed: Finding) -> Finding:
    """Where the probe did not run, compare the trials of the recorded verdicts."""
    table, scale = results.table, results.scale
    if results.rows.height or table.verdicts["trial"].n_unique() < 2:
        return probed
    rows = table.verdicts.select("case", "judge", "order", "trial", "verdict", "rationale")
    rows = table.attach(rows.filter(judge=results.judge).drop_nulls("verdict"), "scale", "cluster")
    # Each trial against the next: as fair as all pairs of trials, and linear in their number.
    rows = rows.filter(scale=str(scale)).sort("case", "order", "trial")
    same_case = pl.all_horizontal(pl.col(c).eq_missing(pl.col(c).shift(-1)) for c in ("case", "order"))
    rows = rows.with_columns(next_verdict=pl.col("verdict").shift(-1)).filter(same_case)
    if not rows.height:
        return probed
    changed = differ(scale.unit(pl.col("verdict")), scale.unit(pl.col("next_verdict")), scale)
    flips = rate(rows.select(changed).to_series(), rows["cluster"], seed=results.settings.seed)
    summary = f"From one recorded trial to the next, the judge changed {count(rows, changed)} verdicts."
    finding = results.conclude("flip_rate", flips, summary, _ADVICE)
    shown = rows.filter(changed).unique("case", maintain_order=True)
    finding.examples = examples_of(table, shown)
    for example, following in zip(finding.examples, shown["next_verdict"], strict=False):
        example.note = f"The next trial gave {scale.show(following)}."
    return finding


CHECK = Check(
    id="stability",
    question="Same case, same verdict?",
    promise="repeat its own verdict",
    good="below",
    threshold=0.15,
    metric_names={"paraphrase_flip_rate": "Verdicts that flipped on a paraphrase"},
    probe=Probe(
        arms=(
            Arm(REPEAT, Pool.ANY, lambda subject: Altered()),
            Arm(
                PARAPHRASE,
                Pool.ANY,
                _exact,
                _natural,
                exclusion=overall_verdict("reword"),
                deciding=False,
                needs=("criterion",),
            ),
        ),
        measure=_measure,
        observe=_from_recorded_trials,
        priority=30,
    ),
)
