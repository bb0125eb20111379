from tests.tables import table_of
from voirdire.checks.ranking import ranking
from voirdire.checks.settings import Settings


def ranked(rows, **settings):
    (finding,) = ranking(table_of(rows), Settings(**settings))
    return finding


def by_system(finding, name):
    return {
        m.where["system"]: m.value for m in finding.metrics if m.name == name and list(m.where) == ["system"]
    }


def said(finding):
    return " ".join([finding.summary, finding.advice, *finding.notes])


def answers(system, verdicts, start=0, **more):
    return [
        {"item": f"i{item}", "system": system, "verdict": str(int(v)), **more}
        for item, v in enumerate(verdicts, start)
    ]


def games(a, b, verdicts, **more):
    return [
        {"item": f"i{item}", "system_a": a, "system_b": b, "verdict": verdict, **more}
        for item, verdict in enumerate(verdicts)
    ]
