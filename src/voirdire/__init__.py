"""Find out whether an LLM judge, its rubric and its ranking can be trusted.

The names in `__all__` are the public API. Submodules are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from voirdire.version import __version__

__all__ = [
    "Case",
    "Chart",
    "Example",
    "Finding",
    "Grade",
    "Grader",
    "GradingError",
    "InputError",
    "InputInfo",
    "Intervals",
    "JudgeInfo",
    "JudgeSpec",
    "Listing",
    "Matrix",
    "Metric",
    "NextStep",
    "Report",
    "Rubric",
    "Status",
    "Table",
    "TuneReport",
    "Usage",
    "__version__",
    "audit",
    "bench",
    "compare",
    "compare_rubrics",
    "diff",
    "grade",
    "lint_rubric",
    "load",
    "score_rubric",
    "tune",
    "write_rubric",
]

if TYPE_CHECKING:
    from voirdire.api import (
        audit,
        bench,
        compare,
        compare_rubrics,
        diff,
        grade,
        lint_rubric,
        load,
        score_rubric,
        tune,
        write_rubric,
    )
    from voirdire.commands.tune.report import TuneReport
    from voirdire.errors import GradingError, InputError
    from voirdire.findings import (
        Chart,
        Example,
        Finding,
        InputInfo,
        Intervals,
        JudgeInfo,
        Listing,
        Matrix,
        Metric,
        NextStep,
        Status,
        Usage,
    )
    from voirdire.judges import JudgeSpec
    from voirdire.judges.grader import Grader
    from voirdire.judges.grades import Grade
    from voirdire.report.report import Report
    from voirdire.table.case import Case
    from voirdire.table.rubric import Rubric
    from voirdire.table.table import Table
else:
    # Names load on first use, so that `voirdire --help` does not wait for polars and scikit-learn. A type
    # checker must not see `__getattr__`, or it would accept any name.
    def __getattr__(name: str) -> object:
        for module in ("errors", "findings", "table.case", "judges.grader", "api") if name in __all__ else ():
            if hasattr(home := import_module(f"voirdire.{module}"), name):
                return getattr(home, name)
        raise AttributeError(f"module 'voirdire' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
