"""Putting drawn cases to the writer and the judge, and keeping the answers as probe rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import polars as pl

from voirdire.commands.audit.probing.drawing import Drawn
from voirdire.commands.grading import mirrored, shown
from voirdire.judges import Judge, Prompt, Result, Runner, Task, Writer
from voirdire.probes.asking import UNWRITTEN
from voirdire.probes.base import CONTROL, Altered, Form, Question, Script
from voirdire.table import schema
from voirdire.table.view import altered_row, case_of

_UNCHANGED = Altered()

Asking = tuple[Drawn, Altered]


@dataclass
class Hearing:
    """One judge's probe calls. An asking that several probes share, as they do controls, is made once."""

    judge: Judge
    runner: Runner
    writer: Writer | None = None
    own_writer: Writer | None = None  # the judge's model, asked to write
    cut_short: bool = False
    _answers: dict[object, Result] = field(default_factory=dict)
    _rows: dict[object, dict[str, Any]] = field(default_factory=dict)

    def new_rows(self) -> pl.DataFrame:
        """The probe rows made since the last call of this method."""
        rows, self._rows = list(self._rows.values()), {}
        return pl.DataFrame(rows, schema=schema.PROBES)

    def hear(self, probe: str, drawn: Sequence[Drawn]) -> list[bool | None]:
        """For each case: True if it gave a usable row, False if it cost calls in vain, None if it cost none.

        Sets `cut_short` where something could not be asked, as in a dry run or past the budget.
        """
        scripts = {
            place: one.altered for place, one in enumerate(drawn) if not isinstance(one.altered, Altered)
        }
        written = self._write(scripts)
        ready = {p: one.altered for p, one in enumerate(drawn) if isinstance(one.altered, Altered)} | written
        live = {place: ready[place] for place in sorted(ready) if not ready[place].discarded}
        self._ask(
            [
                (drawn[place], each)
                for place, altered in live.items()
                for each in _with_control(drawn[place], altered)
            ]
        )
        further = live
        for done in count():
            further = {
                place: new
                for place, altered in further.items()
                if not altered.discarded and (new := self._follow_up(drawn[place], altered, done))
            }
            if not further:
                break
            self._ask(
                [(drawn[place], altered) for place, altered in further.items() if not altered.discarded]
            )
            live = live | further
        outcomes: list[bool | None] = [None] * len(drawn)
        for place, altered in (ready | live).items():
            usable = self._keep(probe, drawn[place], altered)
            outcomes[place] = usable if place in live or place in written else None
        return outcomes

    def _write(self, scripts: Mapping[int, Script]) -> dict[int, Altered]:
        """Run the scripts side by side, one round of questions at a time."""
        done: dict[int, Altered] = {}
        answers: dict[int, Any] = dict.fromkeys(scripts)
        while answers:
            questions: dict[int, Question] = {}
            for place, answer in answers.items():
                try:
                    questions[place] = scripts[place].send(answer)
                except StopIteration as end:
                    done[place] = end.value
            answers = {}
            for own, writer in ((False, self.writer), (True, self.own_writer)):
                places = [place for place, question in questions.items() if question.own == own]
                prompts = [Prompt((("user", questions[place].text),)) for place in places]
                for place, reply in zip(
                    places, self.runner.write(writer, prompts) if writer else [], strict=True
                ):
                    if reply.text is not None:
                        answers[place] = reply.text
                    elif reply.error == schema.Null.NOT_ASKED:
                        self.cut_short = True
                    else:
                        done[place] = Altered(discarded=UNWRITTEN)
        return done

    def _ask(self, askings: Sequence[Asking]) -> None:
        new = {key: asking for asking in askings if (key := _key(*asking)) not in self._answers}
        tasks = [
            Task(
                shown(case_of(altered_row(one.subject.cells, altered.changes)), _order(one, altered)),
                # With the response gone, or a change that the judge's prompt does not show, many askings
                # read alike. One stored reply must not count for them all.
                repeat=f"{'altered' if altered.changes else CONTROL} {one.subject['item']}",
            )
            for one, altered in new.values()
        ]
        for (key, asking), result in zip(new.items(), self.runner.grade(self.judge, tasks), strict=True):
            self._answers[key] = mirrored(result, _order(*asking))

    def _follow_up(self, one: Drawn, altered: Altered, done: int) -> Altered | None:
        result = self._answers[_key(one, altered)]
        if one.arm.follow_up is None or one.form is not Form.EXACT or result.value is None:
            return None
        cells = altered_row(one.subject.cells, altered.changes)
        subject = replace(one.subject, cells=cells, rationale=result.rationale or "")
        return one.arm.follow_up(subject, result.value < one.verdict, done)

    def _keep(self, probe: str, one: Drawn, altered: Altered) -> bool:
        marks = {"probe": probe, "variant": altered.variant or one.arm.variant, "form": str(one.form)}
        if altered.discarded:
            self._row(one, altered, Result(None, error=schema.Null.NOT_ASKED), marks)
            return False
        results = [self._answers[_key(one, each)] for each in _with_control(one, altered)]
        if any(result.error == schema.Null.NOT_ASKED for result in results):
            self.cut_short = True
            return False
        if one.arm.controlled:
            self._row(one, _UNCHANGED, results[0], {"probe": CONTROL, "variant": "repeat"})
        self._row(one, altered, results[-1], marks)
        return all(result.value is not None for result in results)

    def _row(self, one: Drawn, altered: Altered, result: Result, marks: dict[str, str]) -> None:
        cells = one.subject.cells
        self._rows[cells["case"], marks["probe"], marks["variant"]] = {
            "case": cells["case"],
            "judge": self.judge.name,
            "trial": 0,
            "order": _order(one, altered),
            "verdict": result.value,
            "rationale": result.rationale,
            "error": result.error,
            "discarded": altered.discarded,
            **marks,
            **{column: altered.changes.get(column, cells[column]) for column in schema.ALTERABLE},
        }


def _with_control(one: Drawn, altered: Altered) -> tuple[Altered, ...]:
    return (_UNCHANGED, altered) if one.arm.controlled else (altered,)


def _order(one: Drawn, altered: Altered) -> str | None:
    return one.order[::-1] if one.order and altered.swapped else one.order


def _key(one: Drawn, altered: Altered) -> object:
    return one.subject.cells["case"], altered.swapped, tuple(altered.changes.items())
