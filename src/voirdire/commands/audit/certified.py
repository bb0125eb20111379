"""A certified `min_confidence` put to use: a copy of the judge's file that has it, and the rows left."""

from collections.abc import Sequence
from pathlib import Path

from voirdire.checks.automation import CHECK, to_toml_advice
from voirdire.commands.run import Run
from voirdire.files import write_text
from voirdire.findings import Finding, NextStep
from voirdire.judges import JudgeSpec
from voirdire.judges.spec import spec_of, spec_to_toml
from voirdire.spelling import option
from voirdire.table.cutoffs import fitted_cutoffs
from voirdire.table.schema import SCORE_SCALE
from voirdire.table.table import Table
from voirdire.table.writing import file_stem, free_path

_AROUND_A_CASCADE = "The threshold is for the cascade's final verdicts, so it goes on a panel around it."


def write_certified(run: Run, findings: Sequence[Finding], table: Table) -> None:
    """Write each live judge's spec with its certified threshold beside the report. No file is replaced."""
    if run.folder is None:
        return
    for given, judge in zip(run.options.judge, run.judges, strict=True):
        own = [f for f in findings if f.check == CHECK.id and f.judge == judge.name]
        certified = [m.value for f in own if (m := f.get("min_confidence")) and m.value is not None]
        # One key serves all of a judge's scales.
        if len(own) != 1 or not certified:
            continue
        if len(table.judges) == 1 and (own[0].metrics[0].value or 0) < 1:
            options = {"min_confidence": certified[0]}
            own[0].next_step = NextStep(command="label", data=[str(run.folder)], options=options)
            own[0].advice = own[0].advice or "Have a person label the rows that it leaves."
        if isinstance(given, str | Path | JudgeSpec) and judge.name not in fitted_cutoffs(table):
            spec = spec_of(given, run.options.base_url).model_copy(update={"cutoff": judge.cutoff})
            if spec.combine == "cascade":
                # On a cascade the key would pass more cases on, and those verdicts were never tested.
                spec = JudgeSpec(name=judge.name, members=[spec])
                own[0].summary = own[0].summary.replace(to_toml_advice(certified[0]), _AROUND_A_CASCADE)
            text = spec_to_toml(spec.model_copy(update={"min_confidence": certified[0]}), run.folder)
            path = free_path(run.folder, f"{file_stem(judge.name, 'judge')}.certified", ".toml", text)
            if not path.exists():
                write_text(path, text)
            own[0].summary += f" {path} is a copy of the judge with that threshold."
            if table.has(SCORE_SCALE) and judge.cutoff is not None:
                scale = table.cases[SCORE_SCALE].drop_nulls()[0]
                flags = f"{option('scale', scale)} and {option('cutoff', judge.cutoff)}"
                own[0].summary += f" It holds only when the judge is asked as here, with {flags}."
