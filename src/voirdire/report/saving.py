"""The files of a report's folder, and each figure's own: its data as CSV, and its plot as SVG."""

import re
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from voirdire import files
from voirdire.findings import Figure, Finding, Listing
from voirdire.report.svg import to_svg
from voirdire.report.tabular import data_of
from voirdire.table.text import text_hash
from voirdire.table.writing import csv_text

PAGE = "report.html"
JSON = "report.json"
MARKDOWN = "report.md"
TABLE = "table.parquet"
FIGURES = "figures"
_LONGEST_PART = 44
# The hash and name of each file that voirdire put among the figures, in the form that `sha256sum -c` reads.
_MANIFEST = ".voirdire.sha256"


def named_figures(findings: Iterable[Finding]) -> dict[str, Figure]:
    """Every figure under a file stem that is safe on any system and the same from run to run."""
    named: dict[str, Figure] = {}
    uses: dict[str, int] = {}
    for finding in findings:
        for figure in finding.figures:
            parts = (finding.check, finding.judge, finding.scale, figure.title or figure.kind)
            stem = "_".join(_slug(part) for part in parts if part)
            uses[stem] = uses.get(stem, 0) + 1
            # No slug holds two hyphens in a row, so this can't be another figure's name.
            named[stem if uses[stem] == 1 else f"{stem}--{uses[stem]}"] = figure
    return named


def files_of(stem: str, figure: Figure) -> dict[str, str]:
    """The text of each of a figure's files, by name."""
    texts = {f"{stem}.csv": csv_text(*data_of(figure))}
    if not isinstance(figure, Listing):
        texts[f"{stem}.svg"] = to_svg(figure)
    return texts


def _slug(text: str) -> str:
    slug = "-".join(re.findall("[a-z0-9]+", text.lower().replace("'", "")))
    if slug and len(slug) <= _LONGEST_PART and not any(c.isalpha() and not c.isascii() for c in text):
        return slug
    # Names that differ only in what was cut must stay apart.
    return f"{slug[: _LONGEST_PART - 7].rstrip('-')}-{text_hash(text)[:6]}".lstrip("-")


def save_figures(findings: Iterable[Finding], folder: Path) -> None:
    named = named_figures(findings).items()
    texts = {name: text for stem, figure in named for name, text in files_of(stem, figure).items()}
    _replace_figures(folder / FIGURES, texts)


def _replace_figures(folder: Path, texts: dict[str, str]) -> None:
    """Write these files and remove an earlier run's, but never one that someone else added or edited."""
    manifest = folder / _MANIFEST
    earlier: set[str] = set()
    with suppress(OSError):
        earlier = set(manifest.read_text(encoding="utf-8", errors="replace").splitlines())
    lines = {_line(name, text.encode(errors="replace")) for name, text in texts.items()}
    if not (earlier or lines):
        return
    # Listed before they are written, so that a run that is killed halfway leaves no file unaccounted for.
    files.write_text(manifest, "".join(f"{line}\n" for line in sorted(earlier | lines)))
    for name, text in texts.items():
        files.write_text(folder / name, text)
    stale = {line.partition("  ")[2] for line in earlier} - set(texts)
    for path in folder.iterdir():
        with suppress(OSError):
            if path.name in stale and _line(path.name, path.read_bytes()) in earlier:
                path.unlink()
    files.write_text(manifest, "".join(f"{line}\n" for line in sorted(lines)))


def _line(name: str, content: bytes) -> str:
    return f"{sha256(content).hexdigest()}  {name}"
