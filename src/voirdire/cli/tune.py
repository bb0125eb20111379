"""`voirdire tune`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from voirdire.cli.echo import data_arguments
from voirdire.cli.flags import (
    CallFlags,
    Files,
    InputFlags,
    Json,
    Judges,
    Sample,
    Seed,
    Thresholds,
    thresholds,
)
from voirdire.cli.groups import grouped
from voirdire.cli.output import check_out, finish
from voirdire.errors import InputError


@grouped
def tune(
    files: Files,
    inputs: InputFlags,
    calls: CallFlags,
    judge: Judges = None,
    today: Annotated[
        str | None,
        Option("--today", metavar="NAME", help="The recorded judge to beat; the first by default."),
    ] = None,
    vary: Annotated[
        str, Option("--vary", metavar="WHAT,...", help="What to try; none compares just the judges given.")
    ] = "style,batch,votes,panel,cascade",
    sample: Sample = None,
    threshold: Thresholds = None,
    out: Annotated[
        Path,
        Option(
            "--out", metavar="PATH", help="A folder for the report and judge.toml, or a .toml for the winner."
        ),
    ] = Path("voirdire-tune"),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Find a more accurate or a cheaper judge set-up. The first --judge is today's."""
    from voirdire.checks.catalog import Settings
    from voirdire.commands import tune as workflow
    from voirdire.commands.tune.saving import WINNER, Destination
    from voirdire.formats import load
    from voirdire.judges import Runner

    varied = {word.strip() for word in vary.split(",")} - {"none"}
    if unknown := varied - set(workflow.VARIABLE):
        raise InputError(
            f'--vary "{min(unknown)}" is unknown. Give none, or some of {",".join(workflow.VARIABLE)}.'
        )
    destination = Destination(out)
    check_out(destination.folder)
    check_out(destination.path(WINNER).parent)
    destination.check()
    settings = Settings(
        seed, thresholds(threshold, "agreement"), data_arguments=data_arguments(files, inputs)
    )
    table = load(files, inputs.options())
    with Runner(calls.options()) as runner:
        tuned = workflow.tune(
            table, runner, workflow.TuneOptions(judge or (), today, varied, sample, destination), settings
        )
    if tuned.specs:
        destination.save(tuned.specs)
    finish(tuned.report, out=None if calls.dry_run else destination.folder, as_json=as_json)
