from random import Random

import polars as pl

import voirdire


def rows():
    """Four criteria follow quality, and a heavy one has the wrong sign."""
    rng, made = Random(0), []
    for item in range(60):
        for system, skill in (("good", 0.7), ("poor", 0.3)):
            fine = rng.random() < skill
            for name in ("First", "Second", "Third", "Fourth", "Backwards"):
                met = (fine != (name == "Backwards")) != (rng.random() < 0.05)
                made.append({"item": item, "system": system, "criterion": name, "verdict": met})
    is_wrong = pl.col("criterion") == "Backwards"
    return pl.DataFrame(made).with_columns(weight=pl.when(is_wrong).then(1.5).otherwise(1.0))


def scores(report):
    return [report.finding("ranking").get("score", system=name) for name in ("good", "poor")]


def test_the_advised_ranking_is_that_of_the_data_without_the_flagged_criteria(cli):
    rows().write_csv("grades.csv")
    command = voirdire.audit("grades.csv").finding("criteria").command
    assert "--without-flagged" in command
    assert cli(*command.split()[1:]).status == 0
    redone = voirdire.Report.read("voirdire-report")
    assert scores(redone) == scores(voirdire.audit(rows().filter(pl.col("criterion") != "Backwards")))
    assert redone.finding("ranking").summary.startswith('Without 1 flagged criterion ("Backwards").')
    assert redone.require_table().cases.height == rows().height


def test_nothing_may_be_left():
    report = voirdire.audit(rows().with_columns(verdict=True), without_flagged=True)
    assert "Every criterion is flagged" in report.finding("ranking").summary
