"""Cross-examining a live judge: draw cases, alter them, ask, and stop once the finding is settled."""

from voirdire.commands.audit.probing.examination import Examination
from voirdire.commands.audit.probing.rounds import grades_all, rounds

__all__ = ["Examination", "grades_all", "rounds"]
