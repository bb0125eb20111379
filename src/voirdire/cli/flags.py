"""The flags that commands share."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from voirdire.errors import InputError

if TYPE_CHECKING:
    from voirdire.judges.options import RunOptions
    from voirdire.table.source import ReadOptions


class Gate(StrEnum):
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


class Executor(StrEnum):
    THREADS = "threads"
    RAY = "ray"


Files = Annotated[list[Path], Argument(metavar="FILE", help="Tables, logs or folders of them.")]
Judges = Annotated[
    list[str] | None,
    Option("--judge", metavar="J", help="provider/MODEL, a .toml file or file.py:function. Repeatable."),
]
Writer = Annotated[
    str | None, Option("--writer", metavar="J", help="The model that writes the probes' altered cases.")
]
Sample = Annotated[int | None, Option("--sample", min=1, metavar="N", help="Use N items, picked at random.")]
Trials = Annotated[int, Option("--trials", min=1, metavar="N", help="Grade each case N times.")]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Seeds sampling and intervals.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, and all else on standard error.")]
FailOn = Annotated[
    Gate | None, Option("--fail-on", help="Exit with status 1 on a finding this bad or worse.")
]
NoText = Annotated[bool, Option("--no-text", help="Leave prompts and responses out of the report.")]
Thresholds = Annotated[
    list[str] | None,
    Option("--threshold", metavar="CHECK=VALUE", help="Set a check's threshold. Repeatable."),
]


def assignments(flag: str, form: str, given: list[str] | None) -> dict[str, str]:
    """The values of a repeatable `--flag LEFT=RIGHT`."""
    found = {}
    for text in given or []:
        # A value such as A=B may itself hold the sign; a column's or check's name of ours never does.
        left, sign, right = text.rpartition("=") if flag == "--value" else text.partition("=")
        if not sign or not right.strip():
            raise InputError(f'{flag} "{text}" is not of the form {form}.')
        found[left.strip()] = right.strip()
    return found


def thresholds(given: list[str] | None, *checks: str) -> dict[str, float]:
    """`--threshold` for a command that runs only `checks`, over what `voirdire.toml` holds for them."""
    from voirdire.commands.choices import read_thresholds
    from voirdire.commands.config import read_config

    standing = {check: value for check, value in read_config().thresholds.items() if check in checks}
    return read_thresholds({**standing, **assignments("--threshold", "CHECK=VALUE", given)}, checks)


@dataclass(frozen=True)
class InputFlags:
    format: Annotated[
        str | None, Option("--format", metavar="NAME", help="The format, where detection is wrong.")
    ] = None
    labels: Annotated[
        list[Path] | None, Option("--labels", metavar="FILE", help="Trusted answers. Repeatable.")
    ] = None
    rubric: Annotated[
        Path | None, Option("--rubric", metavar="FILE", help="Criteria for the rows that have none.")
    ] = None
    column: Annotated[
        list[str] | None, Option("--column", metavar="OURS=THEIRS", help="Name a column; a+b joins two.")
    ] = None
    value: Annotated[
        list[str] | None, Option("--value", metavar="THEIRS=OURS", help="Map a value, as in 0=null.")
    ] = None
    overall: Annotated[
        str | None, Option("--overall", metavar="NAME", help="The criterion that is the overall verdict.")
    ] = None
    scale: Annotated[
        str | None, Option("--scale", metavar="SCALE", help="binary, pair or a range such as 1-5.")
    ] = None

    def options(self) -> "ReadOptions":
        """These flags, over what `voirdire.toml` holds."""
        from voirdire.commands.config import read_config
        from voirdire.table.source import ReadOptions

        return read_config().under(
            ReadOptions(
                format=self.format,
                labels=tuple(self.labels or ()),
                rubric=self.rubric,
                columns=assignments("--column", "OURS=THEIRS", self.column),
                values=assignments("--value", "THEIRS=OURS", self.value),
                overall=self.overall,
                scale=self.scale,
            )
        )


@dataclass(frozen=True)
class CallFlags:
    base_url: Annotated[
        str | None, Option("--base-url", metavar="URL", help="Another server that speaks the same protocol.")
    ] = None
    concurrency: Annotated[int, Option("--concurrency", min=1, metavar="N", help="Calls at once.")] = 8
    max_calls: Annotated[
        int | None, Option("--max-calls", min=0, metavar="N", help="Stop after N calls.")
    ] = None
    max_cost: Annotated[
        float | None, Option("--max-cost", min=0, metavar="USD", help="Stop before spending more.")
    ] = None
    timeout: Annotated[
        float, Option("--timeout", min=0.001, metavar="SECONDS", help="The limit on one attempt at a call.")
    ] = 180
    dry_run: Annotated[bool, Option("--dry-run", help="Count calls and cost, and make none.")] = False
    store: Annotated[Path, Option("--store", metavar="PATH", help="Where calls are kept.")] = Path(
        ".voirdire/calls.sqlite"
    )
    executor: Annotated[Executor, Option("--executor", help="Where function judges run.")] = Executor.THREADS

    def options(self) -> "RunOptions":
        from voirdire.judges.options import RunOptions

        return RunOptions(
            base_url=self.base_url,
            concurrency=self.concurrency,
            max_calls=self.max_calls,
            max_cost=self.max_cost,
            timeout=self.timeout,
            dry_run=self.dry_run,
            store=self.store,
            progress=True,
            executor=str(self.executor),
        )
