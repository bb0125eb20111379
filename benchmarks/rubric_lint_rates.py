"""How often `rubric lint` warns on public rubrics: python benchmarks/rubric_lint_rates.py DATA_FOLDER"""

import sys
from collections import Counter
from pathlib import Path

from voirdire.commands.rubric.lint_rules import rule_warnings
from voirdire.formats.loading import read_rubric

RUBRICS = {
    "DevAI": ["devai/verdicts.csv"],
    "RuVerBench": ["ruverbench"],
    "PaperBench": ["paperbench/rice/rubric.json", "paperbench/semantic-self-consistency/rubric.json"],
}

if __name__ == "__main__":
    for name, paths in RUBRICS.items():
        rubrics = [read_rubric(Path(sys.argv[1]) / path) for path in paths]
        warnings = [warning for rubric in rubrics for warning in rule_warnings(rubric)]
        size, flagged = sum(map(len, rubrics)), len({id(warning.criterion) for warning in warnings})
        codes = ", ".join(
            f"{code} {n}" for code, n in Counter(warning.code for warning in warnings).most_common()
        )
        print(f"{name}: {flagged} of {size} criteria ({flagged / size:.1%}): {codes}")
