"""What a report's JSON holds. Every renderer works from this alone."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from voirdire.errors import InputError
from voirdire.findings import Finding, InputInfo, JudgeInfo, Usage
from voirdire.spelling import option
from voirdire.version import __version__

FORMAT = 1


class Envelope(BaseModel):
    """The findings of one run, with what is needed to repeat it."""

    format: Literal[1] = 1
    version: str = __version__
    command: str = "audit"
    title: str = ""
    seed: int = 0
    inputs: list[InputInfo] = []
    judges: list[JudgeInfo] = []
    findings: list[Finding] = []
    usage: Usage = Usage()
    planned: Usage | None = Field(
        default=None, description="In a dry run, an estimate of what would be sent."
    )
    notes: list[str] = Field(default=[], description="How the input was read and the calls were made.")
    warnings: list[str] = Field(default=[], description="What was odd or left out.")
    not_run: list[str] = Field(
        default=[], description="Checks that were asked for by name and could not run."
    )
    methods: str = Field(
        default="",
        description="In an audit or a comparison, a paragraph for a paper that says what was done.",
    )
    stopped: str | None = Field(default=None, description="Why the run ended early, if it did.")


def read_envelope(file: Path) -> dict[str, Any]:
    """Return the JSON of a saved report, in a format that this version reads."""
    way_out = f"Give the folder that {option('out')} named, or its report.json."
    try:
        envelope = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror or error}). {way_out}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not JSON ({error}). {way_out}") from error
    if not (
        isinstance(envelope, dict) and isinstance(envelope.get("format"), int) and "findings" in envelope
    ):
        raise InputError(f"{file}: not a voirdire report. {way_out}")
    if envelope["format"] > FORMAT:
        raise InputError(
            f"{file}: written in report format {envelope['format']}, and voirdire {__version__} reads "
            f"format {FORMAT}. Upgrade voirdire."
        )
    return envelope
