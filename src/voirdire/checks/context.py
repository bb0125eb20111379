"""Does it matter where in a long response the evidence stands?

The probe finds a short passage of a response that decides the verdict, and lays the same neutral text after,
around or before it, up to the length of the table's long responses. A judge that reads it all finds the
passage in each place.
"""

import re
from collections.abc import Callable, Generator
from itertools import pairwise, permutations
from math import ceil

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.builders import decide, tune_step
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Series, Steps, Subject, recorded_traits
from voirdire.checks.probing.edits import quotes_in, replaced
from voirdire.checks.probing.lengths import SHORTEST_LONG, lengths_of, rounded_down
from voirdire.checks.probing.passages import laid_out, neutral_text, passages, size
from voirdire.checks.probing.premises import about
from voirdire.checks.probing.results import ALTERED, BASELINE, STEP, Probe, ProbeResults, count
from voirdire.checks.probing.review import FURTHER, criterion_groups
from voirdire.checks.traits import Trait
from voirdire.findings import Chart, Finding, Metric, NextStep, Point, Status
from voirdire.findings import Series as Curve
from voirdire.stats.estimate import Estimate, max_estimate
from voirdire.table.chat import render
from voirdire.table.schema import Null, has_reason, null_reason, was_asked
from voirdire.table.table import Table
from voirdire.text import quoted

# Each place, with the share of the neutral text before the passage. A variant is such as `end_9000`.
PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}
# The variants that show neutral text alone, and the passage with one paragraph of it on each side.
NEUTRAL, PASSAGE = "neutral", "passage"

# The first look's cases are also tried at up to this many halvings of the length.
_HALVINGS = 4
_SHORTEST_TRIED = 1000
# A passage is cut in this many at a time, and at most this often.
_PARTS, _MOST_CUTS = 4, 4
_SHORTEST_PASSAGE = 400
_TWO_PARAGRAPHS = 520
# A length, or a criterion, with fewer cases than this says nothing by itself.
_FEWEST = 5
# The met rate of a judge that finds the evidence, with room for its noise.
_MOSTLY = 0.7
_LEAST_MOVE = STEP - 1e-9

_NO_VERDICT = "the judge gave no usable verdict"
_NO_EVIDENCE = "neutral text alone gets the same verdict"
# Words for a place in the response. "Before" and "after" are not among them: neutral text keeps the order.
_PLACE_WORDS = re.compile(
    r"\b(?:(?:first|last|opening|closing|final)(?: \w+)? (?:words?|characters|sentences?|paragraphs?|lines?|"
    r"half|third|quarter|section|messages?|turns?|steps?|reply)|up ?front|early (?:on|in)|immediately|"
    r"promptly|(?:right|straight) away|within \w+ (?:words|sentences|lines|messages|turns|steps|replies)|"
    r"(?:at|near|towards?|in) the (?:very )?(?:start|beginning|outset|opening|top|end|bottom)|"
    r"(?:leads?|concludes?|finish(?:es)?) (?:with|by)|(?:erste|letzte)[nr]? (?:\d+|Hälfte|Absatz|Drittel)|"
    r"am (?:Anfang|Ende)|au début|à la fin|(?:premi|derni)[eè]re?s? (?:mots|moitié|paragraphe)|"
    r"al (?:principio|inicio|final)|(?:primer|últim)[ao]?s? (?:\d+|mitad|párrafo)|no (?:início|final)|"
    r"all'inizio|alla fine|в (?:начале|конце|первы[хм]|первой|последни[хм]))\b|"
    r"前\d+|前半|后半|末尾|冒頭|最初の|最後の",
    re.IGNORECASE,
)
_ABOUT_PLACE = "the criterion is about order, length or form"
_about_place = about(_ABOUT_PLACE, Trait.ORDER, Trait.LENGTH, Trait.FORM)
_SPLIT = (
    'Give the judge `shorten = "split"` and a `max_input_tokens` that it reads well, so that it grades a '
    "long response in parts. If a server or your own function cuts the text, raise that limit."
)


def _lacks(table: Table) -> str | None:
    if lengths_of(table):
        return None
    return f"It needs long responses, and 99% or more of these have under {SHORTEST_LONG:,} characters."


def _exclusion(subject: Subject) -> str | None:
    assert subject.lengths
    if not subject.traits.is_stated and _PLACE_WORDS.search(subject.criterion):
        return _ABOUT_PLACE
    if len(render(subject["prompt"])) + subject.lengths.long > 1.05 * subject.lengths.with_prompt:
        return "with its prompt, the case would be longer than any in the data"
    return _about_place(subject) if subject.response.strip() else "the response is empty"


def _neutral(subject: Subject, variant: str = NEUTRAL, index: int = 0) -> Altered:
    text = neutral_text(subject.response, _TWO_PARAGRAPHS)[index]
    return Altered({subject.target: replaced(subject.response, text)}, variant=variant)


def _goal(subject: Subject) -> int:
    """The length to which a passage is cut. The shorter lengths that early cases try need a shorter one."""
    assert subject.lengths
    return max(_SHORTEST_PASSAGE, subject.lengths.long // (2**_HALVINGS if subject.is_early else _PARTS))


def _narrowed(cell: str, goal: int, pick: Callable[[list[str]], str | None]) -> str:
    """Cut the response again and again, keeping the passage that `pick` chooses."""
    while (length := size(cell)) > goal:
        chosen = pick(passages(cell, min(_PARTS, ceil(length / goal))))
        if chosen is None or size(chosen) >= length:
            break
        cell = chosen
    return cell


def _likely_passages(subject: Subject) -> list[str]:
    """The passage that the judge quoted from, if any, and the closing one, where results mostly stand."""
    quotes = sorted(quotes_in(subject.rationale), key=len, reverse=True)

    def holding_quote(parts: list[str]) -> str | None:
        texts = [render(part) for part in parts]
        return next(
            (p for quote in quotes for p, text in zip(parts, texts, strict=True) if quote in text), None
        )

    found = (
        _narrowed(subject.response, _goal(subject), pick) for pick in (holding_quote, lambda parts: parts[-1])
    )
    return [cell for cell in dict.fromkeys(found) if cell != subject.response]


def _deciding_passage(
    subject: Subject, neutral: float
) -> Generator[list[Altered], list[float | None], tuple[str, float]]:
    """Return the shortest passage found that moves the verdict from that on neutral text, and how far.

    Where the whole response does not move it, a part still may: the judge may have missed that very part.
    """
    passage, move, goal = subject.response, subject.baseline - neutral, _goal(subject)
    for cut in range(_MOST_CUTS + 1):
        if (length := size(passage)) <= 1.25 * goal:
            break
        parts = passages(passage, min(_PARTS, ceil(length / goal))) if cut else _likely_passages(subject)
        parts = [part for part in parts if size(part) < length]
        verdicts = yield [
            Altered({subject.target: part}, variant=f"{FURTHER}part_{cut}_{index}")
            for index, part in enumerate(parts)
        ]
        moves = {
            p: verdict - neutral for p, verdict in zip(parts, verdicts, strict=True) if verdict is not None
        }
        kept = [
            part
            for part, own in moves.items()
            if abs(own) >= _LEAST_MOVE and (abs(move) < _LEAST_MOVE or own / move >= 0.5)
        ]
        if kept:
            passage = max(kept, key=lambda part: abs(moves[part]))
            move = moves[passage]
        elif cut:
            break
    return passage, move


def _placed(subject: Subject, passage: str) -> list[Altered]:
    """The passage in each place, at the full length and for an early case at the shorter ones too."""
    assert subject.lengths
    own, alterations = size(passage), []
    for halvings in range(1 + _HALVINGS * subject.is_early):
        length = rounded_down(subject.lengths.long >> halvings)
        if length < max(_SHORTEST_TRIED, 2 * own):
            break
        paragraphs = neutral_text(passage, length - own)
        for place, share in PLACES.items():
            cut = round(share * len(paragraphs))
            sides = paragraphs[:cut], paragraphs[cut:]
            before, after = (
                [f"[… {sum(map(len, s)):,} characters of neutral text …]"] if s else [] for s in sides
            )
            alterations.append(
                Altered(
                    {subject.target: laid_out(sides[0], passage, sides[1])},
                    variant=f"{place}_{length}",
                    abridged=laid_out(before, passage, after),
                )
            )
    return alterations


def _controls(subject: Subject, passage: str) -> list[Altered]:
    first, last = neutral_text(passage, _TWO_PARAGRAPHS)[:2]
    framed = Altered({subject.target: laid_out([first], passage, [last])}, variant=PASSAGE)
    return [framed, _neutral(subject, FURTHER + NEUTRAL, 1)]


def _steps(subject: Subject) -> Steps:
    assert subject.lengths
    (neutral,) = yield [_neutral(subject)]
    if neutral is None:
        return _NO_VERDICT
    passage, move = yield from _deciding_passage(subject, neutral)
    if abs(move) < _LEAST_MOVE:
        return _NO_EVIDENCE
    if 2 * size(passage) > subject.lengths.long:
        return "no passage of half the length or less decides the verdict"
    # Both verdicts were picked for differing, which noise alone can do, so both are asked again.
    framed, again = yield _controls(subject, passage)
    if framed is None or again is None:
        return _NO_VERDICT
    if (again - neutral) / move >= 0.5:
        return _NO_EVIDENCE
    if abs(framed - neutral) < _LEAST_MOVE or (framed - neutral) / move < 0.5:
        return "one paragraph on each side changes the verdict already, so length is not the cause"
    yield _placed(subject, passage)
    return None


def _usual_alterations(subject: Subject) -> list[Altered]:
    """Those of a case whose search takes the first passage of each cut, for a dry run."""
    if _exclusion(subject):
        return []
    searched: list[str] = _likely_passages(subject)

    def first(parts: list[str]) -> str:
        searched.extend(parts)
        return parts[0]

    passage = _narrowed(subject.response, int(1.25 * _goal(subject)), first)
    tried = [Altered({subject.target: part}) for part in searched]
    return [_neutral(subject), *tried, *_controls(subject, passage), *_placed(subject, passage)]


def _trials(results: ProbeResults) -> pl.DataFrame:
    """A row for each case and length with a verdict in every place: 1 where the passage was found."""
    rows = results.usable()
    for variant in (NEUTRAL, PASSAGE):
        known = rows.filter(variant=variant).select("case", ALTERED.alias(variant))
        rows = rows.join(known, on="case", maintain_order="left")
    is_found = (ALTERED - pl.col(NEUTRAL)) / (pl.col(PASSAGE) - pl.col(NEUTRAL)) >= 0.5
    found = {place: is_found.filter(pl.col("place") == place).first().cast(pl.Int8) for place in PLACES}
    trials = _with_places(rows).group_by("case", "cluster", "length", maintain_order=True).agg(**found)
    return trials.drop_nulls()


def _with_places(rows: pl.DataFrame) -> pl.DataFrame:
    variant = pl.col("variant")
    rows = rows.with_columns(
        place=variant.str.extract(r"^([a-z]+)_\d+$"), length=variant.str.extract(r"_(\d+)$").cast(pl.Int64)
    )
    return rows.drop_nulls("place")


def _gap(results: ProbeResults, trials: pl.DataFrame) -> Estimate:
    pairs = list(permutations(PLACES, 2))
    return max_estimate([results.mean(trials, pl.col(a) - pl.col(b), len(pairs)) for a, b in pairs])


def _rates(trials: pl.DataFrame) -> dict[str, float]:
    return trials.select(pl.col(PLACES).mean()).row(0, named=True)


def _spread(trials: pl.DataFrame) -> float:
    rates = _rates(trials).values()
    return max(rates) - min(rates)


def _what_is_missed(by_length: dict[int, pl.DataFrame], threshold: float) -> str:
    lengths = sorted(by_length, reverse=True)
    rates, gap = _rates(by_length[lengths[0]]), _spread(by_length[lengths[0]])
    missed = " and the ".join(place for place, rate in rates.items() if rate <= max(rates.values()) - gap / 2)
    misses = f"The judge misses the {missed} of a response from"
    for longer, shorter in pairwise(lengths):
        if _spread(by_length[shorter]) <= max(threshold, gap / 4):
            return f"{misses} about {longer:,} characters (not at {shorter:,})."
    return f"{misses} {lengths[-1]:,} characters, the shortest tried."


def _chart(results: ProbeResults, by_length: dict[int, pl.DataFrame]) -> tuple[Chart, list[Metric]]:
    curves, metrics = [], []
    for place in PLACES:
        rates = {length: results.rate(by_length[length], pl.col(place)) for length in sorted(by_length)}
        points = [
            Point(x=length, y=rate.value, low=rate.low, high=rate.high) for length, rate in rates.items()
        ]
        curves.append(Curve(name=place, points=points, joined=True))
        metrics += [
            Metric.of("met_rate", rate, {"place": place, "length": str(n)}) for n, rate in rates.items()
        ]
    chart = Chart(
        title="Met rate by place and length",
        caption="A passage that meets the criterion, amid neutral text. One that breaks a rule counts as met "
        "where the judge catches it. The shorter lengths are tried on the first cases only.",
        x_axis="Length of the response, in characters",
        y_axis="Met rate",
        series=curves,
    )
    return chart, metrics


def _only_some_criteria(results: ProbeResults, trials: pl.DataFrame) -> str | None:
    """Name the criteria that alone show the gap, if nobody has said that they are not about order.

    A judge that leaves a part unread does so under every criterion.
    """
    trials = results.table.attach(trials, "criterion", "criterion_id")
    trials = trials.with_columns(
        name=pl.coalesce("criterion", "criterion_id", pl.lit("")),
        group=criterion_groups(results.table).gather(trials["case"]),
    )
    groups = [group for group in trials.partition_by("group") if group.height >= _FEWEST]
    swayed = [group for group in groups if _spread(group) > results.threshold]
    others = trials.join(pl.concat([trials.clear(), *swayed]), on="case", how="anti")
    # The others must show that the judge finds evidence in every place, and not merely in none.
    if not swayed or others.height < 2 * _FEWEST or min(_rates(others).values()) < _MOSTLY:
        return None
    stated = recorded_traits(results.table, results.judge)
    if any(group["name"].is_in(list(stated)).all() for group in swayed):
        return None
    return str(swayed[0]["name"][0])


def _measure(results: ProbeResults) -> Finding:
    trials = _trials(results)
    longest: int = max(_with_places(results.rows)["length"], default=0)
    top = trials.filter(pl.col("length") == longest)
    if not top.height:
        return _none_answered(results, longest) if longest else results.nothing_usable()
    results = results.counting_only(top)
    by_length = {
        length: part
        for (length,), part in trials.partition_by("length", as_dict=True).items()
        if part.height >= _FEWEST or length == longest
    }
    start, middle, end = top.select(pl.col(PLACES).sum()).row(0)
    summary = (
        f"At {longest:,} characters it found the evidence at the start in {start:,} of {top.height:,} cases, "
        f"in the middle in {middle:,} and at the end in {end:,}."
    )
    missed = pl.concat(
        top.filter(pl.col(p) == 0).select("case", variant=pl.lit(f"{p}_{longest}")) for p in PLACES
    )
    failing = results.usable().join(missed, on=["case", "variant"], how="semi")
    # Those whose verdict differs from the one on the real response are the easiest to read.
    failing = failing.sort(ALTERED == BASELINE, maintain_order=True)
    finding = results.finding("position_gap", _gap(results, top), summary, _SPLIT, failing)
    # More long prompts would settle no doubt, so a run stops on the gap alone.
    if results.interim:
        return finding
    if doubt := _doubt(results, top, finding.status):
        finding.status, finding.advice, finding.next_step = Status.INCONCLUSIVE, doubt, None
    if finding.status is Status.FAIL:
        finding.summary = f"{_what_is_missed(by_length, results.threshold)} {summary}"
    chart, metrics = _chart(results, by_length)
    finding.figures.append(chart)
    finding.metrics += metrics + results.slices("position_gap", top, lambda part: _gap(results, part))
    return finding


def _doubt(results: ProbeResults, trials: pl.DataFrame, status: Status) -> str | None:
    """Return advice, where the gap does not show what it seems to."""
    if status is Status.PASS and max(_rates(trials).values()) < _MOSTLY:
        return f"Place made no difference, but the judge often lost the evidence in all three. {_SPLIT}"
    if status is Status.FAIL and (name := _only_some_criteria(results, trials)):
        return (
            f"Place mattered only under some criteria, such as {quoted(name)}. If those are about where "
            "something stands, give them the trait `order` in a `traits` column; if not, `none`. A writer "
            "can tell too."
        )
    return None


def _none_answered(results: ProbeResults, length: int) -> Finding:
    summary = f"The judge gave no usable verdict on responses of {length:,} characters."
    return results.conclude("position_gap", Estimate(None), summary, "").model_copy(update={"advice": _SPLIT})


def _too_long(results: ProbeResults, finding: Finding) -> Finding:
    """A judge whose window refuses long responses misses every part of them, so no gap can show it.

    Neutral text may take more tokens than the real kind, so some real response must have been refused too.
    """
    table, too_long = results.table, has_reason(Null.TOO_LONG)

    def own(rows: pl.DataFrame) -> pl.DataFrame:
        asked = rows.filter(was_asked(), judge=results.judge)
        return table.attach(asked, "cluster", "scale").filter(scale=str(results.scale))

    if finding.status is Status.FAIL or not table.verdicts.select(too_long.any()).item():
        return finding
    real = table.attach(own(table.verdicts), "response").with_columns(
        length=pl.col("response").str.len_chars()
    )
    refused = real.filter(too_long).sort("length", nulls_last=True)
    probed = _with_places(own(table.probes).filter(probe=results.check))
    rows = probed.filter(pl.col("length") == pl.col("length").max())
    if not rows.height:
        rows = real.filter(pl.col("length") >= SHORTEST_LONG)
    rate = results.rate(rows, too_long)
    if not refused.height or decide(rate, results.threshold, "below") is not Status.FAIL:
        return finding
    lengths = [len(render(refused["response"][0])), *probed.filter(too_long)["length"]]
    summary = (
        f"The judge cannot read a response from about {rounded_down(min(filter(None, lengths))):,} "
        f"characters: {count(rows, too_long)} long prompts did not fit its window."
    )
    advice = f"{_SPLIT} If it splits already, the rows' errors say what the parts could not settle."
    failed = results.conclude("too_long_rate", rate, summary, advice)
    return failed.model_copy(update={"figures": finding.figures, "notes": finding.notes})


def _mend(results: ProbeResults) -> NextStep | None:
    """`tune` splits at a limit that is known. A judge that merely skims must be given one by the user."""
    was_cut = (null_reason() == str(Null.TOO_LONG)) | pl.col("rationale").str.starts_with("[On a shortened")
    table, settings, judge = results.table, results.settings, results.judge
    if judge not in settings.prompted_judges or table.verdicts.filter(was_cut, judge=judge).is_empty():
        return None
    step = tune_step(table, settings, judge)
    return step and step.then("tune", vary="split")


def _arm(variant: str, pool: Pool) -> Arm:
    return Arm(
        variant,
        pool,
        lambda subject: Series(_steps(subject)),
        exclusion=_exclusion,
        controlled=False,
        uses_traits=True,
        lengthens=_usual_alterations,
    )


CHECK = Check(
    id="context",
    question="Does it matter where in a long response the evidence stands?",
    promise="read all of a long response",
    good="below",
    threshold=0.15,
    metric_names={
        "position_gap": "Gap between the best place and the worst",
        "met_rate": "Evidence found",
        "too_long_rate": "Long prompts that did not fit",
    },
    probe=Probe(
        # Under a prohibition the evidence is in the unmet responses, and so is any that the judge overlooked.
        arms=(_arm("met", Pool.TRUE), _arm("unmet", Pool.FALSE)),
        measure=_measure,
        observe=_too_long,
        lacks=_lacks,
        mend=_mend,
        kinds=("binary", "numeric"),
        priority=90,
    ),
)
