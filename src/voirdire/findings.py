"""What a check reports. These models are also the published JSON schema."""

import math
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from voirdire.spelling import command_text, shell_command
from voirdire.stats.estimate import Estimate


def _defined(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


Number = Annotated[float | None, AfterValidator(_defined)]
Side = Literal["above", "below", "within"]


class Status(StrEnum):
    """Where the 95% interval of the deciding metric lies against the threshold."""

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    INFO = "info"
    SKIPPED = "skipped"


class Metric(BaseModel):
    """One measurement with its 95% interval. `where` names a slice; empty is the whole."""

    name: str
    value: Number
    low: Number = None
    high: Number = None
    n: int = 0
    where: dict[str, str] = {}

    @classmethod
    def of(cls, name: str, estimate: Estimate, where: dict[str, str] | None = None) -> "Metric":
        return cls(
            name=name,
            value=estimate.value,
            low=estimate.low,
            high=estimate.high,
            n=estimate.n,
            where=where or {},
        )


class Example(BaseModel):
    """A case worth reading. A probe's example also has the altered text and the verdict on it."""

    note: str = ""
    item: str | None = None
    system: str | None = None
    response_id: str | None = None
    criterion: str | None = None
    texts: dict[str, str] = Field(
        default={}, description="Excerpts by column: prompt, response, reference..."
    )
    verdict: str | None = None
    label: str | None = None
    rationale: str | None = None
    altered: dict[str, str] = Field(
        default={}, description="The columns that a probe changed, as it showed them."
    )
    altered_verdict: str | None = None
    altered_rationale: str | None = None


class _Figure(BaseModel):
    title: str
    caption: str = ""
    quotes_text: bool = Field(
        default=False, description="It quotes prompts or responses, so --no-text drops it."
    )


class Matrix(_Figure):
    """A confusion matrix (`counts`), or a heat map of values from -1 to 1 or from 0 to 1."""

    kind: Literal["matrix"] = "matrix"
    shows: Literal["counts", "correlations", "rates"]
    row_title: str = ""
    column_title: str = ""
    rows: list[str]
    columns: list[str]
    values: list[list[Number]]


class Listing(_Figure):
    """A plain table."""

    kind: Literal["listing"] = "listing"
    columns: list[str]
    rows: list[list[str | int | Number]]


class Interval(BaseModel):
    label: str
    value: Number
    low: Number = None
    high: Number = None
    group: str | None = Field(
        default=None, description="Neighbouring rows of one group, such as a tier, are banded."
    )
    details: dict[str, str | int | Number] = Field(default={}, description="Further columns beside the row.")


class Intervals(_Figure):
    """Rows of points with intervals on one axis, such as a leaderboard."""

    kind: Literal["intervals"] = "intervals"
    axis: str
    label_title: str = Field(default="label", description="What a row's label names, such as a system.")
    rows: list[Interval]
    reference: Number = None


class Point(BaseModel):
    x: Number
    y: Number
    low: Number = None
    high: Number = None
    label: str = ""


class Series(BaseModel):
    name: str
    points: list[Point]
    joined: bool = False


class Chart(_Figure):
    """Curves, or a scatter plot."""

    kind: Literal["chart"] = "chart"
    x_axis: str
    y_axis: str
    series: list[Series]


Figure = Annotated[Matrix | Listing | Intervals | Chart, Field(discriminator="kind")]


class NextStep(BaseModel):
    """A command that acts on a finding's advice. `str(step)` spells it for the shell or for Python."""

    command: str = Field(description="Such as audit, tune, label or rubric lint.")
    data: list[str | None] = Field(default=[None], description="Paths; null for an object in memory.")
    options: dict[str, Any] = Field(
        default={}, description="By Python keyword; null for an object that the user must supply."
    )

    def then(self, command: str, **options: Any) -> "NextStep":
        """Return another command on the same data, with these options too."""
        return NextStep(command=command, data=self.data, options={**self.options, **options})

    def to_shell(self) -> str:
        return shell_command(self.command, self.data, self.options)

    def __str__(self) -> str:
        return command_text(self.command, self.data, self.options)


class Finding(BaseModel):
    """The answer of one check, for one judge and scale."""

    check: str
    judge: str | None = None
    scale: str | None = None
    status: Status
    metric: str | None = Field(default=None, description="The name of the metric that decides the status.")
    threshold: Number = None
    good: Side | None = Field(default=None, description="The side of the threshold that passes.")
    summary: str
    advice: str = ""
    next_step: NextStep | None = None
    command: str | None = Field(default=None, description="The next step, as a shell command.")
    more_items: int | None = Field(
        default=None, description="About how many more items would settle the status, at 80% power."
    )
    more_items_in_advice: bool = Field(default=False, description="The advice already gives that number.")
    notes: list[str] = []
    metrics: list[Metric] = []
    examples: list[Example] = Field(default=[], description="A sample. The report's CSV files hold all.")
    example_count: int | None = Field(default=None, description="How many cases that sample is drawn from.")
    failing: list[tuple[int, str]] = Field(
        default=[],
        description="Every failure of a probe, or error in a pattern: the case's number in the table, and "
        "the variant or pattern.",
    )
    quotes: list[str] = Field(
        default=[], description="Words from the data that its wording holds, which --no-text takes out."
    )
    tried: bool = Field(default=False, description="A skipped check was tried, and got nothing it could use.")
    figures: list[Figure] = []

    def without_quotes(self) -> "Finding":
        """Return this finding with a numbered gap for each of its `quotes`."""

        def scrubbed(text: str) -> str:
            for number, quote in enumerate(self.quotes, 1):
                text = text.replace(f'"{quote}"', f"[text {number}]")
            return text

        def each(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: each(inner) for key, inner in value.items()}
            if isinstance(value, list):
                return [each(inner) for inner in value]
            return scrubbed(value) if isinstance(value, str) else value

        return Finding(**each(self.model_dump(exclude={"quotes"}))) if self.quotes else self

    def get(self, name: str | None = None, /, **where: str) -> Metric | None:
        """The metric of that name (default: the deciding one) on the given slice (default: the whole)."""
        return next((m for m in self.metrics if m.name == (name or self.metric) and m.where == where), None)


class Usage(BaseModel):
    """`calls` were sent in this run; `stored` were answered from the call store."""

    calls: int = 0
    stored: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: Number = Field(default=None, description="In US dollars; null where a model's price is not known.")


class InputInfo(BaseModel):
    name: str
    format: str
    sha256: str
    # The file's own name for a column, and the table's. It serves flags such as --by, and is not saved.
    renamed: dict[str, str] = Field(default_factory=dict, exclude=True)


class JudgeInfo(BaseModel):
    name: str
    kind: str = Field(description="model, function, panel, cascade, simulated or recorded.")
    sha256: str | None = Field(default=None, description="The hash of everything in the judge's spec.")
    model: str | None = None
    own_prompt: bool | None = Field(default=None, description="False where voirdire's prompt stood in.")
