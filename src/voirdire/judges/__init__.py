"""Judges and writers: their specs, their prompts, reading their replies, and the `Runner` that calls them."""

from voirdire.judges.base import Answer, Judge, LocalJudge, Prompt, Result, Task, Writer
from voirdire.judges.runner import Runner
from voirdire.judges.schema import JudgeSpec
from voirdire.judges.spec import resolve_judge, resolve_writer

__all__ = [
    "Answer",
    "Judge",
    "JudgeSpec",
    "LocalJudge",
    "Prompt",
    "Result",
    "Runner",
    "Task",
    "Writer",
    "resolve_judge",
    "resolve_writer",
]
