"""The public functions: one for each command, with a keyword for each of its flags.

Each command's code is imported on first use, so that an audit does not wait for the others.
"""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pkgutil import resolve_name
from typing import Any, Literal, Protocol, TypeAlias, cast

from voirdire.commands.run import Run
from voirdire.commands.tune.report import TuneReport
from voirdire.judges import Judge, JudgeSpec
from voirdire.options import Options
from voirdire.report.report import Report
from voirdire.table.case import Case
from voirdire.table.rubric import Rubric
from voirdire.table.table import Table


class Frame(Protocol):
    """A polars or pandas frame."""

    @property
    def columns(self) -> Any: ...


PathName: TypeAlias = str | PathLike[str]
_Source: TypeAlias = PathName | Table | Report | Frame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Data: TypeAlias = _Source | Sequence[_Source]
RubricLike: TypeAlias = PathName | Rubric | Frame | Sequence[str | Mapping[str, Any]]
JudgeLike: TypeAlias = PathName | JudgeSpec | Judge | Callable[[Case], Any]
Judges: TypeAlias = JudgeLike | Sequence[JudgeLike]
WriterLike: TypeAlias = PathName | JudgeSpec | Callable[[str], Any]
ProbeLike: TypeAlias = PathName | Callable[[Case], Any]
Names: TypeAlias = str | Sequence[str]


def load(
    data: Data,
    *,
    labels: Data | None = None,
    rubric: RubricLike | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    overall: str | None = None,
    scale: str | None = None,
    cutoff: float | None = None,
    lower_is_better: Names | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
) -> Table:
    """Read data into a `Table`. Bad input raises `InputError`.

    Args:
        data: A file, a folder, a polars or pandas frame, a list of dicts, a `Report`, or a list of those.
        labels: Trusted answers, in any of the forms of `data`.
        rubric: Criteria for the rows that have none: a file, or a list of strings or dicts.
        format: The format's name, where detection is wrong.
        columns: Our names for columns, mapped to yours.
        values: Your spellings of verdicts, mapped to ours or to None.
        overall: The criterion that is the overall verdict.
        scale: "binary", "pair" or a range such as "1-5".
        cutoff: The score or probability from which a verdict is met. It turns numbers into met and unmet.
        lower_is_better: The criteria that measure a fault, such as "toxicity". They count as penalties.
        encoding: The encoding of files that are not Unicode, such as "cp1250". By default it is detected.
        config: A `voirdire.toml` that fills in what these leave open. Without it, none is read.

    Example:
        >>> table = load("grades.csv", columns={"label": "Human"}, values={"n/a": None})
    """
    options = {name: value for name, value in locals().items() if name != "data"}
    return Run("load", Options(**options)).load(data)


def audit(
    data: Data,
    judge: Judges | None = None,
    *,
    writer: WriterLike | None = None,
    probes: ProbeLike | Sequence[ProbeLike] | None = None,
    only: Names | None = None,
    by: Names | None = None,
    max_error: float | None = None,
    epsilon: float = Options.epsilon,
    without_flagged: bool = False,
    thresholds: Mapping[str, float] | None = None,
    trials: int = Options.trials,
    split: PathName | None = None,
    sample: int | None = None,
    seed: int = Options.seed,
    out: PathName | None = None,
    no_text: bool = False,
    labels: Data | None = None,
    rubric: RubricLike | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    overall: str | None = None,
    scale: str | None = None,
    cutoff: float | None = None,
    lower_is_better: Names | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
    base_url: str | None = None,
    concurrency: int = Options.concurrency,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float = Options.timeout,
    dry_run: bool = False,
    store: PathName | None = Options.store,
    executor: str = Options.executor,
    progress: bool = False,
) -> Report:
    """Run every check that the data allows; with a `judge`, grade and probe too.

    It blocks, and works inside a running event loop. A run that ends early, as on a spent budget, raises
    nothing: `Report.stopped` says why.

    Args:
        data: Whatever `load` takes. `labels` to `config` are also those of `load`.
        judge: A model's name, a TOML file, "file.py:function", a `JudgeSpec` or a function of one `Case`.
            Give a list for several.
        writer: The model, or function from text to text, that writes the probes' natural forms.
        probes: Your own probes: functions from a `Case` to an altered one.
        only: The checks to run.
        by: Further columns to slice by.
        max_error: For `automation`, the error allowed among the verdicts that the judge decides alone: 0.05.
        epsilon: How far the judge's share of wins may trail an annotator's, for `replacement`.
        without_flagged: Rank without the criteria that the check `criteria` flags.
        thresholds: Thresholds by check.
        trials: How often each case is graded.
        split: The `split.csv` of `tune`. Its held-out items are measured, and none of their cases is shown.
        sample: How many items to use, picked at random.
        seed: Seeds the sample, the probes' order and the intervals.
        out: A folder for the report. Without it, no file is written but the call store.
        no_text: Leave prompts and responses out of the report.
        base_url: Another server that speaks the judge's protocol.
        concurrency: How many calls run at once.
        max_calls: Stop after this many calls.
        max_cost: Stop before spending more US dollars than this.
        timeout: Seconds for one attempt at a call.
        dry_run: Make no call, and put the estimate in `Report.planned`.
        store: Where calls are kept; None keeps nothing.
        executor: Where function judges run: "threads" or "ray".
        progress: Show a progress bar.

    Example:
        >>> report = audit("grades.csv", labels="labels.csv")
        >>> report.finding("agreement").status
    """
    return _run("audit", "audit:audit", locals(), "data")


def grade(
    data: Data,
    judge: Judges,
    *,
    trials: int = Options.trials,
    sample: int | None = None,
    seed: int = Options.seed,
    out: PathName | None = None,
    batch: bool = False,
    no_wait: bool = False,
    batch_requests: PathName | None = None,
    batch_results: PathName | Sequence[PathName] | None = None,
    labels: Data | None = None,
    rubric: RubricLike | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    overall: str | None = None,
    scale: str | None = None,
    cutoff: float | None = None,
    lower_is_better: Names | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
    base_url: str | None = None,
    concurrency: int = Options.concurrency,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float = Options.timeout,
    dry_run: bool = False,
    store: PathName | None = Options.store,
    executor: str = Options.executor,
    progress: bool = False,
) -> Report:
    """Only grade. The verdicts are in `Report.table`, and the one finding is `coverage`.

    Args:
        out: A file for the graded table, as `Table.save` writes it.
        batch: Use OpenAI's or Anthropic's batch API.
        no_wait: With `batch`, submit, collect what has ended, and return.
        batch_requests: Write the calls to this file, and send none.
        batch_results: Files that hold the answers to those calls.

    The other arguments are those of `audit`.

    Example:
        >>> grade("replies.csv", "judge.toml", rubric=["Gives a date."]).table.scores()
    """
    return _run("grade", "grade:grade", locals(), "data")


def tune(
    data: Data,
    judge: Judges | None = None,
    *,
    today: str | None = None,
    vary: Names = Options.vary,
    writer: WriterLike | None = None,
    only: Names | None = None,
    thresholds: Mapping[str, float] | None = None,
    split: PathName | None = None,
    sample: int | None = None,
    seed: int = Options.seed,
    out: PathName | None = None,
    labels: Data | None = None,
    rubric: RubricLike | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    overall: str | None = None,
    scale: str | None = None,
    cutoff: float | None = None,
    lower_is_better: Names | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
    base_url: str | None = None,
    concurrency: int = Options.concurrency,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float = Options.timeout,
    dry_run: bool = False,
    store: PathName | None = Options.store,
    executor: str = Options.executor,
    progress: bool = False,
) -> TuneReport:
    """Look for a more accurate or a cheaper judge, and test it on held-out items.

    The report's `best_judge` is the set-up to use, and its `save` writes it as `judge.toml`.

    Args:
        judge: The judges to start from, today's first. Without one, the recorded judges are compared.
        today: The recorded judge to beat; the first by default.
        vary: What to try, or "none" to compare just the judges given.
        split: The `split.csv` to keep to. By default it is the one in `out`, or an earlier run's.
        writer: The model or function that rewrites, where `vary` has "prompt" or "criteria".
        only: The probes that a rewrite of the prompt should mend.
        out: A folder for the report and `judge.toml`, or a `.toml` file for the winner.

    The other arguments are those of `audit`.

    Example:
        >>> tuned = tune("replies.csv", "judge.toml", labels="labels.csv", vary=["style", "votes"])
        >>> audit("replies.csv", tuned.best_judge, labels="labels.csv")
    """
    return cast(TuneReport, _run("tune", "tune:tune", locals(), "data"))


def diff(
    old: Data,
    new: Data,
    *,
    seed: int = Options.seed,
    out: PathName | None = None,
    no_text: bool = False,
    labels: Data | None = None,
    rubric: RubricLike | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    overall: str | None = None,
    scale: str | None = None,
    cutoff: float | None = None,
    lower_is_better: Names | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
) -> Report:
    """Show what really changed between two audits.

    Args:
        old: A `Report`, its folder or JSON file, or graded data in any form that `load` takes.
        new: The same, after the change.

    The other arguments are those of `audit`.

    Example:
        >>> diff("baseline", audit("replies.csv", "judge.toml")).trips("fail")
    """
    return _run("diff", "diff:diff", locals(), "old", "new")


def compare(
    old: Data,
    new: Data,
    judge: Judges | None = None,
    *,
    by: Names | None = None,
    thresholds: Mapping[str, float] | None = None,
    trials: int = Options.trials,
    sample: int | None = None,
    seed: int = Options.seed,
    out: PathName | None = None,
    no_text: bool = False,
    labels: Data | None = None,
    rubric: RubricLike | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    overall: str | None = None,
    scale: str | None = None,
    cutoff: float | None = None,
    lower_is_better: Names | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
    base_url: str | None = None,
    concurrency: int = Options.concurrency,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float = Options.timeout,
    dry_run: bool = False,
    store: PathName | None = Options.store,
    executor: str = Options.executor,
    progress: bool = False,
) -> Report:
    """Say whether the new version of a system is better or worse than the old, on the same items.

    The finding is `comparison`, and its metric `difference` is new minus old, corrected by any labels.
    `Report.flips()` gives the cases that changed.

    Args:
        old: The old version's responses, in any form that `load` takes.
        new: The new version's responses to the same items.
        judge: Grades both. Without it, their recorded verdicts are compared.

    The other arguments are those of `audit`.

    Example:
        >>> compare("main.csv", "branch.csv", "judge.toml", rubric=["Gives a date."]).trips("fail")
    """
    return _run("compare", "compare:compare", locals(), "old", "new")


def bench(
    name: Literal["judgebench", "ruverbench", "rubricbench", "judgeeval"],
    path: PathName,
    judge: Judges | None = None,
    *,
    predictions: PathName | Sequence[PathName] | None = None,
    prompt: Literal["bare", "reason-first"] | None = None,
    writer: WriterLike | None = None,
    thresholds: Mapping[str, float] | None = None,
    sample: int | None = None,
    seed: int = Options.seed,
    out: PathName | None = None,
    no_text: bool = False,
    config: PathName | None = None,
    base_url: str | None = None,
    concurrency: int = Options.concurrency,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float = Options.timeout,
    dry_run: bool = False,
    store: PathName | None = Options.store,
    executor: str = Options.executor,
    progress: bool = False,
) -> Report:
    """Score a judge on a published benchmark, by the benchmark's own rule.

    Args:
        name: The benchmark.
        path: Its data: a file or its folder.
        predictions: Files of verdicts in the benchmark's own format, to score besides any `judge`.
        prompt: For judgebench, how a model is asked.
        writer: Writes rubrics for rubricbench, and picks files for judgeeval.
        out: A folder for the report and the judges' predictions.

    The other arguments are those of `audit`.

    Example:
        >>> bench("judgebench", "pairs.jsonl", "judge.toml", sample=50).finding("agreement").get()
    """
    return _run(f"bench {name}", "bench:bench", locals(), "name", "path")


def write_rubric(
    source: Data,
    writer: WriterLike,
    *,
    setting: Literal["direct", "examples", "agent", "procedure"] | None = None,
    examples: RubricLike | Sequence[RubricLike] | None = None,
    procedure: PathName | None = None,
    distil: bool = False,
    max_steps: int = Options.max_steps,
    sample: int | None = None,
    seed: int = Options.seed,
    out: PathName | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
    base_url: str | None = None,
    concurrency: int = Options.concurrency,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float = Options.timeout,
    dry_run: bool = False,
    store: PathName | None = Options.store,
    executor: str = Options.executor,
    progress: bool = False,
) -> Report:
    """Have a model write a rubric whose criteria quote their source. It is in `Report.rubric`.

    Args:
        source: A table of prompts, or a Markdown, text or PDF document.
        writer: A model's name, a TOML file, a `JudgeSpec` or a function from text to text.
        setting: How much help the writer gets; by default the least that uses what is given.
        examples: Rubrics of other tasks. A string here is a path.
        procedure: A file with your written procedure, in place of ours.
        distil: Write the procedure from `examples`.
        max_steps: The agent's calls for each source.
        out: A .yaml, .json, .jsonl, .csv or .md file for the rubric.

    The other arguments are those of `audit`.

    Example:
        >>> lint_rubric(write_rubric("task.md", "writer.toml").rubric)
    """
    return _run("rubric write", "rubric.write:write", locals(), "source")


def compare_rubrics(
    generated: RubricLike,
    reference: RubricLike,
    *,
    matcher: Literal["lexical", "embeddings", "model"] | None = None,
    embeddings: PathName | None = None,
    writer: WriterLike | None = None,
    similarity: float | None = None,
    ceiling: RubricLike | None = None,
    responses: Data | None = None,
    judge: Judges | None = None,
    thresholds: Mapping[str, float] | None = None,
    sample: int | None = None,
    seed: int = Options.seed,
    out: PathName | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
    base_url: str | None = None,
    concurrency: int = Options.concurrency,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float = Options.timeout,
    dry_run: bool = False,
    store: PathName | None = Options.store,
    executor: str = Options.executor,
    progress: bool = False,
) -> Report:
    """Measure how much of a trusted rubric another one covers, and what it invents.

    Args:
        generated: The rubric to test: a file, or a list of strings or dicts.
        reference: The rubric that you trust.
        matcher: How criteria are matched; by default "lexical", which is weak.
        embeddings: The embedding model: a name, a folder or "provider/MODEL".
        writer: The model that matches, for `matcher="model"`.
        similarity: The cosine that is a match.
        ceiling: A second human rubric, to show how far two people agree.
        responses: Responses for `judge` to score with both rubrics.

    The other arguments are those of `audit`.

    Example:
        >>> compare_rubrics(["Gives a date."], "expert.yaml").finding("rubric_match").get()
    """
    return _run("rubric compare", "rubric.compare:compare", locals(), "generated", "reference")


def lint_rubric(
    rubric: RubricLike,
    *,
    writer: WriterLike | None = None,
    source: Data | None = None,
    ignore: Names | None = None,
    fix: PathName | None = None,
    thresholds: Mapping[str, float] | None = None,
    out: PathName | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
    base_url: str | None = None,
    concurrency: int = Options.concurrency,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float = Options.timeout,
    dry_run: bool = False,
    store: PathName | None = Options.store,
    executor: str = Options.executor,
    progress: bool = False,
) -> Report:
    """Find criteria that are compound, vague, repeated, contradictory or wrongly weighted.

    Args:
        rubric: A file, a table or log that holds criteria, or a list of strings or dicts.
        writer: A model that rates each criterion's necessity and rigidity.
        source: The task or the table of prompts that `writer` rates them against.
        ignore: The codes of warnings to leave out.
        fix: A file for the rubric with the rewrites applied. `Report.rubric` holds it in any case.

    The other arguments are those of `audit`.

    Example:
        >>> lint_rubric(["Is good and gives a date."]).finding("rubric_lint").summary
    """
    return _run("rubric lint", "rubric.lint:lint", locals(), "rubric")


def score_rubric(
    graded: Data | RubricLike,
    *,
    seed: int = Options.seed,
    out: PathName | None = None,
    labels: Data | None = None,
    rubric: RubricLike | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    overall: str | None = None,
    scale: str | None = None,
    cutoff: float | None = None,
    lower_is_better: Names | None = None,
    encoding: str | None = None,
    config: PathName | None = None,
) -> Report:
    """Give the score of a graded rubric, by category too.

    Args:
        graded: A graded tree, a ticked checklist, a list of dicts with verdicts, or a table of verdicts.

    The other arguments are those of `audit`.

    Example:
        >>> score_rubric([{"criterion": "Gives a date.", "weight": 2, "verdict": True}]).metrics()
    """
    return _run("rubric score", "rubric.score:score", locals(), "graded")


def _run(command: str, function: str, arguments: Mapping[str, Any], *positional: str) -> Report:
    """Run `module:name` of `voirdire.commands`. Arguments that are not `positional` are its options."""
    run = Run(
        command, Options(**{name: value for name, value in arguments.items() if name not in positional})
    )
    report = run.execute(
        resolve_name(f"voirdire.commands.{function}"), *(arguments[name] for name in positional)
    )
    run.save(report)
    return report
