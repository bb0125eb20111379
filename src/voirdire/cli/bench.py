"""`voirdire bench`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voirdire import files
from voirdire.cli import flags
from voirdire.cli.groups import grouped
from voirdire.cli.output import check_out, finish


class Name(StrEnum):
    JUDGEBENCH = "judgebench"
    RUVERBENCH = "ruverbench"
    RUBRICBENCH = "rubricbench"
    JUDGEEVAL = "judgeeval"


class Style(StrEnum):
    BARE = "bare"
    REASON_FIRST = "reason-first"


@grouped
def bench(
    name: Annotated[Name, Argument(metavar="NAME", help="judgebench, ruverbench, rubricbench or judgeeval.")],
    path: Annotated[Path, Argument(metavar="PATH", help="The benchmark's data: a file or its folder.")],
    calls: flags.CallFlags,
    judge: flags.Judges = None,
    predictions: Annotated[
        list[Path] | None,
        Option("--predictions", metavar="FILE", help="Verdicts in the benchmark's own format. Repeatable."),
    ] = None,
    prompt: Annotated[
        Style | None, Option("--prompt", help="For judgebench: how a model is asked. Default: reason-first.")
    ] = None,
    writer: Annotated[
        str | None,
        Option(
            "--writer", metavar="J", help="Writes rubrics for rubricbench, and picks files for judgeeval."
        ),
    ] = None,
    sample: flags.Sample = None,
    seed: flags.Seed = 0,
    threshold: flags.Thresholds = None,
    fail_on: flags.FailOn = None,
    no_text: flags.NoText = False,
    out: Annotated[
        Path | None, Option("--out", metavar="FOLDER", help="Where the report and the predictions go.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Score a judge on a published benchmark, by its own rule."""
    from voirdire.commands import bench as workflow

    check_out(out)
    request = workflow.Request(
        path=path,
        judges=judge or (),
        predictions=predictions or (),
        writer=writer,
        prompt=prompt,
        sample=sample,
        seed=seed,
        thresholds=flags.thresholds(threshold, "agreement", "position"),
        run=calls.options(),
    )
    report, written = workflow.bench(name, request)
    if calls.dry_run:
        out = None
    if out is not None:
        for file, text in written.items():
            files.write_text(out / file, text)
            report.notes.append(f"Predictions in the benchmark's own format: {out / file}")
    finish(report, out=out, as_json=as_json, fail_on=fail_on, no_text=no_text)
