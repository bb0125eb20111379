"""`voirdire audit` and `voirdire demo`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from voirdire.cli import flags
from voirdire.cli.echo import data_arguments
from voirdire.cli.flags import CallFlags, InputFlags
from voirdire.cli.groups import grouped
from voirdire.cli.output import check_input_kept, check_out, finish

if TYPE_CHECKING:
    from voirdire.commands.request import Request
    from voirdire.report.report import Report


@dataclass(frozen=True)
class AuditFlags:
    judge: flags.Judges = None
    writer: flags.Writer = None
    probe: Annotated[
        list[str] | None, Option("--probe", metavar="FILE.py:FN", help="A probe of your own. Repeatable.")
    ] = None
    trials: flags.Trials = 1
    sample: flags.Sample = None
    seed: flags.Seed = 0
    only: Annotated[
        list[str] | None, Option("--only", metavar="CHECK,...", help="Run just these checks.")
    ] = None
    by: Annotated[
        list[str] | None, Option("--by", metavar="COLUMN", help="Also slice by this column. Repeatable.")
    ] = None
    threshold: flags.Thresholds = None
    fail_on: flags.FailOn = None
    no_text: flags.NoText = False
    out: Annotated[Path, Option("--out", metavar="FOLDER", help="Gets the report and the graded table.")] = (
        Path("voirdire-report")
    )
    as_json: flags.Json = False

    def request(self, calls: CallFlags, data: str) -> "Request":
        from voirdire.commands.choices import RUBRIC_CHECKS
        from voirdire.commands.config import read_config
        from voirdire.commands.request import Request

        check_out(self.out)
        return Request(
            judges=self.judge or (),
            writer=self.writer,
            probes=self.probe or (),
            trials=self.trials,
            sample=self.sample,
            seed=self.seed,
            only=[name for names in self.only or () for name in names.split(",") if name.strip()],
            by=self.by or (),
            thresholds={
                **{
                    check: value
                    for check, value in read_config().thresholds.items()
                    if check not in RUBRIC_CHECKS
                },
                **flags.assignments("--threshold", "CHECK=VALUE", self.threshold),
            },
            data_arguments=data,
            calls=calls.options(),
        )

    def finish(self, report: "Report") -> None:
        out = None if report.planned or (report.in_vain and (self.out / "report.json").exists()) else self.out
        finish(report, out=out, as_json=self.as_json, fail_on=self.fail_on, no_text=self.no_text)


@grouped
def audit(files: flags.Files, inputs: InputFlags, run: AuditFlags, calls: CallFlags) -> None:
    """Run every check that the data allows.

    With --judge, also grade the rows and cross-examine the judge.
    """
    from voirdire.commands.request import run_audit
    from voirdire.formats import load

    request = run.request(calls, data_arguments(files, inputs))
    table = load(files, inputs.options())
    check_input_kept(files, table, run.out, sample=run.sample, no_text=run.no_text)
    run.finish(run_audit(table, request))


@grouped
def demo(run: AuditFlags, calls: CallFlags) -> None:
    """Audit two simulated judges on a built-in exam, offline.

    With --judge, your judge takes the exam instead. --sample sets the number of items.
    """
    from voirdire.commands.demo import run_demo

    run.finish(run_demo(run.request(calls, shlex.quote(str(run.out)))))
