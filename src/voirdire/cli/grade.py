"""`voirdire grade`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from voirdire.cli import flags
from voirdire.cli.flags import CallFlags, InputFlags
from voirdire.cli.groups import grouped
from voirdire.cli.output import finish
from voirdire.errors import InputError

if TYPE_CHECKING:
    from voirdire.judges import RunOptions
    from voirdire.judges.batch import Desk


@dataclass(frozen=True)
class BatchFlags:
    batch: Annotated[
        bool, Option("--batch", help="Use OpenAI's or Anthropic's batch API: half the price, within a day.")
    ] = False
    no_wait: Annotated[
        bool, Option("--no-wait", help="With --batch: submit, collect what has ended, and return.")
    ] = False
    requests: Annotated[
        Path | None, Option("--batch-requests", metavar="FILE", help="Write the calls to a file; send none.")
    ] = None
    results: Annotated[
        list[Path] | None,
        Option("--batch-results", metavar="FILE", help="Read the answers to those calls. Repeatable."),
    ] = None

    def check(self, dry_run: bool, others: list[Path]) -> None:
        if self.no_wait and not self.batch:
            raise InputError("--no-wait is for batches. Add --batch.")
        if self.batch and (self.requests or self.results):
            raise InputError("--batch sends the calls itself. Leave it out to use request and result files.")
        if self.results and dry_run:
            raise InputError("--batch-results sends nothing, so it has no dry run. Leave out --dry-run.")
        if self.requests and self.requests.resolve() in {path.resolve() for path in others}:
            raise InputError(f"{self.requests}: is also an input or --out. Give the requests another name.")

    def desk(self, options: "RunOptions") -> "Desk | None":
        if not (self.batch or self.requests or self.results):
            return None
        from voirdire.judges.batch import ApiDesk, FileDesk

        if self.batch:
            return ApiDesk(options, wait=not self.no_wait)
        return FileDesk(options, self.requests, self.results or ())


@grouped
def grade(
    files: flags.Files,
    inputs: InputFlags,
    calls: CallFlags,
    batches: BatchFlags,
    judge: flags.Judges = None,
    out: Annotated[
        Path | None, Option("--out", metavar="FILE", help="The graded table: .csv, .jsonl, .parquet...")
    ] = None,
    trials: flags.Trials = 1,
    sample: flags.Sample = None,
    seed: flags.Seed = 0,
    fail_on: flags.FailOn = None,
    as_json: flags.Json = False,
) -> None:
    """Only grade, and write the table."""
    from voirdire import formats
    from voirdire.commands.audit import grade_all
    from voirdire.judges import Runner, resolve_judge
    from voirdire.table.view import sampled

    if not judge or not (out or calls.dry_run or batches.no_wait or batches.requests):
        raise InputError("grade needs a judge and a place for the table: --judge J --out FILE.")
    read = [*files, *(inputs.labels or ()), *(batches.results or ())]
    batches.check(calls.dry_run, [*read, *filter(None, (inputs.rubric, calls.store, out))])
    if out:
        formats.check_writable(out, read)
    judges = [resolve_judge(spec, calls.base_url) for spec in judge]
    table = sampled(formats.load(files, inputs.options()), sample, seed)
    if desk := batches.desk(calls.options()):
        from voirdire.commands.grade_batch import grade_in_batches

        report = grade_in_batches(table, judges, desk, trials)
    else:
        with Runner(calls.options()) as runner:
            report = grade_all(table, judges, runner, trials)
    if (batches.requests and not batches.results) or (batches.no_wait and report.stopped):
        # That the answers are not here yet says nothing of the judge.
        report = report.model_copy(update={"findings": []})
    if out and report.table is not None and not calls.dry_run and not (report.in_vain and out.exists()):
        formats.write_table(report.table, out)
        print(f"Wrote {out}.", file=sys.stderr)
    finish(report, out=None, as_json=as_json, fail_on=fail_on)
