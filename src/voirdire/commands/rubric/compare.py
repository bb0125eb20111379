"""`rubric compare`: match the criteria of two rubrics, and grade the same responses with both.

The first gives the `rubric_match` finding, which `overlap` builds. The second, the extrinsic test, gives a
`rubric_extrinsic` finding for each judge.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from voirdire import formats
from voirdire.checks.builders import metrics_of, skipped
from voirdire.commands.rubric import matching, overlap
from voirdire.commands.rubric.inputs import as_path, load_rubric, load_table, report_with_plan
from voirdire.commands.rubric.matching import ItemCriteria, Matching
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import Chart, Figure, Finding, Listing, Metric, Point, Series, Status
from voirdire.judges import Judge, Runner, Task
from voirdire.options import Options, ReadOptions
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.stats.agreement import numeric_agreement
from voirdire.stats.estimate import Estimate, drop_interval_if_one_item
from voirdire.stats.resampling import rate
from voirdire.stats.stratified import mean_item_correlation
from voirdire.table.build import build_table
from voirdire.table.rubric import Rubric
from voirdire.table.schema import was_asked
from voirdire.table.scoring import RESPONSE_KEY, response_scores
from voirdire.table.source import Source
from voirdire.table.table import Table
from voirdire.table.view import cases_at, item_order, require_gradable
from voirdire.text import counted, listed

_EXTRINSIC = "rubric_extrinsic"
_FEWEST = 3
_MOST_POINTS = 1000
_MOST_PAIRS = 100_000_000
# Items are graded in batches under every rubric, so that a run cut short has some with all their scores.
_ITEMS_PER_BATCH = 10


def compare(run: Run, generated: Any, reference: Any) -> Report:
    options = run.options
    run.save_to(options.out)
    threshold = run.thresholds([overlap.CHECK]).get(overlap.CHECK)
    matcher = _choose_matcher(options)
    given = {"generated": generated, "reference": reference}
    if options.ceiling is not None:
        given["ceiling"] = options.ceiling
    rubrics = {side: load_rubric(run, each, f"the {side} rubric") for side, each in given.items()}
    run.notes += dict.fromkeys(note for rubric in rubrics.values() for note in rubric.notes)
    tables = {}
    if run.judges:
        # Whatever can be refused is refused before the first call.
        run.runner.check(run.judges)
        tables = _response_tables(run, {side: as_path(each) or rubrics[side] for side, each in given.items()})
    findings = [_match_finding(run, rubrics, matcher, threshold)]
    for judge in run.judges:
        run.judge_infos.append(judge.info())
        scores = _grade_responses(run, tables, judge)
        if not options.dry_run:
            findings.append(_extrinsic_finding(judge.name, scores, options.seed))
    names = [str(as_path(given[side]) or rubrics[side].name) for side in ("generated", "reference")]
    return report_with_plan(run, findings, " against ".join(names))


def _choose_matcher(options: Options) -> str:
    matcher = options.matcher or (
        "embeddings" if options.embeddings else "model" if options.writer else "lexical"
    )
    responses, writer = option("responses"), option("writer")
    if (options.responses is not None) != bool(options.judge):
        raise InputError(
            f"{responses} and {option('judge')} go together. The model that matches criteria is {writer}."
        )
    if (matcher == "model") != bool(options.writer):
        raise InputError(
            f"{option('matcher', 'model')} and {writer} go together: the writer is the model that matches."
        )
    if options.embeddings and matcher != "embeddings":
        raise InputError(
            f"{option('matcher', matcher)} does not use {option('embeddings')}. Leave one of them out."
        )
    if options.similarity is not None and (matcher == "model" or options.similarity > 1):
        raise InputError(
            f"{option('similarity')} must be above 0 and at most 1, and is for the lexical and embeddings "
            "matchers."
        )
    if options.sample and options.responses is None:
        raise InputError(
            f"{option('sample')} limits the items whose responses are graded, so it needs {responses}."
        )
    return matcher


def _pair_items(ours: Rubric, theirs: Rubric, run: Run) -> list[ItemCriteria]:
    pairings = matching.common_items(ours, theirs)
    if not pairings:
        raise InputError(
            f"{ours.name} is for the items {listed(ours.items, 3)} and {theirs.name} for "
            f"{listed(theirs.items, 3)}, with none in common. Use the same item ids in both."
        )
    if any(len(pairing.generated) * len(pairing.reference) > _MOST_PAIRS for pairing in pairings):
        raise InputError(
            f"{ours.name}: one item has over {_MOST_PAIRS:,} pairs of criteria. Split it into items."
        )
    common = {pairing.item for pairing in pairings}
    for rubric, other in ((ours, theirs), (theirs, ours)):
        if alone := [item for item in rubric.items if item not in common]:
            run.warnings.append(
                f"Left out {counted(len(alone), 'item')} of {rubric.name} that {other.name} lacks: "
                f"{listed(alone, 3)}."
            )
    return pairings


def _match_finding(run: Run, rubrics: dict[str, Rubric], matcher: str, threshold: float | None) -> Finding:
    main = _pair_items(rubrics["generated"], rubrics["reference"], run)
    second = []
    if "ceiling" in rubrics:
        items = {pairing.item for pairing in main}
        pairings = _pair_items(rubrics["ceiling"], rubrics["reference"], run)
        second = [pairing for pairing in pairings if pairing.item in items or None in (*items, pairing.item)]
        if len(second) < len(main):
            run.warnings.append(f"The ceiling covers only {len(second):,} of the {len(main):,} items.")
    found = _match(run, [*main, *second], matcher)
    matchings, ceiling = (list(filter(None, part)) for part in (found[: len(main)], found[len(main) :]))
    if not matchings:
        if run.options.dry_run or run.runner.stopped:
            return skipped(overlap.CHECK, None, None, "The matcher's calls were not made.")
        run.stopped = (
            f"The model gave no usable list of matches. Use a stronger {option('writer')}, "
            f"or another {option('matcher')}."
        )
        return skipped(overlap.CHECK, None, None, "No reply of the model was a usable list of matches.")
    if failed := len(found) - len(matchings) - len(ceiling):
        run.warnings.append(f"Left out {counted(failed, 'item')} for which the model gave no usable matches.")
    return overlap.rubric_match(matcher, matchings, ceiling, threshold, run.options.seed)


def _match(run: Run, pairings: Sequence[ItemCriteria], matcher: str) -> Sequence[Matching | None]:
    """Return each item's matching, or None where its calls failed or were not made."""
    if run.writer:
        return matching.match_by_model(pairings, partial(run.runner.write, run.writer))
    texts, spec = matching.texts_of(pairings), run.options.embeddings or matching.MINILM
    if matcher == "lexical":
        vectors, threshold = matching.lexical_vectors(texts), matching.LEXICAL_THRESHOLD
    elif matching.is_local(spec):
        vectors = matching.encode(spec, texts)
        is_minilm = spec.lower().rstrip("/").endswith(matching.MINILM.lower())
        threshold = matching.MINILM_THRESHOLD if is_minilm else matching.EMBEDDING_THRESHOLD
    else:
        rows = run.runner.embed(spec, texts)
        if not all(rows):
            return [None] * len(pairings)
        vectors, threshold = np.array(rows), matching.EMBEDDING_THRESHOLD
    return matching.match_vectors(pairings, texts, vectors, run.options.similarity or threshold)


def _response_tables(run: Run, rubrics: dict[str, Path | Rubric]) -> dict[str, Table]:
    """Return the responses under each rubric, without any criteria and verdicts that they came with."""
    table = load_table(run, run.options.responses)
    name = str(as_path(run.options.responses) or "the table of responses")
    require_gradable(table)
    if not table.has("response"):
        raise InputError(f"{name}: holds pairs. The two rubrics' scores need single responses.")
    kept = [column for column in (*RESPONSE_KEY, "prompt", "response", "reference") if table.has(column)]
    extras = [column for column in table.extras if column != "path"]
    rows = table.cases.unique(RESPONSE_KEY, keep="first", maintain_order=True).select(*kept, *extras)
    bare = build_table([Source(name, rows)])
    tables = {
        side: formats.load(bare, ReadOptions(rubric=rubric, scale=run.options.scale))
        for side, rubric in rubrics.items()
    }
    run.warnings += [warning for each in tables.values() for warning in each.warnings]
    return tables


def _grade_responses(run: Run, tables: dict[str, Table], judge: Judge) -> pl.DataFrame:
    """Return a row for each response, with a column of scores for each rubric."""
    covered = [set(tables[side].cases.drop_nulls("criterion")["item"]) for side in ("generated", "reference")]
    order = item_order(tables["reference"], run.options.seed)
    items = [item for item in order if item in covered[0] and item in covered[1]][: run.options.sample]
    graded: dict[str, list[pl.DataFrame]] = {side: [] for side in tables}
    for start in range(0, len(items) or 1, _ITEMS_PER_BATCH):
        batch = items[start : start + _ITEMS_PER_BATCH]
        for side, table in tables.items():
            graded[side].append(_grade_items(table, batch, judge, run.runner))
    scores = tables["reference"].cases.filter(pl.col("item").is_in(items)).select(RESPONSE_KEY).unique()
    for side, batches in graded.items():
        own = response_scores(pl.concat(batches)).rename({"score": side})
        scores = scores.join(own, on=RESPONSE_KEY, how="left", nulls_equal=True)
    return scores


def _grade_items(table: Table, items: list[str], judge: Judge, runner: Runner) -> pl.DataFrame:
    rows = table.cases.filter(pl.col("item").is_in(items)).drop_nulls("criterion")
    results = runner.grade(judge, [Task(case) for case in cases_at(table, rows["case"])])
    rows = rows.with_columns(
        verdict=pl.Series([result.value for result in results], dtype=pl.Float64),
        error=pl.Series([result.error for result in results], dtype=pl.String),
    )
    # The score of a response that was only partly asked about would rest on its first criteria.
    return rows.filter(was_asked().all().over(RESPONSE_KEY))


def _extrinsic_finding(judge: str, scores: pl.DataFrame, seed: int) -> Finding:
    """`scores` has a row per response, with its `generated` and `reference` score, and maybe `ceiling`."""
    both = scores.drop_nulls(["generated", "reference"]).sort(RESPONSE_KEY)
    if both.height < _FEWEST:
        missing = (
            f"Only {both.height} of {counted(scores.height, 'response')} have a score under both rubrics."
        )
        return skipped(
            _EXTRINSIC, judge, None, missing, f"Give at least {_FEWEST}, and check that the judge answers."
        )
    found = _agreement(both, "generated", seed)
    flips, reversed_pairs = _rank_flips(both, seed)
    metrics = [*metrics_of(found), Metric.of("rank_flip_rate", flips)]
    if "ceiling" in both.columns and both["ceiling"].count() >= _FEWEST:
        metrics += metrics_of(_agreement(both.drop_nulls("ceiling"), "ceiling", seed), overlap.CEILING)
    systems = _systems(both)
    figures: list[Figure] = [_scatter(both)]
    if systems.height > 1:
        moved = (systems["generated rank"] != systems["reference rank"]).sum()
        metrics.append(Metric(name="rank_changes", value=int(moved), n=systems.height))
        rows = list(map(list, systems.rows()))
        figures.insert(0, Listing(title="Systems under each rubric", columns=systems.columns, rows=rows))
    generosity = round(found["generosity"].value or 0.0, 2)
    level = f"{abs(generosity):.2f} {'higher' if generosity > 0 else 'lower'}" if generosity else "the same"
    order = (
        f", and reverses {reversed_pairs:,} of {counted(flips.n, 'pair')} on the same item" if flips.n else ""
    )
    unit = "items" if both["item"].n_unique() > 1 else "responses"
    notes = [f"Intervals resample the {unit}. The judge's own errors are part of these figures."]
    if left_out := scores.height - both.height:
        notes.append(f"{counted(left_out, 'response')} with no score under one rubric left out.")
    summary = f"The generated rubric scores {both.height:,} responses {level} on average{order}."
    if (within := found["spearman_within_item"]).value is None:
        notes.append(
            "A correlation within items needs an item with three responses that the reference tells apart."
        )
    elif unit == "items":
        summary += (
            f" Within an item the two orders match at {within.value:z.2f}, on average over "
            f"{counted(within.n, 'item')} (0 is chance, 1 is perfect)."
        )
    return Finding(
        check=_EXTRINSIC,
        judge=judge,
        status=Status.INFO,
        metric="spearman",
        summary=summary,
        advice="Do not compare scores across the two rubrics." if generosity or reversed_pairs else "",
        notes=notes,
        metrics=metrics,
        figures=figures,
    )


def _agreement(rows: pl.DataFrame, side: str, seed: int) -> dict[str, Estimate]:
    clusters = rows["item"].rank("dense") if rows["item"].n_unique() > 1 else np.arange(rows.height)
    wanted = ("spearman", "pearson", "leniency")
    found = numeric_agreement(rows[side], rows["reference"], clusters, seed=seed, only=wanted)
    found["generosity"] = found.pop("leniency")
    columns = rows[side], rows["reference"], rows["item"].rank("dense")
    for name in ("spearman", "pearson"):
        within = mean_item_correlation(*columns, ranks=name == "spearman", seed=seed)
        found[f"{name}_within_item"] = drop_interval_if_one_item(within)
    return found


def _rank_flips(rows: pl.DataFrame, seed: int) -> tuple[Estimate, int]:
    """Among an item's pairs of responses that the reference tells apart, those put the other way round."""
    match_counts = []
    for _, item in rows.group_by("item", maintain_order=True):
        ours, theirs = (
            np.subtract.outer(*[item[side].to_numpy()] * 2) for side in ("generated", "reference")
        )
        match_counts.append([((theirs > 0) & (ours < 0)).sum(), (theirs > 0).sum()])
    flips, pairs = np.array([count for count in match_counts if count[1]]).reshape(-1, 2).T
    found = rate(flips / pairs, np.arange(len(pairs)), weights=pairs, seed=seed)
    ends = (found.low, found.high) if len(pairs) > 1 else (None, None)
    return Estimate(found.value, *ends, n=int(pairs.sum()), items=len(pairs)), int(flips.sum())


def _systems(rows: pl.DataFrame) -> pl.DataFrame:
    pairing = pl.col("reference", "generated")
    means = rows.drop_nulls("system").group_by("system").agg(pairing.mean().round(9))
    return means.with_columns(pairing.rank("min", descending=True).name.suffix(" rank")).sort(
        "reference rank", "system"
    )


def _scatter(rows: pl.DataFrame) -> Chart:
    shown = rows.gather_every(-(-rows.height // _MOST_POINTS)).select("reference", "generated")
    return Chart(
        title="Each response's two scores",
        x_axis="score under the reference",
        y_axis="score under the generated rubric",
        series=[Series(name="responses", points=[Point(x=x, y=y) for x, y in shown.iter_rows()])],
    )
