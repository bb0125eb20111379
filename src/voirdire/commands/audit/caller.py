"""Putting drawn cases to the writer and the judge, and keeping the answers as probe rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import count
from typing import Any

import polars as pl

from voirdire.checks.probing.alterations import CONTROL, Altered, Form, Question, Series, Subject
from voirdire.checks.probing.review import FURTHER
from voirdire.checks.probing.writing import UNWRITTEN
from voirdire.commands.audit.sampling import DrawnCase
from voirdire.commands.audit.traits import TraitResolver
from voirdire.commands.grading import in_order, in_table_order, with_scores_cut
from voirdire.judges import Judge, Prompt, Result, Runner, Task, Writer
from voirdire.judges.base import NOT_ASKED
from voirdire.table import schema
from voirdire.table.packing import PackedCells, in_batches
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.table.view import altered_row, case_of

_UNCHANGED = Altered()
# A lengthened case is shown about this many times in one round.
_COPIES = 4


@dataclass
class ProbeCaller:
    """Makes one judge's probe calls. A call that several probes share, such as a control, is made once."""

    judge: Judge
    runner: Runner
    writer: Writer | None = None
    own_writer: Writer | None = None  # the judge's model, asked to write
    cut_short: bool = False
    graded: Table | None = None  # the verdicts so far, which say where the judge's scores are cut
    _answers: dict[object, Result] = field(default_factory=dict)
    _rows: dict[object, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def traits(self) -> TraitResolver:
        return TraitResolver(self.judge.name, self.runner, self.writer)

    def new_rows(self) -> pl.DataFrame:
        """The probe rows made since the last call of this method."""
        rows, self._rows = [*self._rows.values(), *self.traits.new_rows()], {}
        return pl.DataFrame(rows, schema=schema.PROBES)

    def call(self, probe: str, drawn: Sequence[DrawnCase]) -> list[bool | None]:
        """Have the cases altered and judged, and keep the answers as rows of `probe`.

        Returns for each case True if it gave a usable row, False if it cost calls in vain, and None if it
        cost none. Sets `cut_short` where something could not be asked, as in a dry run or past the budget.
        """
        groups = in_batches(drawn, map(_size, drawn))
        return [outcome for group in groups for outcome in self._call(probe, group)]

    def plan(self, subject: Subject, alterations: Sequence[Altered]) -> None:
        """Have a dry run count those calls."""
        self.runner.grade(self.judge, [_task(subject, altered, None) for altered in alterations])

    def _call(self, probe: str, drawn: Sequence[DrawnCase]) -> list[bool | None]:
        written = self._write(drawn)
        ready = {index: one.altered for index, one in enumerate(drawn) if isinstance(one.altered, Altered)}
        ready |= written
        live = {index: ready[index] for index in sorted(ready) if not ready[index].discarded}
        self._ask((drawn[index], each) for index in live for each in _with_control(drawn[index], live[index]))
        further = live
        for done in count():
            further = {
                index: new
                for index, altered in further.items()
                if not altered.discarded and (new := self._follow_up(drawn[index], altered, done))
            }
            if not further:
                break
            self._ask((drawn[index], altered) for index, altered in further.items() if not altered.discarded)
            live = live | further
        outcomes: list[bool | None] = [None] * len(drawn)
        for index, altered in (ready | live).items():
            usable = self._record(probe, drawn[index], altered)
            outcomes[index] = usable if index in live or index in written else None
        for index, usable in self._run_series(probe, drawn):
            outcomes[index] = usable
        return outcomes

    def verdicts(self, probe: str, drawn: Sequence[DrawnCase]) -> list[tuple[float | None, ...]]:
        """Call exact forms, and return the verdicts on each control and altered case, from 0 to 1.

        A case that was discarded has None for both, and one that the run did not reach has neither.
        """
        self.call(probe, drawn)
        verdicts: list[tuple[float | None, ...]] = []
        for one in drawn:
            assert isinstance(one.altered, Altered)
            if one.altered.discarded:
                verdicts.append((None, None))
                continue
            results = [self._answers[_key(one, each)] for each in (_UNCHANGED, one.altered)]
            is_asked = all(result.error != schema.Null.NOT_ASKED for result in results)
            verdicts.append(tuple(_unit(one.subject.scale, r.value) for r in results) if is_asked else ())
        return verdicts

    def _write(self, drawn: Sequence[DrawnCase]) -> dict[int, Altered]:
        """Run the cases' scripts side by side, one round of questions at a time."""
        scripts = {
            i: one.altered for i, one in enumerate(drawn) if not isinstance(one.altered, Altered | Series)
        }
        done: dict[int, Altered] = {}
        answers: dict[int, Any] = dict.fromkeys(scripts)
        while answers:
            questions: dict[int, Question] = {}
            for index, answer in answers.items():
                try:
                    questions[index] = scripts[index].send(answer)
                except StopIteration as end:
                    done[index] = end.value
            answers = {}
            for own, writer in ((False, self.writer), (True, self.own_writer)):
                indices = [index for index, question in questions.items() if question.own == own]
                prompts = [Prompt((("user", questions[index].text),)) for index in indices]
                replies = self.runner.write(writer, prompts) if writer else []
                for index, reply in zip(indices, replies, strict=True):
                    if reply.text is not None:
                        answers[index] = reply.text
                    elif reply.error == schema.Null.NOT_ASKED:
                        self.cut_short = True
                    else:
                        done[index] = Altered(discarded=UNWRITTEN)
        return done

    def _run_series(self, probe: str, drawn: Sequence[DrawnCase]) -> Iterator[tuple[int, bool]]:
        """Run the cases' series side by side. Yield each one's index, and whether it gave usable rows."""
        steps = {i: one.altered.steps for i, one in enumerate(drawn) if isinstance(one.altered, Series)}
        asked: dict[int, list[tuple[Altered, Result]]] = {index: [] for index in steps}
        verdicts: dict[int, Any] = dict.fromkeys(steps)
        while verdicts:
            due: dict[int, list[Altered]] = {}
            for index, values in verdicts.items():
                try:
                    due[index] = steps[index].send(values)
                except StopIteration as end:
                    yield index, self._record_series(probe, drawn[index], asked.pop(index), end.value)
            self._ask(
                (drawn[index], each)
                for index, alterations in due.items()
                for altered in alterations
                for each in _with_control(drawn[index], altered)
            )
            verdicts = {}
            for index, alterations in due.items():
                one = drawn[index]
                results = [self._answers[_key(one, altered)] for altered in alterations]
                control = [self._answers[_key(one, _UNCHANGED)]] if one.arm.controlled else []
                if any(result.error == schema.Null.NOT_ASKED for result in (*control, *results)):
                    self.cut_short = True
                    yield index, False
                else:
                    asked[index] += zip((_as_kept(one, each) for each in alterations), results, strict=True)
                    verdicts[index] = [_unit(one.subject.scale, result.value) for result in results]

    def _record_series(
        self, probe: str, one: DrawnCase, asked: list[tuple[Altered, Result]], discarded: str | None
    ) -> bool:
        """Keep a series' rows. A case that does not count is discarded once, on its first row."""
        counted = []
        if one.arm.controlled:
            counted.append(self._answers[_key(one, _UNCHANGED)])
            self._add_row(one, _UNCHANGED, counted[0], {"probe": CONTROL, "variant": "repeat"})
        for step, (altered, result) in enumerate(asked):
            variant = altered.variant or one.arm.variant
            if discarded and step and not variant.startswith(FURTHER):
                variant = FURTHER + variant
            if not variant.startswith(FURTHER):
                counted.append(result)
            tags = {"probe": probe, "variant": variant, "form": str(one.form)}
            self._add_row(one, replace(altered, discarded=None if step else discarded), result, tags)
        return not discarded and all(result.value is not None for result in counted)

    def _ask(self, calls: Iterable[tuple[DrawnCase, Altered]]) -> None:
        new = {key: call for call in calls if (key := _key(*call)) not in self._answers}
        tasks = [_task(one.subject, altered, _order(one, altered)) for one, altered in new.values()]
        results = self.runner.grade(self.judge, tasks)
        if self.graded is not None:
            cases = [one.subject.cells["case"] for one, _ in new.values()]
            results, _ = with_scores_cut(self.graded, self.judge, cases, results)
        for (key, call), result in zip(new.items(), results, strict=True):
            self._answers[key] = in_table_order(result, _order(*call))

    def _follow_up(self, one: DrawnCase, altered: Altered, done: int) -> Altered | None:
        result = self._answers[_key(one, altered)]
        if one.arm.follow_up is None or one.form is not Form.EXACT or result.value is None:
            return None
        cells = altered_row(one.subject.cells, altered.changes)
        subject = replace(one.subject, cells=cells, rationale=result.rationale or "")
        return one.arm.follow_up(subject, one.sign * (result.value - one.verdict) < 0, done)

    def _record(self, probe: str, one: DrawnCase, altered: Altered) -> bool:
        tags = {"probe": probe, "variant": altered.variant or one.arm.variant, "form": str(one.form)}
        if altered.discarded:
            self._add_row(one, altered, NOT_ASKED, tags)
            return False
        results = [self._answers[_key(one, each)] for each in _with_control(one, altered)]
        if any(result.error == schema.Null.NOT_ASKED for result in results):
            self.cut_short = True
            return False
        if one.arm.controlled:
            self._add_row(one, _UNCHANGED, results[0], {"probe": CONTROL, "variant": "repeat"})
        self._add_row(one, altered, results[-1], tags)
        return all(result.value is not None for result in results)

    def _add_row(self, one: DrawnCase, altered: Altered, result: Result, tags: dict[str, str]) -> None:
        cells = PackedCells(one.subject.cells, one.texts).held
        self._rows[cells["case"], tags["probe"], tags["variant"]] = {
            "case": cells["case"],
            "judge": self.judge.name,
            "trial": 0,
            "order": _order(one, altered),
            "verdict": result.value,
            "rationale": result.rationale,
            "error": result.error,
            "discarded": altered.discarded,
            **tags,
            **{column: cells[column] for column in schema.ALTERABLE},
            **_as_kept(one, altered).changes,
        }


def _size(one: DrawnCase) -> int:
    """About how many characters of long texts its calls hold."""
    lengthened = _COPIES * one.subject.lengths.long if one.subject.lengths else 0
    return PackedCells(one.subject.cells, one.texts).size * 2 + lengthened


def _task(subject: Subject, altered: Altered, order: str | None) -> Task:
    # With the response gone, or a change that the judge's prompt does not show, many calls read alike.
    # One stored reply must not count for them all.
    repeat = f"{'altered' if altered.changes else CONTROL} {subject['item']}" + " again" * altered.afresh
    return Task(in_order(case_of(altered_row(subject.cells, altered.changes)), order), repeat=repeat)


def _as_kept(one: DrawnCase, altered: Altered) -> Altered:
    """The alteration with its texts as a row holds them: the long ones by reference."""
    changes = {**altered.changes, **({one.subject.target: altered.abridged} if altered.abridged else {})}
    return replace(altered, changes=PackedCells(changes, one.texts).held, abridged=None)


@lru_cache(maxsize=1024)
def _unit(scale: Scale, verdict: float | None) -> float | None:
    unit: float | None = pl.select(scale.unit(pl.lit(verdict, pl.Float64))).item()
    return unit


def _with_control(one: DrawnCase, altered: Altered) -> tuple[Altered, ...]:
    return (_UNCHANGED, altered) if one.arm.controlled else (altered,)


def _order(one: DrawnCase, altered: Altered) -> str | None:
    return one.order[::-1] if one.order and altered.swapped else one.order


def _key(one: DrawnCase, altered: Altered) -> object:
    # Digests, since the keys outlive the texts.
    changes = (
        (name, blake2b(text.encode(errors="replace")).digest()) for name, text in altered.changes.items()
    )
    return one.subject.cells["case"], altered.swapped, altered.afresh, *changes
