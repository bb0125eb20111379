"""Each command's arguments, flags and help. Its code is imported only when it runs."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from voirdire.cli.flags import CONFIG, FailOn, Json, Wording, takes
from voirdire.cli.output import finish, show_lint_warnings, until_closed
from voirdire.errors import InputError
from voirdire.options import TUNE_FOLDER, BatchOptions, CallOptions, ReadOptions, keywords

if TYPE_CHECKING:
    from voirdire.commands.run import Run

app = Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
rubric = Typer(no_args_is_help=True, rich_markup_mode=None, help="Write, compare, lint and score rubrics.")
app.add_typer(rubric, name="rubric")

_READING = (*keywords(ReadOptions), "config")
_PROMPT_TABLES = ("format", "columns", "encoding", "config")
_CALLING = keywords(CallOptions)
_SAMPLING = ("sample", "seed")
_AUDITING = ("judge", "writer", "probes", "trials", *_SAMPLING, "only", "by", "thresholds", "no_text")
_REPORT_FOLDER = Wording("FOLDER", "Gets the report and the graded table.", Path("voirdire-report"))

Files = Annotated[list[Path], Argument(metavar="FILE", help="Tables, logs or folders of them.")]


@app.command()
@takes("demo", [*_AUDITING, *_CALLING, "config"], out=_REPORT_FOLDER)
def demo(run: "Run", fail_on: FailOn = None, as_json: Json = False) -> None:
    """Audit two simulated judges on a built-in exam, offline.

    With --judge, your judge takes the exam instead. --sample sets the number of items.
    """
    from voirdire.commands.demo import demo

    finish(run, run.execute(demo), as_json, fail_on)


@app.command()
@takes(
    "init",
    ["columns", "values", "overall", "scale", "cutoff", "lower_is_better", "encoding", "config"],
    out=Wording("FILE", "Where the settings go.", CONFIG),
)
def init(file: Annotated[Path, Argument(metavar="FILE", help="A table or a log.")], run: "Run") -> None:
    """Show how each column is read, correct it, and write voirdire.toml."""
    from voirdire.cli.init import init

    init(run, file)


@app.command()
@takes(
    "audit",
    [*_READING, *_AUDITING, "split", "max_error", "epsilon", "without_flagged", *_CALLING],
    out=_REPORT_FOLDER,
)
def audit(files: Files, run: "Run", fail_on: FailOn = None, as_json: Json = False) -> None:
    """Run every check that the data allows.

    With --judge, also grade the rows and cross-examine the judge.
    """
    from voirdire.commands.audit import audit

    finish(run, run.execute(audit, files), as_json, fail_on)


@app.command()
@takes(
    "grade",
    [*_READING, "judge", "trials", *_SAMPLING, *_CALLING, *keywords(BatchOptions)],
    out=Wording("FILE", "The graded table: .csv, .jsonl, .parquet..."),
)
def grade(files: Files, run: "Run", fail_on: FailOn = None, as_json: Json = False) -> None:
    """Only grade, and write the table."""
    from voirdire.commands.grade import grade

    options = run.options
    if not options.judge or not (options.out or options.dry_run or options.no_wait or options.batch_requests):
        raise InputError("grade needs a judge and a place for the table: --judge J --out FILE.")
    finish(run, run.execute(grade, files), as_json, fail_on)


@app.command()
@takes(
    "convert", [*_READING], out=Wording("FILE", "A .csv, .tsv, .jsonl, .json, .parquet or .xlsx file.", ...)
)
def convert(files: Files, run: "Run", as_json: Json = False) -> None:
    """Write tables, logs or benchmarks as one long table."""
    from voirdire.commands.convert import convert
    from voirdire.report.terminal import Terminal
    from voirdire.text import counted

    report = run.execute(convert, files)
    aside, table = Terminal(sys.stderr), report.table
    assert table is not None
    for note in report.notes:
        aside.say_whole(note, "dim")
    for warning in report.warnings:
        aside.say_whole(f"Warning: {warning}", "yellow")
    counts = {
        "row": len(table),
        "item": table.item_count,
        "verdict": table.verdicts.height,
        "label": table.labels.height + table.decisions.height,
    }
    held = ", ".join(counted(count, noun) for noun, count in counts.items())
    Terminal(sys.stderr if as_json else sys.stdout).say_whole(f"Wrote {run.options.out}: {held}.")
    if as_json:
        print(json.dumps(report.to_dict(), indent=1))


@app.command()
@takes(
    "bench",
    ["judge", "predictions", "prompt", *_SAMPLING, "thresholds", "no_text", *_CALLING, "config"],
    writer=Wording("J", "Writes rubrics for rubricbench, and picks files for judgeeval."),
    out=Wording("FOLDER", "Where the report and the predictions go."),
)
def bench(
    name: Annotated[str, Argument(metavar="NAME", help="judgebench, ruverbench, rubricbench or judgeeval.")],
    path: Annotated[Path, Argument(metavar="PATH", help="The benchmark's data: a file or its folder.")],
    run: "Run",
    fail_on: FailOn = None,
    as_json: Json = False,
) -> None:
    """Score a judge on a published benchmark, by its own rule."""
    from voirdire.commands.bench import bench

    run.command += f" {name}"
    finish(run, run.execute(bench, name, path), as_json, fail_on)


@app.command()
@takes(
    "tune",
    [*_READING, "judge", "today", "vary", "split", *_SAMPLING, "thresholds", *_CALLING],
    out=Wording("PATH", "A folder for the report and judge.toml, or a .toml for the winner.", TUNE_FOLDER),
    writer=Wording("J", "The model that rewrites, for --vary prompt or criteria."),
    only=Wording("CHECK,...", "With --vary prompt: the probe to mend."),
)
def tune(files: Files, run: "Run", as_json: Json = False) -> None:
    """Find a more accurate or a cheaper judge set-up. The first --judge is today's."""
    from voirdire.commands.tune import tune

    finish(run, run.execute(tune, files), as_json)


@app.command()
@takes(
    "label",
    [
        *_READING,
        "budget",
        "annotator",
        "save",
        "show",
        "abstained",
        "min_confidence",
        "port",
        "no_browser",
        "seed",
    ],
    out=Wording("FILE", "Write the sample as a .csv or .xlsx sheet, and exit."),
)
def label(files: Files, run: "Run") -> None:
    """Label a random sample of rows, in a browser or in a spreadsheet."""
    from voirdire.cli.label import label

    label(run, files)


@app.command()
@takes("diff", [*_READING, "no_text", "seed", "out"])
def diff(
    old: Annotated[
        Path, Argument(metavar="OLD", help="A report's folder, its report.json, or a graded table.")
    ],
    new: Annotated[Path, Argument(metavar="NEW", help="The same, after the change.")],
    run: "Run",
    fail_on: FailOn = None,
    as_json: Json = False,
) -> None:
    """Show what really changed between two audits."""
    from voirdire.commands.diff import diff

    finish(run, run.execute(diff, old, new), as_json, fail_on)


@app.command("compare")
@takes(
    "compare",
    [*_READING, "judge", "trials", *_SAMPLING, "by", "thresholds", "no_text", *_CALLING],
    out=Wording("FOLDER", "Gets the report and the graded table.", Path("voirdire-compare")),
)
def compare_versions(
    old: Annotated[Path, Argument(metavar="OLD", help="The old version's responses: a table or a log.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The new version's responses to the same items.")],
    run: "Run",
    fail_on: FailOn = None,
    as_json: Json = False,
) -> None:
    """Say whether the new version of your system is better or worse.

    Both files are graded already, or --judge grades them.
    """
    from voirdire.commands.compare import compare

    finish(run, run.execute(compare, old, new), as_json, fail_on)


@rubric.command()
@takes(
    "rubric write",
    [*_PROMPT_TABLES, "setting", "examples", "procedure", "distil", "max_steps", *_SAMPLING, *_CALLING],
    writer=Wording("J", "provider/MODEL, a .toml file or file.py:function.", ...),
    out=Wording("FILE", "A .yaml, .json, .jsonl, .csv or .md file.", Path("generated-rubric.yaml")),
)
def write(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A table of prompts, or a Markdown, text or PDF document.")
    ],
    run: "Run",
    fail_on: FailOn = None,
    as_json: Json = False,
) -> None:
    """Have a model write a rubric whose criteria quote their source."""
    from voirdire.commands.rubric.write import write

    finish(run, run.execute(write, source), as_json, fail_on)


@rubric.command()
@takes(
    "rubric compare",
    [
        *_PROMPT_TABLES,
        "matcher",
        "embeddings",
        "similarity",
        "ceiling",
        "responses",
        "judge",
        *_SAMPLING,
        "thresholds",
        "out",
        *_CALLING,
    ],
    writer=Wording("J", "The model for --matcher model."),
)
def compare(
    generated: Annotated[Path, Argument(metavar="GENERATED", help="The rubric to test.")],
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="The rubric that you trust.")],
    run: "Run",
    fail_on: FailOn = None,
    as_json: Json = False,
) -> None:
    """Measure how much of a trusted rubric another one covers, and what it invents."""
    from voirdire.commands.rubric.compare import compare

    if fail_on and not run.thresholds(["rubric_match"]):
        raise InputError("--fail-on needs the F1 that passes, as in --threshold rubric_match=0.6.")
    finish(run, run.execute(compare, generated, reference), as_json, fail_on)


@rubric.command()
@takes(
    "rubric lint",
    [*_PROMPT_TABLES, "source", "ignore", "fix", "thresholds", "out", *_CALLING],
    writer=Wording("J", "A model that rates necessity and rigidity."),
)
def lint(
    path: Annotated[
        Path, Argument(metavar="RUBRIC", help="A rubric, or a table or log that holds criteria.")
    ],
    run: "Run",
    fail_on: FailOn = None,
    as_json: Json = False,
) -> None:
    """Find criteria that are compound, vague, repeated, contradictory or wrongly weighted."""
    from voirdire.commands.rubric.lint import lint

    report = run.execute(lint, path)
    if not as_json:
        with until_closed(sys.stdout):
            show_lint_warnings(report)
    finish(run, report, as_json, fail_on)


@rubric.command()
@takes("rubric score", [*_READING, "out", "seed"])
def score(
    graded: Annotated[
        Path, Argument(metavar="GRADED", help="A graded tree, a ticked checklist or a table of verdicts.")
    ],
    run: "Run",
    as_json: Json = False,
) -> None:
    """Give the score of a graded rubric, by category too."""
    from voirdire.commands.rubric.score import score

    finish(run, run.execute(score, graded), as_json)
