import shlex

import pytest

import voirdire
from tests.label.rows import graded, read_csv, write


@pytest.mark.parametrize(
    "options",
    [{}, {"seed": 4, "sample": 20, "judge": lambda case: "7" not in case.response, "store": None}],
    ids=["recorded", "live"],
)
def test_the_rows_to_label_first_are_those_that_the_advised_command_serves(cli, options):
    report = voirdire.audit(write(graded(40)), only=["agreement"], **options)
    finding = report.findings[-1]
    assert cli(*shlex.split(finding.command)[1:], "--out", "sheet.csv").status == 0
    listing, key = finding.figures[0], ("item", "system", "criterion")
    assert [[row[listing.columns.index(name)] for name in key] for row in listing.rows] == [
        [row[name].removeprefix("'") for name in key] for row in read_csv("sheet.csv")
    ]


def test_labelling_is_not_advised_for_data_with_no_text():
    assert voirdire.audit(write(graded(response=None)), only=["agreement"]).findings[0].command is None
