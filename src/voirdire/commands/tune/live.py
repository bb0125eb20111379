"""Set-ups that are called: the user's judges, their variants, and combinations of the best."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from voirdire.commands.grading import RESPONSE_COLUMNS, grade_cases, preflight, was_asked
from voirdire.commands.tune.costs import Cost, MeteredJudge, common_unit
from voirdire.commands.tune.setups import TunedJudge
from voirdire.commands.tune.variants import batch_sizes, variants
from voirdire.errors import InputError
from voirdire.findings import JudgeInfo
from voirdire.judges import Judge, JudgeSpec, Runner, Task, resolve_judge
from voirdire.judges.function import FunctionJudge
from voirdire.judges.panel import Cascade, Panel, Votes
from voirdire.judges.schema import FewShotExample
from voirdire.judges.spec import judge_from_spec, spec_of
from voirdire.table import schema
from voirdire.table.table import Table
from voirdire.table.view import cases_at

_VOTES = (3, 5)
_PANELS = (3, 5)


@dataclass
class _Setup:
    judge: MeteredJudge
    source: TunedJudge
    family: str  # the user's judge that it is a variant of
    voted: str | None = None  # the set-up that it asks several times
    verdicts: pl.DataFrame = field(default_factory=schema.VERDICTS.to_frame)

    @property
    def spec(self) -> JudgeSpec | None:
        return self.source if isinstance(self.source, JudgeSpec) else None


class LiveSetups:
    """Set-ups that are called: the user's judges, their variants, and combinations of the best."""

    is_free = False

    def __init__(
        self,
        table: Table,
        runner: Runner,
        judges: Sequence[tuple[Judge, TunedJudge]],
        vary: Collection[str],
        examples: list[FewShotExample],
        values: Mapping[str, str] | None = None,
    ) -> None:
        self._table, self._runner, self._vary, self._values = Table(table.cases), runner, vary, values
        self._setups: dict[str, _Setup] = {}
        preflight(table, [judge for judge, _ in judges], runner)
        for judge, source in judges:
            self._register(_Setup(MeteredJudge(judge, judge.name), source, judge.name))
        sizes = batch_sizes(table)
        for judge, spec in judges:
            for variant in variants(judge.name, spec, vary, sizes, examples):
                # A user's template may have no place for several criteria.
                with suppress(InputError):
                    varied = judge_from_spec(variant, values)
                    varied.check([Task(case) for case in cases_at(table, [0])])
                    self._register(_Setup(MeteredJudge(varied, varied.name), variant, judge.name))
        self.names = list(self._setups)

    def verdicts(self, name: str, cases: pl.Series) -> pl.DataFrame | None:
        setup = self._setups[name]
        pending = self._with_siblings(cases) if _batches_criteria(setup.spec) else cases
        pending = pending.filter(~pending.is_in(setup.verdicts["case"].implode()))
        if pending.len():
            rows = grade_cases(self._table, setup.judge, self._runner, pending.to_list()).verdicts
            if not (rows.select(was_asked().all()).item() or self._runner.options.dry_run):
                return None
            setup.verdicts = pl.concat([setup.verdicts, rows.select(*schema.VERDICTS)])
        return setup.verdicts

    def combinations(self, ranked: list[str]) -> list[str]:
        known = set(self._setups)
        # The best of each of the user's judges comes first: different models share fewer errors.
        leaders = list({self._setups[name].family: name for name in reversed(ranked)}.values())
        leaders.sort(key=ranked.index)
        if "votes" in self._vary:
            for votes in _VOTES:
                self._register(self._voting(ranked[0], votes))
        if "panel" in self._vary:
            pool = [*leaders, *(name for name in ranked if name not in leaders)]
            largest = min(len(pool), max(3, len(leaders)))
            for size in [2] if len(pool) == 2 else [size for size in _PANELS if size <= largest]:
                self._register(self._combined([self._setups[name] for name in pool[:size]], cascade=False))
        if "cascade" in self._vary and len(leaders) > 1:
            for cascade in self._cascades(leaders):
                self._register(cascade)
        return [name for name in self._setups if name not in known]

    def is_redundant(self, name: str) -> bool:
        setup = self._setups[name]
        if setup.voted is None or self._runner.options.dry_run:
            return False
        own, single = (
            s.verdicts.sort("case", "order")["verdict"] for s in (setup, self._setups[setup.voted])
        )
        return own.equals(single)

    def cost(self, name: str) -> Cost:
        return self._setups[name].judge.cost

    def judge(self, name: str) -> TunedJudge:
        return self._setups[name].source

    def info(self, name: str) -> JudgeInfo:
        return self._setups[name].judge.info()

    def _cascades(self, leaders: list[str]) -> Iterator[_Setup]:
        """The cheapest judge answers twice, and passes a case to the best other where the answers differ."""
        unit = common_unit([self.cost(name) for name in leaders])
        cheap = min(reversed(leaders), key=lambda name: self.cost(name).amount(unit))
        strong, *rest = (self._setups[name] for name in leaders if name != cheap)
        yield self._combined([self._voting(cheap, 2) or self._setups[cheap], strong], cascade=True)
        if rest:
            # A judge may repeat its own errors, so a second judge is tried as the check too.
            second = min(rest, key=lambda setup: setup.judge.cost.amount(unit))
            panel = self._combined([self._setups[cheap], second], cascade=False)
            yield self._combined([panel, strong], cascade=True)

    def _voting(self, name: str, votes: int) -> _Setup | None:
        """Return the set-up with that many votes; None if it votes already or all would be the same."""
        single = self._setups[name]
        spec, voting_name = single.spec, f"{name.removesuffix(', 1 vote')}, {votes} votes"
        if spec and (spec.votes > 1 or spec.members or spec.options.get("temperature") == 0):
            return None
        spec = spec and spec.model_copy(update={"votes": votes, "name": voting_name})
        # A model's votes are sampled at another temperature than its single call, so its spec decides.
        judge = judge_from_spec(spec, self._values) if spec and spec.model else Votes(single.judge, votes)
        # Under the function's own name, an audit would take its recorded verdicts for those of the votes.
        voter = single.source
        if callable(voter):
            voter = FunctionJudge(voter, voting_name, values=self._values)
        source = spec or Votes(resolve_judge(voter), votes)
        return _Setup(MeteredJudge(judge, voting_name), source, single.family, name)

    def _combined(self, members: list[_Setup], *, cascade: bool) -> _Setup:
        names = [member.judge.name for member in members]
        name = (" then " if cascade else " + ").join(f"({n})" if "," in n or "+" in n else n for n in names)
        specs: list[str | JudgeSpec] = [member.spec for member in members if member.spec]
        composite = Cascade if cascade else Panel
        source = (
            JudgeSpec(name=name, members=specs, combine="cascade" if cascade else "majority")
            if len(specs) == len(members)
            else composite([resolve_judge(member.source, values=self._values) for member in members], name)
        )
        return _Setup(MeteredJudge(composite([member.judge for member in members], name), name), source, name)

    def _register(self, setup: _Setup | None) -> None:
        if setup is not None:
            self._setups.setdefault(setup.judge.name, setup)

    def _with_siblings(self, cases: pl.Series) -> pl.Series:
        """Add the other criteria of the same responses: in real use they share the call, and sway it."""
        rows = self._table.cases.select("case", *RESPONSE_COLUMNS)
        siblings = rows.join(rows[cases], RESPONSE_COLUMNS, "semi", nulls_equal=True, maintain_order="left")
        return siblings["case"]


def _batches_criteria(spec: JudgeSpec | None) -> bool:
    return spec is not None and (
        spec.criteria_per_call != 1 or any(_batches_criteria(spec_of(m)) for m in spec.members)
    )
