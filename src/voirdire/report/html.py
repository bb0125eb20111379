"""A report as one page that works offline. Its findings can be read with no script."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from html import escape
from importlib.resources import files

from markupsafe import Markup

from voirdire.checks.registry import get_check
from voirdire.findings import Example, Figure, Finding, Status
from voirdire.report import outline, rendering, saving, tabular, words
from voirdire.report.cases import payload
from voirdire.report.cases.index import CaseIndex
from voirdire.report.envelope import Envelope
from voirdire.report.templating import environment

# For the findings. The cases have limits of their own.
MOST_BYTES = 4_900_000
_MEDIA = {"csv": "text/csv", "svg": "image/svg+xml"}
# More findings than this with their evidence unfolded, and the page is too long to scan.
_MOST_OPEN = 6


@dataclass(frozen=True)
class PageLimits:
    """The most that the page shows of each kind of thing."""

    findings: int
    figures: int
    examples: int
    rows: int
    columns: int
    points: int
    characters: int
    download_bytes: int


# Tried in turn until the page fits. The last one fits whatever the findings hold.
_LIMITS = (
    PageLimits(
        600,
        figures=30,
        examples=20,
        rows=200,
        columns=30,
        points=1500,
        characters=6000,
        download_bytes=200_000,
    ),
    PageLimits(
        600, figures=12, examples=4, rows=100, columns=20, points=400, characters=2200, download_bytes=0
    ),
    PageLimits(200, figures=4, examples=1, rows=20, columns=12, points=100, characters=800, download_bytes=0),
    PageLimits(40, figures=0, examples=0, rows=4, columns=4, points=0, characters=300, download_bytes=0),
)


class Page:
    """What the templates need to know beside the report itself."""

    def __init__(self, whole: Envelope, caps: PageLimits, cases: CaseIndex, held: payload.Payload) -> None:
        self.whole, self.caps, self.cases, self.payload = whole, caps, cases, held
        named = saving.named_figures(whole.findings).items()
        self._names = {id(figure): (stem, judge) for stem, (figure, judge) in named}
        self.idle = outline.without_bearing(whole)
        self.relevant = [finding for finding in whole.findings if finding.check not in self.idle]
        ranked = outline.worst_first(self.relevant)[: caps.findings]
        kept = set(map(id, ranked))
        self.report = whole.model_copy(update={"findings": [f for f in whole.findings if id(f) in kept]})
        self.groups = outline.groups(self.report)
        self.judged = [group for group in self.groups if group.judge is not None]
        self.to_label = next((f for f in self.report.findings if outline.wants_labels(f) and f.figures), None)
        self._indexes = {id(finding): index for index, finding in enumerate(self.report.findings, 1)}
        self._several_scales = len({finding.scale for finding in ranked} - {None}) > 1
        # A leaderboard is why many run an audit, so it is never crowded out by failures.
        boards = [finding for finding in ranked if get_check(finding.check).table_is_answer][:1]
        self._open = set(map(id, [*ranked[:_MOST_OPEN], *boards]))

    def anchor(self, finding: Finding) -> str:
        return f"finding-{self._indexes[id(finding)]}"

    def entry_of(self, example: Example) -> int | None:
        """The example's number in the case browser, if that has it."""
        place = self.cases.examples.get(id(example))
        return self.payload.entries.get(place) if place else None

    def scale_of(self, finding: Finding) -> str:
        return f" ({finding.scale})" if self._several_scales and finding.scale else ""

    def starts_open(self, finding: Finding) -> bool:
        sound = finding.status == Status.PASS and not get_check(finding.check).always_shown
        return id(finding) in self._open and not (sound and outline.is_audit(self.report))

    def overview(self) -> dict[str, list[list[Finding]]]:
        """For each check that ran, each judge's findings."""
        rows: dict[str, dict[str | None, list[Finding]]] = {}
        for finding in self.report.findings:
            name = words.heading(finding.check) + self.scale_of(finding)
            if finding.judge is not None:
                rows.setdefault(name, {}).setdefault(finding.judge, []).append(finding)
        return {
            name: [row.get(group.judge, []) for group in self.judged]
            for name, row in rows.items()
            if any(finding.status != Status.SKIPPED for cell in row.values() for finding in cell)
        }

    def downloads(self, figure: Figure) -> list[tuple[str, Markup | None]]:
        """A figure's file names, each with the file as a `data:` address unless it is too large to embed."""
        (stem, judge), most = self._names[id(figure)], self.caps.download_bytes
        columns, rows = tabular.data_of(figure)
        if not most or len(columns) * len(rows) > most // 10:
            return [(f"{stem}.csv", None)]
        found = (
            (name, text.encode(errors="replace"))
            for name, text in saving.files_of(stem, figure, judge).items()
        )
        return [(name, _address(name, data) if len(data) <= most else None) for name, data in found]


def to_html(
    report: Envelope, cases: CaseIndex, *, framed: bool = False, save_notes: Sequence[str] = ()
) -> str:
    style = _source("page.css") + _source("browser.css") + rendering.STYLE
    script = rendering.SCRIPT + _source("browser.js")
    held = payload.Payload(cases, payload.FRAME if framed else payload.PAGE, report.seed)
    case_data = held.encoded() if cases.lists else ""
    given = {
        "style": Markup(style),
        "style_hash": _hash(style),
        "script": Markup(script),
        "script_hash": _hash(script),
        "case_data": Markup(case_data),
        "framed": framed,
        "save_notes": save_notes,
    }
    for caps in _LIMITS:
        template = environment(caps.characters).get_template("page.html.jinja")
        pieces, size = [], 0
        for piece in template.generate(given, page=Page(report, caps, cases, held)):
            pieces.append(piece)
            size += 0 if piece == case_data else len(piece.encode())
            if size > MOST_BYTES and caps is not _LIMITS[-1]:
                break
        else:
            break
    return "".join(pieces)


def to_frame(report: Envelope, cases: CaseIndex) -> str:
    """The page in a sandboxed frame, so that its styles and a notebook's leave each other alone."""
    page = escape(to_html(report, cases, framed=True))
    return (
        f'<iframe title="voirdire report" sandbox="allow-scripts allow-downloads" srcdoc="{page}" '
        'style="width:100%;height:720px;border:1px solid #8884;resize:vertical"></iframe>'
    )


def _source(name: str) -> str:
    return files("voirdire.report").joinpath("templates", name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """How a content policy names the one style or script that it allows."""
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"


def _address(name: str, data: bytes) -> Markup:
    return Markup(f"data:{_MEDIA[name[-3:]]};charset=utf-8;base64,{b64encode(data).decode()}")
