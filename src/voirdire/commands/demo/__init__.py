"""The built-in exam, taken by two simulated judges or by the user's."""

from dataclasses import replace

from voirdire.commands.audit import audit_table
from voirdire.commands.demo.exam import make_exam
from voirdire.commands.demo.judges import SimulatedJudge
from voirdire.commands.run import Run
from voirdire.report.report import Report

SIMULATED_ITEMS = 200
# A real judge's calls cost money and time.
LIVE_ITEMS = 50

_FLAWS = {"ignores_negation": 0.7, "believes_claims": 0.5, "likes_length": 0.4, "favours_itself": 0.3}
_ABOUT_EXAM = "The exam is generated, and its labels hold by construction."
_ABOUT_JUDGES = (
    "Both judges are simulated, and no model was called. The sound one errs at random on 3% of cases. The "
    "flawed one also ignores negation, believes claims, likes length and favours the system ash."
)


def demo(run: Run) -> Report:
    options = run.options
    run.save_to(options.out)
    # Next steps go on from the report's folder, which holds the exam.
    run.origin.data = [str(options.out)]
    exam = make_exam(options.sample or (LIVE_ITEMS if options.judge else SIMULATED_ITEMS), options.seed)
    if options.judge:
        run.notes += [
            _ABOUT_EXAM,
            "The exam is easy: a pass here does not show that a judge suits your own data.",
        ]
    else:
        sound = SimulatedJudge(exam, "simulated-sound", seed=options.seed)
        flawed = SimulatedJudge(exam, "simulated-flawed", _FLAWS, seed=options.seed)
        run.options = replace(options, judge=[sound, flawed])
        run.notes += [_ABOUT_EXAM, _ABOUT_JUDGES]
    return audit_table(run, exam.table)
