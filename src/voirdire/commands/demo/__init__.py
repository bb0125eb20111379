"""The built-in exam, taken by two simulated judges or by the user's."""

from dataclasses import replace

from voirdire.commands.demo.exam import make_exam
from voirdire.commands.demo.judges import SimulatedJudge
from voirdire.commands.request import Request, run_audit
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


def run_demo(request: Request) -> Report:
    exam = make_exam(request.sample or (LIVE_ITEMS if request.judges else SIMULATED_ITEMS), request.seed)
    if request.judges:
        notes = [_ABOUT_EXAM, "The exam is easy: a pass here does not show that a judge suits your own data."]
    else:
        sound = SimulatedJudge(exam, "simulated-sound", seed=request.seed)
        flawed = SimulatedJudge(exam, "simulated-flawed", _FLAWS, seed=request.seed)
        request, notes = replace(request, judges=[sound, flawed]), [_ABOUT_EXAM, _ABOUT_JUDGES]
    report = run_audit(exam.table, request)
    return report.model_copy(update={"command": "demo", "notes": [*notes, *report.notes]})
