"""`voirdire rubric ...`."""

import sys
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from voirdire.cli import flags
from voirdire.cli.flags import CallFlags, InputFlags
from voirdire.cli.groups import grouped
from voirdire.cli.output import check_out, finish
from voirdire.errors import InputError

if TYPE_CHECKING:
    from voirdire.report.report import Report
    from voirdire.table.source import ReadOptions

rubric = Typer(no_args_is_help=True, rich_markup_mode=None, help="Write, compare, lint and score rubrics.")

_WARNINGS_PER_CODE = 10

Folder = Annotated[Path | None, Option("--out", metavar="DIR", help="A folder for the full report.")]


class Setting(StrEnum):
    DIRECT = "direct"
    EXAMPLES = "examples"
    AGENT = "agent"
    PROCEDURE = "procedure"


class Matcher(StrEnum):
    LEXICAL = "lexical"
    EMBEDDINGS = "embeddings"
    MODEL = "model"


@dataclass(frozen=True)
class TableFlags:
    """The input flags that bear on a table of prompts or responses."""

    format: Annotated[str | None, Option("--format", metavar="NAME", help="A table's format.")] = None
    column: Annotated[
        list[str] | None, Option("--column", metavar="OURS=THEIRS", help="Name a table's column.")
    ] = None

    def options(self) -> "ReadOptions":
        return InputFlags(format=self.format, column=self.column).options()


@rubric.command()
@grouped
def write(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A table of prompts, or a Markdown, text or PDF document.")
    ],
    writer: Annotated[
        str, Option("--writer", metavar="J", help="provider/MODEL, a .toml file or file.py:function.")
    ],
    inputs: TableFlags,
    calls: CallFlags,
    out: Annotated[
        Path, Option("--out", metavar="FILE", help="A .yaml, .json, .jsonl, .csv or .md file.")
    ] = Path("generated-rubric.yaml"),
    setting: Annotated[
        Setting | None, Option("--setting", help="Each adds to the one before. Default: the least that fits.")
    ] = None,
    examples: Annotated[
        list[Path] | None, Option("--examples", metavar="FILE", help="Rubrics of other tasks. Repeatable.")
    ] = None,
    procedure: Annotated[
        Path | None, Option("--procedure", metavar="FILE", help="Your written procedure, in place of ours.")
    ] = None,
    distil: Annotated[
        bool, Option("--distil", "--distill", help="Write the procedure from --examples.")
    ] = False,
    max_steps: Annotated[
        int, Option("--max-steps", min=1, metavar="N", help="The agent's calls per source.")
    ] = 30,
    sample: flags.Sample = None,
    seed: flags.Seed = 0,
    fail_on: flags.FailOn = None,
    as_json: flags.Json = False,
) -> None:
    """Have a model write a rubric whose criteria quote their source."""
    from voirdire.commands.rubric import write as rubric_write
    from voirdire.judges import Runner

    check_out(out.parent)
    options = rubric_write.WriteOptions(
        writer, out, setting, tuple(examples or ()), procedure, distil, max_steps, sample, seed
    )
    with Runner(calls.options()) as runner:
        report = rubric_write.write(source, options, inputs.options(), runner)
    finish(report, out=None, as_json=as_json, fail_on=fail_on)


@rubric.command()
@grouped
def compare(
    generated: Annotated[Path, Argument(metavar="GENERATED", help="The rubric to test.")],
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="The rubric that you trust.")],
    inputs: TableFlags,
    calls: CallFlags,
    matcher: Annotated[Matcher | None, Option("--matcher", help="Default: lexical, which is weak.")] = None,
    embeddings: Annotated[
        str | None,
        Option(
            "--embeddings", metavar="SPEC", help="all-MiniLM-L6-v2 (default), a folder or provider/MODEL."
        ),
    ] = None,
    writer: Annotated[
        str | None, Option("--writer", metavar="J", help="The model for --matcher model.")
    ] = None,
    similarity: Annotated[
        float | None, Option("--similarity", metavar="X", help="The cosine that is a match.")
    ] = None,
    ceiling: Annotated[
        Path | None, Option("--ceiling", metavar="FILE", help="A second human rubric.")
    ] = None,
    responses: Annotated[
        Path | None, Option("--responses", metavar="FILE", help="Responses for --judge to score with both.")
    ] = None,
    judge: flags.Judges = None,
    sample: flags.Sample = None,
    threshold: flags.Thresholds = None,
    fail_on: flags.FailOn = None,
    out: Folder = None,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
) -> None:
    """Measure how much of a trusted rubric another one covers, and what it invents."""
    from voirdire.commands.rubric import compare as rubric_compare
    from voirdire.judges import Runner

    check_out(out)
    least = flags.thresholds(threshold, "rubric_match").get("rubric_match")
    if fail_on and least is None:
        raise InputError("--fail-on needs the F1 that passes, as in --threshold rubric_match=0.6.")
    options = rubric_compare.CompareOptions(
        matcher, embeddings, writer, similarity, ceiling, responses, tuple(judge or ()), sample, least, seed
    )
    with Runner(calls.options()) as runner:
        report = rubric_compare.compare(generated, reference, options, inputs.options(), runner)
    finish(report, out=None if calls.dry_run else out, as_json=as_json, fail_on=fail_on)


@rubric.command()
@grouped
def lint(
    path: Annotated[
        Path, Argument(metavar="RUBRIC", help="A rubric, or a table or log that holds criteria.")
    ],
    inputs: TableFlags,
    calls: CallFlags,
    writer: Annotated[
        str | None, Option("--writer", metavar="J", help="A model that rates necessity and rigidity.")
    ] = None,
    source: Annotated[
        Path | None, Option("--source", metavar="FILE", help="The task or table of prompts, for --writer.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option("--ignore", metavar="CODE,...", help="Leave these codes out.")
    ] = None,
    threshold: flags.Thresholds = None,
    fail_on: flags.FailOn = None,
    out: Folder = None,
    as_json: flags.Json = False,
) -> None:
    """Find criteria that are compound, vague, repeated, contradictory or wrongly weighted."""
    from voirdire.commands.rubric import lint as rubric_lint
    from voirdire.judges import Runner

    check_out(out)
    codes = tuple(code.strip() for given in ignore or () for code in given.split(","))
    most = flags.thresholds(threshold, "rubric_lint").get("rubric_lint", 0.0)
    options = rubric_lint.LintOptions(writer, source, codes, most)
    with Runner(calls.options()) as runner:
        report = rubric_lint.lint(path, options, inputs.options(), runner)
    if not as_json:
        _show_warnings(report)
    finish(report, out=None if calls.dry_run else out, as_json=as_json, fail_on=fail_on)


@rubric.command()
@grouped
def score(
    graded: Annotated[
        Path, Argument(metavar="GRADED", help="A graded tree, a ticked checklist or a table of verdicts.")
    ],
    inputs: InputFlags,
    out: Folder = None,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
) -> None:
    """Give the score of a graded rubric, by category too."""
    from voirdire.commands.rubric import score as rubric_score

    check_out(out)
    finish(rubric_score.score(graded, inputs.options(), seed), out=out, as_json=as_json)


def _show_warnings(report: "Report") -> None:
    """The summary's tables cut long cells short, and a rewrite is of no use unless it is whole."""
    from itertools import groupby

    from voirdire.commands.rubric.lint_finding import WARNINGS
    from voirdire.findings import Listing
    from voirdire.report.terminal import Terminal

    terminal = Terminal(sys.stdout)
    listings = [f for f in report.findings[0].figures if isinstance(f, Listing) and f.title == WARNINGS]
    for code, group in groupby((row for listing in listings for row in listing.rows), lambda row: row[0]):
        rows = list(group)
        for _, item, place, criterion, reason, rewrite in rows[:_WARNINGS_PER_CODE]:
            where = ", ".join(str(part) for part in (item and f"item {item}", place) if part)
            terminal.say(f"{code} {where}", "bold yellow")
            terminal.say(str(criterion), indent=2)
            terminal.say(str(reason), "dim", 2)
            terminal.say(f"Try: {rewrite}", "cyan", 2)
            terminal.say()
        if len(rows) > _WARNINGS_PER_CODE:
            terminal.say(
                f"{len(rows) - _WARNINGS_PER_CODE:,} more of {code}: see --out DIR or --json.", "dim"
            )
            terminal.say()
