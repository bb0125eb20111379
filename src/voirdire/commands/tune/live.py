"""Set-ups that are called: the user's judges, their variants, and combinations of the best."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from voirdire.commands.grading import grade_cases, preflight
from voirdire.commands.tune.costs import Cost, Metered, common_unit
from voirdire.commands.tune.variants import RESPONSE, batch_sizes, variants
from voirdire.errors import InputError
from voirdire.findings import JudgeInfo
from voirdire.judges import Judge, JudgeSpec, Runner, Task
from voirdire.judges.panel import Cascade, Panel, Votes
from voirdire.judges.schema import Example
from voirdire.judges.spec import judge_from_spec, spec_of
from voirdire.table import schema
from voirdire.table.table import Table
from voirdire.table.view import cases_at

_VOTES = (3, 5)
_PANELS = (3, 5)


@dataclass
class _Setup:
    judge: Metered
    spec: JudgeSpec | None
    family: str  # the user's judge that it is a variant of
    voter: str | None = None  # the set-up that it asks several times
    verdicts: pl.DataFrame = field(default_factory=schema.VERDICTS.to_frame)


class Live:
    """A `Field`."""

    free = False

    def __init__(
        self,
        table: Table,
        runner: Runner,
        judges: Sequence[tuple[Judge, JudgeSpec | None]],
        vary: Collection[str],
        shots: list[Example],
    ) -> None:
        self._table, self._runner, self._vary = Table(table.cases), runner, vary
        self._setups: dict[str, _Setup] = {}
        preflight(table, [judge for judge, _ in judges], runner)
        for judge, spec in judges:
            self._add(judge.name, judge, spec, judge.name)
        sizes = batch_sizes(table)
        for judge, spec in judges:
            for variant in variants(judge.name, spec, vary, sizes, shots) if spec else ():
                # A user's template may have no place for several criteria.
                with suppress(InputError):
                    varied = judge_from_spec(variant)
                    varied.check([Task(case) for case in cases_at(table, [0])])
                    self._add(varied.name, varied, variant, judge.name)
        self.names = list(self._setups)

    def verdicts(self, name: str, cases: pl.Series) -> pl.DataFrame | None:
        setup = self._setups[name]
        due = self._with_siblings(cases) if _batches(setup.spec) else cases
        due = due.filter(~due.is_in(setup.verdicts["case"].implode()))
        if due.len():
            rows = grade_cases(self._table, setup.judge, self._runner, due.to_list()).verdicts
            unasked = rows.filter(schema.null_reason() == str(schema.Null.NOT_ASKED)).height
            if unasked and not self._runner.options.dry_run:
                return None
            setup.verdicts = pl.concat([setup.verdicts, rows.select(*schema.VERDICTS)])
        return setup.verdicts

    def combinations(self, ranked: list[str]) -> list[str]:
        known = set(self._setups)
        # The best of each of the user's judges comes first: different models share fewer errors.
        heads = list({self._setups[name].family: name for name in reversed(ranked)}.values())
        heads.sort(key=ranked.index)
        if "votes" in self._vary:
            for votes in _VOTES:
                self._enter(self._voting(ranked[0], votes))
        if "panel" in self._vary:
            pool = [*heads, *(name for name in ranked if name not in heads)]
            for size in [2] if len(pool) == 2 else [size for size in _PANELS if size <= max(3, len(heads))]:
                if size <= len(pool):
                    self._enter(self._joined([self._setups[name] for name in pool[:size]], cascade=False))
        if "cascade" in self._vary and len(heads) > 1:
            for cascade in self._cascades(heads):
                self._enter(cascade)
        return [name for name in self._setups if name not in known]

    def redundant(self, name: str) -> bool:
        setup = self._setups[name]
        if setup.voter is None or self._runner.options.dry_run:
            return False
        own, single = (
            s.verdicts.sort("case", "order")["verdict"] for s in (setup, self._setups[setup.voter])
        )
        return own.equals(single)

    def cost(self, name: str) -> Cost:
        return self._setups[name].judge.cost

    def spec(self, name: str) -> JudgeSpec | None:
        return self._setups[name].spec

    def info(self, name: str) -> JudgeInfo:
        return self._setups[name].judge.info()

    def _cascades(self, heads: list[str]) -> Iterator[_Setup]:
        """The cheapest judge answers twice, and passes a case to the best other where the answers differ."""
        unit = common_unit(self.cost(name) for name in heads)
        cheap = min(reversed(heads), key=lambda name: self.cost(name).amount(unit))
        strong, *rest = (self._setups[name] for name in heads if name != cheap)
        yield self._joined([self._voting(cheap, 2) or self._setups[cheap], strong], cascade=True)
        if rest:
            # A judge may repeat its own errors, so a second judge is tried as the check too.
            second = min(rest, key=lambda setup: setup.judge.cost.amount(unit))
            yield self._joined(
                [self._joined([self._setups[cheap], second], cascade=False), strong], cascade=True
            )

    def _voting(self, name: str, votes: int) -> _Setup | None:
        """None where it votes already, or where every vote would be the same."""
        single = self._setups[name]
        spec, called = single.spec, f"{name.removesuffix(', 1 vote')}, {votes} votes"
        if spec and (spec.votes > 1 or spec.members or spec.options.get("temperature") == 0):
            return None
        spec = spec and spec.model_copy(update={"votes": votes, "name": called})
        # A model's votes are sampled at another temperature than its single call, so its spec decides.
        judge = judge_from_spec(spec) if spec and spec.model else Votes(single.judge, votes)
        return _Setup(Metered(judge, called), spec, single.family, name)

    def _joined(self, members: list[_Setup], *, cascade: bool) -> _Setup:
        names = [
            f"({m.judge.name})" if "," in m.judge.name or "+" in m.judge.name else m.judge.name
            for m in members
        ]
        name = " then ".join(names) if cascade else " + ".join(names)
        specs: list[str | JudgeSpec] = [member.spec for member in members if member.spec]
        spec = (
            JudgeSpec(name=name, members=specs, combine="cascade" if cascade else "majority")
            if len(specs) == len(members)
            else None
        )
        judge = (Cascade if cascade else Panel)([member.judge for member in members], name)
        return _Setup(Metered(judge, name), spec, name)

    def _add(self, name: str, judge: Judge, spec: JudgeSpec | None, family: str) -> None:
        self._enter(_Setup(Metered(judge, name), spec, family))

    def _enter(self, setup: _Setup | None) -> None:
        if setup is not None:
            self._setups.setdefault(setup.judge.name, setup)

    def _with_siblings(self, cases: pl.Series) -> pl.Series:
        """Unlabelled criteria share the call in real use, and sway it, so they do here too."""
        rows = self._table.cases.select("case", *RESPONSE)
        return rows.join(rows[cases], on=RESPONSE, how="semi", nulls_equal=True, maintain_order="left")[
            "case"
        ]


def _batches(spec: JudgeSpec | None) -> bool:
    return spec is not None and (
        spec.criteria_per_call != 1 or any(_batches(spec_of(m)) for m in spec.members)
    )
