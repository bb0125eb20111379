"""Set-ups that are called: the user's judges, their variants, and combinations of the best."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from voirdire.commands.grading import RESPONSE_COLUMNS, grade_cases, preflight
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.costs import Cost, MeteredJudge, common_unit
from voirdire.commands.tune.scores import with_met_scores
from voirdire.commands.tune.setups import TunedJudge
from voirdire.commands.tune.trials import is_cut_short, lacks_logprobs, longest_prompt
from voirdire.commands.tune.variants import batch_sizes, variants
from voirdire.errors import InputError
from voirdire.findings import JudgeInfo
from voirdire.judges import Judge, JudgeSpec, Runner, Task, resolve_judge
from voirdire.judges.function import FunctionJudge
from voirdire.judges.panel import Cascade, Panel, Votes
from voirdire.judges.schema import FewShotExample
from voirdire.judges.spec import judge_from_spec, spec_of
from voirdire.llm.logprobs import LOGPROB_OPTIONS
from voirdire.table import schema
from voirdire.table.schema import was_asked
from voirdire.table.table import Table
from voirdire.table.view import cases_at

_VOTES = (3, 5)
_PANELS = (3, 5)
_LOGPROB_TRIES = 3


@dataclass
class _Setup:
    judge: MeteredJudge
    source: TunedJudge
    family: str  # the user's judge that it is a variant of
    voted: str | None = None  # the set-up that it asks several times
    graded: Table | None = None  # the cases, with its verdicts so far

    @property
    def verdicts(self) -> pl.DataFrame:
        return schema.VERDICTS.to_frame() if self.graded is None else self.graded.verdicts

    @property
    def spec(self) -> JudgeSpec | None:
        return self.source if isinstance(self.source, JudgeSpec) else None


class LiveSetups:
    """Set-ups that are called: the user's judges, their variants, and combinations of the best.

    `choosing` holds the cases that set-ups are chosen on, and `notes` says what could not be tried.
    """

    is_free = False

    def __init__(
        self,
        table: Table,
        runner: Runner,
        judges: Sequence[tuple[Judge, TunedJudge]],
        vary: Collection[str],
        examples: list[FewShotExample],
        choosing: Scorecard,
        values: Mapping[str, str] | None = None,
    ) -> None:
        # Numbers from a judge are read as scores only in a table with labels. None is fitted here.
        self._table = Table(table.cases, labels=table.labels.head(1), withheld=table.withheld)
        self._runner, self._vary, self._values = runner, vary, values
        self.notes: list[str] = []
        self._setups: dict[str, _Setup] = {}
        preflight(table, [judge for judge, _ in judges], runner)
        tasks = [Task(case) for case in cases_at(table, choosing.rows["case"])]
        self._scale, sizes = choosing.scale, batch_sizes(table)
        sources = [self._with_logprobs(judge.name, source, tasks) for judge, source in judges]
        for (judge, given), source in zip(judges, sources, strict=True):
            asked = judge if source is given else resolve_judge(source, values=values)
            self._register(_Setup(MeteredJudge(asked, judge.name), source, judge.name))
        # While choosing, one call with log-probabilities serves with and without a cut-off. That can flatter
        # today's judge, since its replies are then read even if cut off, so held-out items get it as given.
        (today, given), first = judges[0], self._setups[judges[0][0].name]
        self._today = (
            first if first.source is given else _Setup(MeteredJudge(today, today.name), given, today.name)
        )
        for (judge, _), source in zip(judges, sources, strict=True):
            for variant in variants(judge.name, source, vary, sizes, examples):
                self._register_spec(variant, judge.name)
            if (spec := self._splittable(source)) and spec.max_input_tokens and is_cut_short(spec, tasks):
                self._register_spec(_split(spec, judge.name, spec.max_input_tokens), judge.name)
        self.names = list(self._setups)

    def trial(self, name: str, part: Scorecard) -> pl.DataFrame | None:
        return self.scored(name, part.rows["case"])

    def scored(self, name: str, cases: pl.Series) -> pl.DataFrame | None:
        rows = self._grade(self._setups[name], cases)
        return None if rows is None else with_met_scores(rows)

    def verdicts(self, name: str, cases: pl.Series) -> pl.DataFrame | None:
        if self._runner.options.dry_run and len(self._setups) == 1:
            # With no answers no cut-off is fitted, but in a real run it is the finalist beside today's.
            self._grade(self._setups[name], cases)
        return self._grade(self._as_given(name), cases)

    def combinations(self, ranked: list[str]) -> list[str]:
        known = set(self._setups)
        leaders = self._leaders(ranked)
        for name in leaders:
            self._split_what_was_refused(name)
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

    def panel_members(self, ranked: list[str]) -> list[str]:
        # Scores with no cut-off of their judge's own are cut by the table, after a panel has voted.
        uncut = (
            name for name in ranked if schema.has_values(self._setups[name].verdicts, schema.FITTED_CUTOFF)
        )
        return [] if self._table.has(schema.SCORE_SCALE) or any(uncut) else self._leaders(ranked)

    def _leaders(self, ranked: list[str]) -> list[str]:
        """The best of each of the user's judges: different models share fewer errors."""
        leaders = {self._setups[name].family: name for name in reversed(ranked)}
        return sorted(leaders.values(), key=ranked.index)

    def weighted(self, weights: dict[str, float], cutoff: float | None, name: str) -> TunedJudge:
        members = [self._setups[member] for member in weights]
        specs: list[str | JudgeSpec] = [member.spec for member in members if member.spec]
        if len(specs) == len(members):
            return JudgeSpec(name=name, members=specs, weights=[*weights.values()], cutoff=cutoff)
        judges = [resolve_judge(member.source, values=self._values) for member in members]
        return Panel(judges, name, [*weights.values()], cutoff)

    def takes_cutoff(self, name: str) -> bool:
        setup = self._setups[name]
        # A cut-off would move the confidence by which a judge abstains or a cascade passes a case on.
        if isinstance(setup.source, Judge) or (
            setup.spec and (setup.spec.min_confidence is not None or setup.spec.combine == "cascade")
        ):
            return False
        return with_met_scores(setup.verdicts)[schema.SCORE].count() > 0

    def with_cutoff(self, name: str, cutoff: float, new_name: str) -> TunedJudge:
        source = self._setups[name].source
        if isinstance(source, JudgeSpec):
            return source.model_copy(update={"name": new_name, "cutoff": cutoff})
        assert callable(source)
        return FunctionJudge(source, new_name, values=self._values, cutoff=cutoff)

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
        return self._as_given(name).source

    def info(self, name: str) -> JudgeInfo:
        return self._as_given(name).judge.info()

    def _as_given(self, name: str) -> _Setup:
        return self._today if name == self.names[0] else self._setups[name]

    def _grade(self, setup: _Setup, cases: pl.Series) -> pl.DataFrame | None:
        table = self._table if setup.graded is None else setup.graded
        pending = self._with_siblings(cases) if _batches_criteria(setup.spec) else cases
        pending = pending.filter(~pending.is_in(table.verdicts["case"].implode()))
        if pending.len():
            table = grade_cases(table, setup.judge, self._runner, pending.to_list())
            if not (table.verdicts.select(was_asked().all()).item() or self._runner.options.dry_run):
                return None
            setup.graded = table
        return setup.verdicts

    def _with_logprobs(self, name: str, spec: TunedJudge, tasks: Sequence[Task]) -> TunedJudge:
        """Return a model that gives no score yet with its log-probabilities asked for, if it has any."""
        if "cutoff" not in self._vary or self._scale.kind != "binary" or not isinstance(spec, JudgeSpec):
            return spec
        has_scores = spec.confidence or spec.cutoff is not None or tasks[0].case.scale != "binary"
        if not spec.model or has_scores or any(key in spec.options for key in LOGPROB_OPTIONS):
            return spec
        if why := lacks_logprobs(spec, tasks[:_LOGPROB_TRIES], self._runner, self._values):
            self.notes.append(f'No cut-off on log-probabilities was tried for "{name}": {why}.')
            return spec
        return spec.model_copy(update={"confidence": "logprobs"})

    def _splittable(self, spec: TunedJudge) -> JudgeSpec | None:
        if "split" not in self._vary or self._scale.kind == "pair" or not isinstance(spec, JudgeSpec):
            return None
        return spec if spec.model and spec.shorten != "split" else None

    def _split_what_was_refused(self, name: str) -> None:
        """Add the set-up graded in parts, if its server found prompts too long that voirdire had sent."""
        setup = self._setups[name]
        refused = setup.verdicts.filter(schema.null_reason() == str(schema.Null.TOO_LONG))["case"]
        if (spec := self._splittable(setup.source)) is None or refused.is_empty():
            return
        tasks = [Task(case) for case in cases_at(self._table, refused)]
        sent = [task for task in tasks if not is_cut_short(spec, [task])]
        limit = longest_prompt(spec, sent, self._runner, self._values) if sent else spec.max_input_tokens
        if limit:
            self._register_spec(_split(spec, name, limit), setup.family)

    def _register_spec(self, spec: JudgeSpec, family: str) -> None:
        # A user's template may have no place for several criteria.
        with suppress(InputError):
            judge = judge_from_spec(spec, self._values)
            judge.check([Task(case) for case in cases_at(self._table, [0])])
            self._register(_Setup(MeteredJudge(judge, judge.name), spec, family))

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


def _split(spec: JudgeSpec, name: str, limit: int) -> JudgeSpec:
    return spec.model_copy(update={"name": f"{name}, split", "shorten": "split", "max_input_tokens": limit})


def _batches_criteria(spec: JudgeSpec | None) -> bool:
    return spec is not None and (
        spec.criteria_per_call != 1 or any(_batches_criteria(spec_of(m)) for m in spec.members)
    )
