"""The `rubric_extrinsic` finding: whether two rubrics give the same responses the same scores."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from voirdire import formats
from voirdire.checks.composing import metrics_of
from voirdire.checks.deciding import skipped
from voirdire.commands.rubric import matching, overlap
from voirdire.commands.rubric.matching import ItemCriteria, Matching
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import Chart, Figure, Finding, Listing, Metric, Point, Series, Status
from voirdire.formats.rubric_files import input_info, read_rubric
from voirdire.judges import Judge, Runner, Task, resolve_judge, resolve_writer
from voirdire.options import Options, ReadOptions
from voirdire.report.report import Report
from voirdire.stats.agreement import numeric_agreement
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.table.build import build_table
from voirdire.table.rubric import Rubric
from voirdire.table.schema import Null
from voirdire.table.scoring import RESPONSE_KEY, response_scores
from voirdire.table.source import Source
from voirdire.table.table import Table
from voirdire.table.view import cases_at, item_order, require_gradable
from voirdire.text import counted, listed

_MOST_PAIRS = 100_000_000
# Items are graded in turns under every rubric, so that a run cut short still has some with all their scores.
_ITEMS_PER_BATCH = 10


def compare(run: Run, generated: Path, reference: Path) -> Report:
    options, runner, findings = run.options, run.runner, []
    run.save_to(options.out)
    run.thresholds(["rubric_match"])
    matcher = _choose_matcher(options)
    paths = {"generated": generated, "reference": reference} | (
        {"ceiling": options.ceiling} if options.ceiling else {}
    )
    rubrics = {side: read_rubric(path) for side, path in paths.items()}
    run.inputs += [input_info(path) for path in paths.values()]
    run.notes += dict.fromkeys(note for rubric in rubrics.values() for note in rubric.notes)
    # Whatever can be refused is refused before the first call.
    judges = [resolve_judge(spec, runner.options.base_url) for spec in options.judge]
    runner.check(judges)
    tables = _response_tables(options.responses, paths, options, run) if options.responses else {}
    findings.append(_match_finding(rubrics, matcher, options, runner, run))
    for judge in judges:
        run.judge_infos.append(judge.info())
        scores = _grade_responses(tables, judge, runner, options)
        if not runner.options.dry_run:
            findings.append(_extrinsic_finding(judge.name, scores, options.seed))
    return run.report(findings, title=f"{generated} against {reference}")


def _choose_matcher(options: Options) -> str:
    matcher = options.matcher or (
        "embeddings" if options.embeddings else "model" if options.writer else "lexical"
    )
    if bool(options.responses) != bool(options.judge):
        raise InputError("--responses and --judge go together. The model that matches criteria is --writer.")
    if (matcher == "model") != bool(options.writer):
        raise InputError("--matcher model and --writer go together: the writer is the model that matches.")
    if options.embeddings and matcher != "embeddings":
        raise InputError(f"--matcher {matcher} does not use --embeddings. Leave one of them out.")
    if options.similarity is not None and (matcher == "model" or not 0 < options.similarity <= 1):
        raise InputError(
            "--similarity must be above 0 and at most 1, and is for the lexical and embeddings matchers."
        )
    if options.sample and not options.responses:
        raise InputError("--sample limits the items whose responses are graded, so it needs --responses.")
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


def _match_finding(
    rubrics: dict[str, Rubric], matcher: str, options: Options, runner: Runner, run: Run
) -> Finding:
    main = _pair_items(rubrics["generated"], rubrics["reference"], run)
    second = []
    if "ceiling" in rubrics:
        items = {pairing.item for pairing in main}
        pairings = _pair_items(rubrics["ceiling"], rubrics["reference"], run)
        second = [pairing for pairing in pairings if pairing.item in items or None in (*items, pairing.item)]
        if len(second) < len(main):
            run.warnings.append(f"The ceiling covers only {len(second):,} of the {len(main):,} items.")
    found = _match([*main, *second], matcher, options, runner)
    ours, ceiling = (list(filter(None, part)) for part in (found[: len(main)], found[len(main) :]))
    if not ours:
        if runner.options.dry_run or runner.stopped:
            return skipped(overlap.CHECK, None, None, "The matcher's calls were not made.")
        run.stopped = (
            "The model gave no usable list of matches. Use a stronger --writer, or another --matcher."
        )
        return skipped(overlap.CHECK, None, None, "No reply of the model was a usable list of matches.")
    if failed := len(found) - len(ours) - len(ceiling):
        run.warnings.append(f"Left out {counted(failed, 'item')} for which the model gave no usable matches.")
    return overlap.rubric_match(
        overlap.Comparison(matcher, ours, ceiling),
        run.thresholds(["rubric_match"]).get("rubric_match"),
        options.seed,
    )


def _match(
    pairings: Sequence[ItemCriteria], matcher: str, options: Options, runner: Runner
) -> Sequence[Matching | None]:
    if options.writer:
        writer = resolve_writer(options.writer, runner.options.base_url)
        return matching.match_by_model(pairings, partial(runner.write, writer))
    texts, spec = matching.texts_of(pairings), options.embeddings or matching.MINILM
    if matcher == "lexical":
        vectors, threshold = matching.lexical_vectors(texts), matching.LEXICAL_THRESHOLD
    elif matching.is_local(spec):
        vectors = matching.encode(spec, texts)
        threshold = (
            matching.MINILM_THRESHOLD
            if spec.lower().rstrip("/").endswith(matching.MINILM.lower())
            else matching.EMBEDDING_THRESHOLD
        )
    else:
        rows = runner.embed(spec, texts)
        if not all(rows):
            return [None] * len(pairings)
        vectors, threshold = np.array(rows), matching.EMBEDDING_THRESHOLD
    return matching.match_vectors(pairings, texts, vectors, options.similarity or threshold)


def _response_tables(
    responses: Path, paths: dict[str, Path], reading: ReadOptions, run: Run
) -> dict[str, Table]:
    """The responses under each rubric, without any criteria and verdicts that their file has."""
    table = formats.load(responses, reading)
    require_gradable(table)
    if not table.has("response"):
        raise InputError(f"{responses}: holds pairs. The two rubrics' scores need single responses.")
    run.inputs += table.inputs
    run.warnings += table.warnings
    kept = [column for column in (*RESPONSE_KEY, "prompt", "response", "reference") if table.has(column)]
    extras = [column for column in table.extras if column != "path"]
    rows = table.cases.unique(RESPONSE_KEY, keep="first", maintain_order=True).select(*kept, *extras)
    bare = build_table([Source(str(responses), rows)])
    tables = {
        side: formats.load(bare, ReadOptions(rubric=path, scale=reading.scale))
        for side, path in paths.items()
    }
    run.warnings += [warning for each in tables.values() for warning in each.warnings]
    return tables


def _grade_responses(
    tables: dict[str, Table], judge: Judge, runner: Runner, options: Options
) -> pl.DataFrame:
    covered = [set(tables[side].cases.drop_nulls("criterion")["item"]) for side in ("generated", "reference")]
    order = item_order(tables["reference"], options.seed)
    items = [item for item in order if item in covered[0] and item in covered[1]][: options.sample]
    batches = [items[start : start + _ITEMS_PER_BATCH] for start in range(0, len(items), _ITEMS_PER_BATCH)]
    graded = [
        {side: _grade_items(t, batch, judge, runner) for side, t in tables.items()}
        for batch in batches or [[]]
    ]
    scores = tables["reference"].cases.filter(pl.col("item").is_in(items)).select(RESPONSE_KEY).unique()
    for side in tables:
        own = response_scores(pl.concat(batch[side] for batch in graded)).rename({"score": side})
        scores = scores.join(own, on=RESPONSE_KEY, how="left", nulls_equal=True)
    return scores


def _grade_items(table: Table, items: list[str], judge: Judge, runner: Runner) -> pl.DataFrame:
    rows = table.cases.filter(pl.col("item").is_in(items)).drop_nulls("criterion")
    results = runner.grade(judge, [Task(case) for case in cases_at(table, rows["case"])])
    rows = rows.with_columns(
        pl.Series("verdict", [result.value for result in results], pl.Float64),
        pl.Series(
            "asked", [not (result.error or "").startswith(Null.NOT_ASKED) for result in results], pl.Boolean
        ),
    )
    # The score of a response that was only partly asked about would rest on its first criteria.
    return rows.filter(pl.col("asked").all().over(RESPONSE_KEY))


CHECK = "rubric_extrinsic"

_FEWEST = 3
_MOST_POINTS = 1000


def _extrinsic_finding(judge: str, scores: pl.DataFrame, seed: int = 0) -> Finding:
    """`scores` has a row per response, with its `generated` and `reference` score, and maybe `ceiling`."""
    both = scores.drop_nulls(["generated", "reference"]).sort(RESPONSE_KEY)
    if both.height < _FEWEST:
        missing = (
            f"Only {both.height} of {counted(scores.height, 'response')} have a score under both rubrics."
        )
        return skipped(
            CHECK, judge, None, missing, f"Give at least {_FEWEST}, and check that the judge answers."
        )
    found = _agreement(both, "generated", seed)
    flips, reversed_pairs = _rank_flips(both, seed)
    metrics = [*metrics_of(found), Metric.of("rank_flip_rate", flips)]
    if "ceiling" in both.columns and both["ceiling"].count() >= _FEWEST:
        metrics += metrics_of(_agreement(both.drop_nulls("ceiling"), "ceiling", seed), {"rubric": "ceiling"})
    systems = _systems(both)
    if systems.height > 1:
        moved = (systems["generated rank"] != systems["reference rank"]).sum()
        metrics.append(Metric(name="rank_changes", value=int(moved), n=systems.height))
    generosity = round(found["generosity"].value or 0.0, 2)
    level = f"{abs(generosity):.2f} {'higher' if generosity > 0 else 'lower'}" if generosity else "the same"
    order = (
        f", and reverses {reversed_pairs:,} of {counted(flips.n, 'pair')} on the same item" if flips.n else ""
    )
    left_out = scores.height - both.height
    return Finding(
        check=CHECK,
        judge=judge,
        status=Status.INFO,
        metric="spearman",
        summary=f"The generated rubric scores {both.height:,} responses {level} on average{order}.",
        advice="Do not compare scores across the two rubrics." if generosity or reversed_pairs else "",
        notes=[
            f"Intervals resample the {'items' if both['item'].n_unique() > 1 else 'responses'}. "
            "The judge's own errors are part of these figures.",
            *(
                [f"{counted(left_out, 'response')} with no score under one rubric left out."]
                if left_out
                else []
            ),
        ],
        metrics=metrics,
        figures=[*_ranking(systems), _scatter(both)],
    )


def _agreement(rows: pl.DataFrame, side: str, seed: int) -> dict[str, Estimate]:
    clusters = rows["item"].rank("dense") if rows["item"].n_unique() > 1 else np.arange(rows.height)
    wanted = ("spearman", "pearson", "leniency")
    found = numeric_agreement(rows[side], rows["reference"], clusters, seed=seed, only=wanted)
    return {"generosity" if name == "leniency" else name: estimate for name, estimate in found.items()}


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


def _ranking(systems: pl.DataFrame) -> list[Figure]:
    rows = list(map(list, systems.rows()))
    return (
        [Listing(title="Systems under each rubric", columns=systems.columns, rows=rows)]
        if len(rows) > 1
        else []
    )


def _scatter(rows: pl.DataFrame) -> Chart:
    shown = rows.gather_every(-(-rows.height // _MOST_POINTS)).select("reference", "generated")
    return Chart(
        title="Each response's two scores",
        x_axis="score under the reference",
        y_axis="score under the generated rubric",
        series=[Series(name="responses", points=[Point(x=x, y=y) for x, y in shown.iter_rows()])],
    )
