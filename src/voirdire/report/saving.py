"""A report as a folder of files."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from voirdire import files, formats
from voirdire.report import exports

if TYPE_CHECKING:
    from voirdire.report.report import Report

PAGE = "report.html"
JSON = "report.json"
MARKDOWN = "report.md"
TABLE = "table.parquet"
# The hash and name of each file that voirdire put among the figures, in the form that `sha256sum -c` reads.
_LEDGER = ".voirdire.sha256"


def save(report: "Report", folder: Path) -> Path:
    # What may have been paid for goes first.
    if report.table is not None:
        formats.write_table(report.table, folder / TABLE)
        formats.write_graders(report.table, folder)
    for name, text in report.files.items():
        files.write_text(folder / name, text)
    files.write_text(folder / JSON, json.dumps(report.to_dict(), ensure_ascii=False, indent=1) + "\n")
    files.write_text(folder / MARKDOWN, report.to_markdown())
    files.write_text(folder / PAGE, report.to_html())
    named = exports.named_figures(report.findings).items()
    texts = {name: text for stem, figure in named for name, text in exports.files_of(stem, figure).items()}
    _replace_figures(folder / exports.FOLDER, texts)
    return folder / PAGE


def _replace_figures(folder: Path, texts: dict[str, str]) -> None:
    """Write these files and remove an earlier run's, but never one that someone else added or edited."""
    ledger = folder / _LEDGER
    earlier: set[str] = set()
    with suppress(OSError):
        earlier = set(ledger.read_text(encoding="utf-8", errors="replace").splitlines())
    lines = {_line(name, text.encode(errors="replace")) for name, text in texts.items()}
    if not (earlier or lines):
        return
    # Listed before they are written, so that a run that is killed halfway leaves no file unaccounted for.
    files.write_text(ledger, "".join(f"{line}\n" for line in sorted(earlier | lines)))
    for name, text in texts.items():
        files.write_text(folder / name, text)
    stale = {line.partition("  ")[2] for line in earlier} - set(texts)
    for path in folder.iterdir():
        with suppress(OSError):
            if path.name in stale and _line(path.name, path.read_bytes()) in earlier:
                path.unlink()
    files.write_text(ledger, "".join(f"{line}\n" for line in sorted(lines)))


def _line(name: str, content: bytes) -> str:
    return f"{sha256(content).hexdigest()}  {name}"
