"""The set-ups that `tune` compares: judges, their variants and their combinations, and what each costs."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any, Protocol, TypeAlias

import polars as pl

from voirdire.commands.grading import RESPONSE_COLUMNS, grade_cases, preflight, was_asked
from voirdire.commands.scorecard import Scorecard
from voirdire.errors import InputError
from voirdire.findings import JudgeInfo
from voirdire.judges import Judge, JudgeSpec, Result, Runner, Task, resolve_judge
from voirdire.judges.base import NOT_ASKED, Calls
from voirdire.judges.function import FunctionJudge
from voirdire.judges.panel import Cascade, Panel, Votes
from voirdire.judges.schema import FewShotExample
from voirdire.judges.spec import judge_from_spec, spec_of
from voirdire.llm.budget import cost_of
from voirdire.llm.calls import Call, FunctionCall, Reply, digest
from voirdire.llm.endpoints import Endpoint
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.case import Case
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.table.view import cases_at

# A set-up in a form that `audit` takes: a spec wherever there is one, else the user's function, else the
# votes, panel or cascade that was built around such functions.
TunedJudge: TypeAlias = JudgeSpec | Callable[[Case], Any] | Judge


@dataclass(frozen=True)
class Cost:
    """Calls, tokens and dollars. `tokens` and `dollars` are None once any part of them is unknown."""

    calls: float = 0.0
    tokens: float | None = 0.0
    dollars: float | None = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        tokens = None if self.tokens is None or other.tokens is None else self.tokens + other.tokens
        dollars = None if self.dollars is None or other.dollars is None else self.dollars + other.dollars
        return Cost(self.calls + other.calls, tokens, dollars)

    def __truediv__(self, count: int) -> "Cost":
        return Cost(
            self.calls / count, self.tokens and self.tokens / count, self.dollars and self.dollars / count
        )

    def amount(self, unit: str) -> float:
        return float(getattr(self, unit) or 0.0)


def common_unit(costs: Collection[Cost]) -> str:
    """Return the first of dollars, tokens and calls that is known for all of `costs`."""
    total = sum(costs, Cost())
    return "dollars" if total.dollars else "tokens" if total.tokens else "calls"


class _CostMeter:
    """Passes calls on, and adds up what they cost whether they were sent or stored."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self.note = calls.note
        self.dry_run = calls.dry_run
        self.cost = Cost()

    async def ask(self, calls: Sequence[Call]) -> list[Reply]:
        replies = await self._calls.ask(calls)
        for call, reply in zip(calls, replies, strict=True):
            tokens = reply.input_tokens + reply.output_tokens
            # A server that reports no usage is not free.
            unknown = not tokens and not reply.error
            self.cost += Cost(1, None, None) if unknown else Cost(1, tokens, cost_of(call.endpoint, reply))
        return replies

    async def invoke(self, groups: Sequence[Sequence[FunctionCall]]) -> list[list[Reply]]:
        self.cost += Cost(sum(map(len, groups)), None, None)
        return await self._calls.invoke(groups)

    def inline(self, judge: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        self.cost += Cost(len(tasks), None, None)
        return self._calls.inline(judge, tasks)

    def add_cost(self, cost: Cost) -> None:
        """Add what a cached result cost when it was first given."""
        self.cost += cost
        if isinstance(self._calls, _CostMeter):
            self._calls.add_cost(cost)


class MeteredJudge(Judge):
    """A judge that caches its results for the run, and records what they cost with nothing stored.

    Panels and votes made of it repeat none of its calls, even for a function that the store does not keep.
    """

    def __init__(self, judge: Judge, name: str) -> None:
        self.name = name
        self._judge = judge
        self._cache: dict[str, tuple[Result, Cost]] = {}
        self._total = Cost()
        self._verdicts = 0

    @property
    def cost(self) -> Cost:
        """The mean cost of one verdict."""
        return self._total / max(1, self._verdicts)

    def info(self) -> JudgeInfo:
        return self._judge.info().model_copy(update={"name": self.name})

    def endpoints(self) -> list[Endpoint]:
        return self._judge.endpoints()

    def check(self, tasks: Sequence[Task]) -> None:
        self._judge.check(tasks)

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        keys = [digest(vars(task.case), task.trial, task.repeat) for task in tasks]
        known = [self._cache.get(key) for key in keys]
        if isinstance(calls, _CostMeter):
            calls.add_cost(sum((cached[1] for cached in known if cached), Cost()))
        pending = [index for index, cached in enumerate(known) if cached is None]
        meter = _CostMeter(calls)
        answers = await self._judge.grade([tasks[index] for index in pending], meter) if pending else []
        fresh = dict(zip(pending, answers, strict=True))
        if NOT_ASKED not in answers:
            self._total += meter.cost
            self._verdicts += len(pending)
        each = meter.cost / max(1, len(pending))
        self._cache.update((keys[index], (result, each)) for index, result in fresh.items())
        return [cached[0] if cached else fresh[index] for index, cached in enumerate(known)]


class Setups(Protocol):
    """The candidates of a search, called or recorded, by name. The first of `names` is today's."""

    names: list[str]
    # Whether verdicts cost nothing, so that no set-up need be dropped early.
    is_free: bool

    def verdicts(self, name: str, cases: pl.Series) -> pl.DataFrame | None:
        """Return `case`, `order` and `verdict` for at least `cases`, or None if the run stopped first."""

    def combinations(self, ranked: list[str]) -> list[str]:
        """Add the votes, panels and cascades worth trying, and return their names. `ranked` is best first."""

    def is_redundant(self, name: str) -> bool:
        """Whether the set-up has turned out to give another's verdicts at a higher cost."""

    def cost(self, name: str) -> Cost:
        """Return the mean cost of one verdict."""

    def judge(self, name: str) -> TunedJudge:
        """Return the set-up for use after the run."""

    def info(self, name: str) -> JudgeInfo: ...


_STYLES = ("standard", "flexible", "strict", "evidence_first")
_EXAMPLE_COUNT = 4
_LONGEST_EXAMPLE = 6000  # characters
# Fewer items than this have none to spare for examples.
_FEWEST_ITEMS = 24
_EXAMPLE_TEXTS = ("prompt", "response", "response_a", "response_b", "reference", "criterion")


def batch_sizes(table: Table) -> list[int | str]:
    """Return the values of `criteria_per_call` that make a difference on this table."""
    criteria = table.cases.height / table.cases.select(RESPONSE_COLUMNS).n_unique()
    return [1, *([4] if criteria > 8 else []), *(["all"] if criteria > 1 else [])]


def uses_builtin_prompt(spec: TunedJudge) -> bool:
    return isinstance(spec, JudgeSpec) and spec.model is not None and spec.template is None


def variants(
    name: str,
    spec: TunedJudge,
    vary: Collection[str],
    sizes: Sequence[int | str],
    examples: list[FewShotExample],
) -> Iterator[JudgeSpec]:
    """Yield `spec` in every other style and batch size, with one vote. A user's own prompt is kept."""
    if not isinstance(spec, JudgeSpec):
        return
    styles: list[str] = [spec.style]
    if "style" in vary and uses_builtin_prompt(spec):
        styles += [*_STYLES, *(["few_shot"] if examples and not spec.examples else [])]
    batches: list[int | str] = [spec.criteria_per_call, *(sizes if "batch" in vary and spec.model else [])]
    votes = 1 if "votes" in vary else spec.votes
    for size, style in product(dict.fromkeys(batches), dict.fromkeys(styles)):
        changes: dict[str, tuple[Any, str]] = {
            "style": (style, style.replace("_", " ")),
            "criteria_per_call": (size, f"{size} per call"),
            "votes": (votes, "1 vote"),
        }
        changes = {key: change for key, change in changes.items() if change[0] != getattr(spec, key)}
        if changes:
            yield spec.model_copy(
                update={key: value for key, (value, _) in changes.items()}
                | {"name": ", ".join([name, *(words for _, words in changes.values())])}
                | ({"examples": examples} if style == "few_shot" and not spec.examples else {})
            )


def pick_examples(
    table: Table, scorecard: Scorecard, choosing: list[str]
) -> tuple[list[FewShotExample], list[str]]:
    """Pick a few short labelled cases, spread over the labels, as few-shot examples.

    Returns the examples and their items, on which no set-up may be scored.
    """
    if len(choosing) < _FEWEST_ITEMS:
        return [], []
    index = pl.col("item").replace_strict(choosing, range(len(choosing)))
    size = pl.sum_horizontal(pl.col(_EXAMPLE_TEXTS).str.len_chars())
    rows = table.attach(scorecard.on_items(choosing).rows, *_EXAMPLE_TEXTS).filter(size <= _LONGEST_EXAMPLE)
    label, is_pair = pl.col("label"), scorecard.scale.kind == "pair"
    level = label.sign() if is_pair else (scorecard.scale.unit(label) * 3).round()
    rows = rows.sort(index, "criterion", "response").unique("item", keep="first", maintain_order=True)
    rows = rows.sort(pl.int_range(pl.len()).over(level), maintain_order=True).head(_EXAMPLE_COUNT)
    # Our prompt offers A, B or tie, and a mean of annotators need not be a score that anyone gave.
    labels = rows["label"].sign() if is_pair else rows["label"].round(1)
    examples = [
        FewShotExample(
            **{text: getattr(case, text) for text in _EXAMPLE_TEXTS}, verdict=str(scorecard.scale.show(value))
        )
        for case, value in zip(cases_at(table, rows["case"]), labels, strict=True)
    ]
    return examples, rows["item"].to_list()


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


# Panels are drawn from this many of the best judges, which makes at most 120 of them.
_MOST_MEMBERS = 7
# A judge takes part if it was asked this share of the labelled cases that today's was.
_MIN_ASKED_SHARE = 0.8


class RecordedSetups:
    """The judges whose verdicts are in the table, and panels of them.

    Each judge counts with its first trial, as one call would give it.
    """

    is_free = True

    def __init__(self, table: Table, scale: Scale, labelled: pl.Series, today: str | None) -> None:
        if len(table.judges) < 2:
            raise InputError(
                f"There is nothing to compare: name your judge with {option('judge')}, "
                "or give the recorded verdicts of two or more judges."
            )
        today = today or table.judges[0]
        if today not in table.judges:
            raise InputError(
                f'{option("today")} "{today}" is no judge of this data. It has: {", ".join(table.judges)}.'
            )
        asked = table.verdicts.filter(pl.col("case").is_in(labelled.implode()), was_asked())
        rows = asked.sort("trial", maintain_order=True).unique(["judge", "case", "order"], keep="first")
        rows = rows.filter(pl.col("judge").eq(today).any().over("case"))
        counts = dict(rows.group_by("judge").agg(pl.col("case").n_unique()).iter_rows())
        fewest = max(1, _MIN_ASKED_SHARE * counts.get(today, 0))
        self.names = [today, *(j for j in table.judges if j != today and counts.get(j, 0) >= fewest)]
        self.left_out = [judge for judge in table.judges if judge not in self.names]
        rows = rows.filter(pl.col("judge").is_in(self.names))
        self._rows = rows.filter(pl.col("judge").n_unique().over("case") == len(self.names))
        self._scale = scale
        self._members = {name: [name] for name in self.names}

    @property
    def cases(self) -> pl.Series:
        """The labelled cases that every judge was asked."""
        return self._rows["case"].unique()

    def verdicts(self, name: str, cases: pl.Series) -> pl.DataFrame:
        wanted = pl.col("judge").is_in(self._members[name]) & pl.col("case").is_in(cases.implode())
        return panel_verdicts(self._rows.filter(wanted), self._scale)

    def combinations(self, ranked: list[str]) -> list[str]:
        best = sorted(ranked[:_MOST_MEMBERS])
        panels = (some for size in range(2, len(best) + 1) for some in combinations(best, size))
        new = {name: list(some) for some in panels if (name := " + ".join(some)) not in self._members}
        self._members |= new
        return list(new)

    def is_redundant(self, name: str) -> bool:
        return False

    def cost(self, name: str) -> Cost:
        return Cost(len(self._members[name]), None, None)

    def judge(self, name: str) -> JudgeSpec:
        members = [JudgeSpec(name=member, model=member) for member in self._members[name]]
        return members[0] if len(members) == 1 else JudgeSpec(name=name, members=[*members])

    def info(self, name: str) -> JudgeInfo:
        return JudgeInfo(name=name, kind="recorded" if len(self._members[name]) == 1 else "panel")


def panel_verdicts(rows: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    """Combine verdicts as a live panel does, for all cases at once. A pair keeps only its side."""
    usable = pl.col("verdict").drop_nulls()
    if scale.kind == "numeric":
        # Sorted and rounded, so that neither the members' order nor rounding error breaks a tie of ranks.
        verdict = usable.sort().mean().round(9)
    else:
        sides = (-1.0, 0.0, 1.0)
        verdict = pl.coalesce(
            pl.when(2 * (usable.sign() == side).sum() > usable.len()).then(side) for side in sides
        )
    return rows.group_by("case", "order").agg(verdict=verdict).sort("case", "order")
