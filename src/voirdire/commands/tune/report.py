"""What `tune` gives back: its findings, its report and the judge files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from os import PathLike
from os.path import lexists
from pathlib import Path

from pydantic import Field, SkipValidation
from pydantic.json_schema import SkipJsonSchema

from voirdire.checks.builders import items_to_settle
from voirdire.commands.held_out import Split
from voirdire.commands.scorecard import clip_change
from voirdire.commands.tune.search import Search
from voirdire.commands.tune.setups import TunedJudge
from voirdire.errors import InputError
from voirdire.files import write_text
from voirdire.findings import Chart, Finding, Listing, Metric, NextStep, Point, Series, Status, Usage
from voirdire.judges import JudgeSpec
from voirdire.judges.spec import spec_to_toml
from voirdire.options import TUNE_FOLDER
from voirdire.report.report import Report
from voirdire.report.words import metric_name, number, spaced
from voirdire.spelling import in_shell, option
from voirdire.stats.estimate import Estimate
from voirdire.stats.sequential import CHOOSING_SHARE, best_first
from voirdire.table.rubric import Rubric
from voirdire.text import counted

WINNER = "judge.toml"
CHEAPER = "cheaper.toml"
# How often the whole 95% interval of a gain of nothing lies above 0.
_LUCKY_WIN = 0.025


@dataclass(frozen=True)
class JudgeFiles:
    """Where the winner and the cheaper judge are written: in `folder`, unless `winner` is another path."""

    folder: Path
    winner: Path | None = None

    @classmethod
    def from_out(cls, out: Path) -> "JudgeFiles":
        """`out` is a folder for everything, or a `.toml` file for the winner alone."""
        return cls(TUNE_FOLDER, out) if out.suffix.lower() == ".toml" else cls(out)

    def path(self, name: str) -> Path:
        """Return the path for `WINNER` or `CHEAPER`."""
        return self.winner if self.winner and name == WINNER else self.folder / name

    def check(self, way_out: str) -> None:
        """Refuse to overwrite a judge that the user wrote or edited."""
        for path in map(self.path, (WINNER, CHEAPER)):
            if path.exists() and not (path.is_file() and is_unedited(path)):
                raise InputError(
                    f"{path} is not as tune wrote it, and would be overwritten. Move it, or {way_out}."
                )

    def write(self, judges: Mapping[str, TunedJudge | None]) -> list[str]:
        """Write those that are specs, and return a note for each earlier file that was set aside."""
        self.check("save to another folder")
        notes = []
        for name, judge in judges.items():
            path = self.path(name)
            keys = spec_to_toml(judge, path.parent.resolve()) if isinstance(judge, JudgeSpec) else None
            notes += supersede(path, keys)
        return notes


class TuneReport(Report):
    """The report of `tune`, with the judges that it advises.

    Attributes:
        best_judge: The set-up to use, which is today's unless another won. It is a `JudgeSpec`, or your own
            function, or the votes, panel or cascade made of your functions. `audit` takes any of them.
        cheaper_judge: A set-up that costs less and may be accurate enough, in the same forms, or None.
        best_rubric: The rubric with the criteria that were rewritten, or None. `audit` takes it as `rubric`.
        diff: The rewrite that was accepted, as a unified diff; empty if there is none.
    """

    best_judge: SkipJsonSchema[SkipValidation[TunedJudge]] = Field(exclude=True, repr=False)
    cheaper_judge: SkipJsonSchema[SkipValidation[TunedJudge | None]] = Field(None, exclude=True, repr=False)
    best_rubric: SkipJsonSchema[SkipValidation[Rubric | None]] = Field(None, exclude=True, repr=False)
    diff: SkipJsonSchema[str] = Field("", exclude=True, repr=False)
    # Where the run's `out` put the judge files.
    judge_files: SkipJsonSchema[JudgeFiles | None] = Field(None, exclude=True, repr=False)
    split: SkipJsonSchema[SkipValidation[Split | None]] = Field(None, exclude=True, repr=False)

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Report:
        """Open a saved report as a plain `Report`. Its judges are the files beside it."""
        return Report.read(path)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report, `split.csv`, and the judges that are specs as `judge.toml` and `cheaper.toml`.

        Nothing is written if that would overwrite a judge file or a split that you wrote or edited.
        """
        own, files = self.judge_files, JudgeFiles(Path(folder))
        notes = []
        if self.planned is None:
            if self.split:
                self.split.check(files.folder)
            judges = {WINNER: self.best_judge, CHEAPER: self.cheaper_judge}
            notes = (own if own and own.folder == files.folder else files).write(judges)
            if self.split:
                self.split.save(files.folder)
        page = super().save(folder)
        self.save_notes += notes
        return page


def supersede(path: Path, keys: str | None) -> list[str]:
    """Put `keys` in place of tune's earlier file, which was paid for too: it is renamed, and a note says so.

    With None, nothing takes its place, since it would pass for this run's advice.
    """
    text, notes = None if keys is None else with_checksum(keys), []
    earlier = path.read_text(encoding="utf-8") if path.exists() else ""
    if earlier and earlier != text:
        names = (path.with_stem(f"{path.stem}.earlier-{number}") for number in count(1))
        kept = next(name for name in names if not lexists(name))
        write_text(kept, earlier)
        notes.append(f"What an earlier run wrote as {path.name} is kept as {kept}.")
    if text is None:
        path.unlink(missing_ok=True)
    else:
        write_text(path, text)
    return notes


def with_checksum(keys: str) -> str:
    checksum = sha256(keys.encode(errors="replace")).hexdigest()[:8]
    return f"# Written by voirdire tune ({checksum}).\n{keys}"


def is_unedited(path: Path) -> bool:
    """An empty file has nothing to lose."""
    try:
        text = path.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError):
        return False
    return text in ("", with_checksum(text.partition("\n")[2]))


@dataclass(frozen=True)
class TuneFindings:
    """Words the result of a search.

    For `WINNER` and `CHEAPER`, `holders` names the file or the attribute that holds that judge, and
    `commands` has the command that audits it. A recorded judge has one only for a new cut-off.
    `looks` counts the different comparisons that the held-out items have decided, with this one.
    `rewriting` says how today's judge could be rewritten, if it can be.
    """

    search: Search
    holders: dict[str, str]
    commands: dict[str, NextStep]
    label_command: NextStep | None
    looks: int = 1
    rewriting: str = ""

    def findings(self) -> Iterator[Finding]:
        yield self._best()
        if self.search.cheaper in self.search.gains:
            yield self._cheaper(str(self.search.cheaper))

    def _best(self) -> Finding:
        search, gain = self.search, self.search.gain
        status, summary, advice = self._conclusion()
        more = items_to_settle(gain, 0, "above") if (gain.value or 0) > 0 else None
        switch = search.winner != search.today
        if switch and search.setups.is_free:
            advice += " Before you call it, put in the provider/MODEL and the prompt behind each name."
        if search.status(search.winner) == Status.FAIL:
            advice += (
                f" It is still short of {search.threshold:g}: try a stronger model, or clearer criteria. "
                f"{self.rewriting}"
            )
        if self.looks > 1 and status == Status.PASS:
            summary += f" This was look {self.looks} at those items, which makes a lucky win likelier."
        tested = status != Status.INFO and gain.value is not None
        return Finding(
            check="tune",
            judge=search.winner,
            scale=str(search.scorecard.scale),
            status=status,
            metric="gain",
            threshold=0 if tested else None,
            good="above" if tested else None,
            summary=summary,
            advice=advice.strip(),
            next_step=self.commands.get(WINNER) if switch else self.label_command if more else None,
            more_items=more and int(float(f"{more / (1 - CHOOSING_SHARE):.2g}")),
            notes=[
                f'"{name}" left {count:,} held-out verdicts missing, and they count as wrong.'
                for name, count in search.missing.items()
                if count
            ]
            + list(filter(None, map(search.setups.describe, search.held_out)))
            + describe_looks(self.looks),
            metrics=[
                Metric.of("gain", clip_change(gain, search.scorecard.metric)),
                *(m for name in search.held_out for m in self._metrics(name, {"setup": name})),
                Metric(name="looks", value=self.looks),
            ],
            figures=[self._chart(), self._listing()] if search.choosing else [],
        )

    def _conclusion(self) -> tuple[Status, str, str]:
        search, gain, leader = self.search, self.search.gain, self.search.leader
        holder = self.holders[WINNER]
        if not search.held_out:
            ahead = best_first({name: score.value for name, score in search.choosing.items()})
            so_far = f', and "{ahead[0]}" is ahead so far' if len(ahead) > 1 else ""
            return (
                Status.INCONCLUSIVE,
                f"The run stopped before any set-up could be confirmed; it scored {len(ahead):,}{so_far}.",
                f"{holder} holds today's set-up. Run again to go on, "
                f"or try less with {option('sample')} or {option('vary')}.",
            )
        if leader is None:
            judge = option("judge")
            how = f"with more {judge} flags" if in_shell() else f"to the list in {judge}"
            return (
                Status.INFO,
                "Nothing is really better: there was no set-up to try that differs from today's.",
                f"Add other judges {how}. {self.rewriting}".strip(),
            )
        before, after = (number(search.held_out[name].value, 3) for name in (search.today, leader))
        measured = (
            f"has {spaced(search.scorecard.metric)} {after} against today's {before} "
            f"on {gain.items:,} held-out items, {self._describe_cost(leader)}"
        )
        if search.is_significant:
            return Status.PASS, f'"{leader}" is really better: it {measured}.', f"Switch to {holder}."
        summary = (
            "Nothing is really better than today's set-up, as far as these labels can tell: "
            f'the best of the others, "{leader}", {measured}.'
        )
        if search.winner == leader:
            advice = f"{holder} holds it, as it led on both parts of the items, but that lead may be chance."
        else:
            advice = f"Keep today's set-up, which {holder} holds."
        is_worse = gain.high is not None and gain.high < 0
        return Status.INFO if is_worse else Status.INCONCLUSIVE, summary, advice

    def _cheaper(self, name: str) -> Finding:
        search, score = self.search, self.search.held_out[name]
        status = search.status(name)
        claim = {Status.PASS: "is", Status.FAIL: "is not"}.get(status, "may be")
        saves = search.costs[name] < search.costs[search.today]
        price = self._describe_cost(name) + ("" if saves else f', which is less than "{search.leader}" takes')
        return Finding(
            check="cheaper",
            judge=name,
            scale=str(search.scorecard.scale),
            status=status,
            metric=search.scorecard.metric,
            threshold=search.threshold,
            good="above",
            summary=(
                f'"{name}" {claim} accurate enough {price}: it has {spaced(search.scorecard.metric)} '
                f"{number(score.value, 3)} on {score.items:,} held-out items, where today's has "
                f"{number(search.held_out[search.today].value, 3)}."
            ),
            advice="" if status == Status.FAIL else f"{self.holders[CHEAPER]} holds it.",
            next_step=self.commands.get(CHEAPER),
            metrics=[
                *self._metrics(name, {}),
                Metric.of("gain", clip_change(search.gains[name], search.scorecard.metric)),
            ],
        )

    def _describe_cost(self, name: str) -> str:
        today = self.search.costs[self.search.today]
        what = "cost" if self.search.unit == "dollars" else self.search.unit
        if not today:
            return f"at {number(self.search.costs[name])} {self.search.unit} for 1,000 verdicts"
        ratio = self.search.costs[name] / today
        return f"at about the same {what}" if abs(ratio - 1) < 0.05 else f"at {ratio:.2g} times the {what}"

    def _metrics(self, name: str, where: dict[str, str]) -> list[Metric]:
        cost = Metric(name=f"{self.search.unit}_per_1000", value=self.search.costs[name], where=where)
        return [Metric.of(self.search.scorecard.metric, self.search.held_out[name], where), cost]

    def _chart(self) -> Chart:
        search = self.search

        def point(name: str, score: Estimate) -> Point:
            if name not in search.held_out:
                return Point(x=search.costs[name], y=score.value)
            label = "today" if name == search.today else "best other" if name == search.leader else "cheaper"
            return Point(x=search.costs[name], y=score.value, low=score.low, high=score.high, label=label)

        others = [point(name, s) for name, s in search.choosing.items() if name not in search.held_out]
        series = [
            Series(name="choosing items", points=others),
            Series(name="held-out items", points=[point(*entry) for entry in search.held_out.items()]),
        ]
        return Chart(
            title="Accuracy against cost",
            caption="Scores on the choosing items are rough, and the highest of them are partly luck.",
            x_axis=f"{search.unit} for 1,000 verdicts",
            y_axis=metric_name(search.scorecard.metric),
            series=[one for one in series if one.points],
        )

    def _listing(self) -> Listing:
        search = self.search
        order = sorted(
            search.choosing.items(),
            key=lambda entry: (entry[0] not in search.held_out, -entry[1].items, -(entry[1].value or -1)),
        )
        return Listing(
            title="Every set-up",
            caption="A set-up with fewer items was dropped earlier.",
            columns=["set-up", "held out", "choosing", "items", f"{search.unit} per 1,000"],
            rows=[
                [
                    f"{name} (today)" if name == search.today else name,
                    search.held_out.get(name, Estimate(None)).value,
                    score.value,
                    score.items,
                    search.costs[name],
                ]
                for name, score in order
            ],
        )


def describe_looks(looks: int) -> list[str]:
    """Say how often the held-out items have been looked at, and what that does to a win."""
    if looks < 2:
        return ["This is the first look at the held-out items that is on record."] if looks else []
    chance = 1 - (1 - _LUCKY_WIN) ** looks
    return [
        f"The held-out items have been looked at {looks} times, each time for other set-ups. If "
        f"none were better, one look would say so by luck {_LUCKY_WIN:.1%} of the time, and that many "
        f"looks up to about {chance:.0%}. Label new items to confirm a win after many tries."
    ]


def dry_run_finding(search: Search, planned: Usage) -> Finding:
    """Estimate the calls. With no answers, a dry run cannot know which set-ups would last."""
    price = "" if planned.cost is None else f" and ${planned.cost:,.2f}"
    return Finding(
        check="tune",
        status=Status.INFO,
        summary=(
            f"A dry run: the search would take about {counted(planned.calls, 'call')}{price}, "
            "more if the dearer set-ups last longest."
        ),
        advice=(
            f"Spend less with {option('sample')} or {option('vary')}, "
            f"and set a limit with {option('max_calls')} or {option('max_cost')}."
        ),
    )
