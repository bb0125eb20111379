"""Reports that the real commands make."""

import json
from pathlib import Path

import jsonschema
import polars as pl

from tests.report.cases import data_of
from tests.report.test_report import SCHEMA
from voirdire.report.report import Report


def test_a_live_audit_fits_the_schema_and_shows_its_probes(cli):
    ran = cli("demo", "--sample", 25, "--json")
    assert ran.status == 0
    jsonschema.validate(ran.json, json.loads(SCHEMA.read_text(encoding="utf-8")))
    assert ran.json == json.loads(Path("voirdire-report/report.json").read_text(encoding="utf-8"))
    page = Path("voirdire-report/report.html").read_text(encoding="utf-8")
    assert "<ins>" in page
    assert "simulated, not a real model" in page
    # Every probe's failures are there, and point at the same rows once the table is read back.
    data = data_of(page)
    held = [data["lists"][entry["list"]]["kind"] for entry in data["entries"]].count("probe")
    probed = [finding for finding in ran.json["findings"] if finding["check"] != "error_patterns"]
    assert held == sum(len(finding["failing"]) for finding in probed) > 8
    Report.read("voirdire-report").save("again")
    first, again = (pl.read_csv(f"{folder}/probe_failures.csv") for folder in ("voirdire-report", "again"))
    assert first.height == held
    assert again.select(first.columns).equals(first)


def test_no_text_keeps_every_prompt_response_and_reason_out_of_an_audit(cli):
    rows = [
        {
            "prompt": f"Private question {item}?",
            "response": f"Private answer {item} of {system}.",
            "rationale": "Private reason.",
            "system": system,
            "criterion": criterion,
            "verdict": (item + len(system)) % 3 > 0,
        }
        for item in range(12)
        for system in ("a", "bb")
        for criterion in ("Is polite.", "Is right.")
    ]
    labelled = [row | {"label": place % 4 > 0} for place, row in enumerate(rows)]
    for name, table in (("unlabelled", rows), ("labelled", labelled)):
        Path("rows.json").write_text(json.dumps(table))
        ran = cli("audit", "rows.json", "--no-text", "--out", name)
        assert ran.status == 0
        assert cli("convert", f"{name}/table.parquet", "--out", f"{name}/table.csv").status == 0
        texts = [
            path.read_text(encoding="utf-8") for path in Path(name).rglob("*.*") if path.suffix != ".parquet"
        ]
        assert "Private" not in "".join([ran.out, *texts])
    assert "Private" in cli("audit", "rows.json", "--json").out
