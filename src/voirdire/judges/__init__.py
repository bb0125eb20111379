"""Everything that talks to a judge or a writer."""

from voirdire.judges.base import Answer, Judge, LocalJudge, Prompt, Result, Task, Writer
from voirdire.judges.runner import Runner
from voirdire.judges.spec import JudgeSpec, resolve_judge, resolve_writer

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
