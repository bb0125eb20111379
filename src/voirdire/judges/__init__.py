"""Everything that talks to a judge or a writer."""

from voirdire.judges.base import Answer, Prompt, Result, Task
from voirdire.judges.judge import Judge, Writer
from voirdire.judges.local import LocalJudge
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
