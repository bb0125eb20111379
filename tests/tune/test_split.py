"""`split.csv`, in `tune` and in `audit`. Every judge is simulated."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import voirdire
from voirdire import InputError

SPLIT = Path("tuned/split.csv")


def rows(count=60):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "item": f"{item:03}",
            "response": f"Answer <{item}>",
            "judge": judge,
            "verdict": bool(item % 2) != (rng.random() < error),
            "label": bool(item % 2),
        }
        for item in range(count)
        for judge, error in (("a", 0.4), ("b", 0.1), ("c", 0.3))
    )


def tuned(data, out="tuned", **options):
    return voirdire.tune(data, vary="none", out=out, **options)


def parts(path=SPLIT):
    return dict(pl.read_csv(path, infer_schema=False).select("item", "part").iter_rows())


def looks(report):
    return report.findings[0].get("looks").value


def test_later_runs_keep_to_the_split_and_count_their_looks():
    report, first = tuned(rows()), parts()
    assert (SPLIT.read_text().startswith("item,part\n"), [*first.values()].count("held_out")) == (True, 24)
    again = tuned(rows(), seed=5)
    assert (parts(), looks(report), looks(again)) == (first, 1, 1)
    other = tuned(rows(90).reverse(), "elsewhere", seed=7, today="c")
    assert first.items() < parts("elsewhere/split.csv").items()
    assert (looks(other), "looked at 2 times" in other.findings[0].notes[-1]) == (2, True)


def test_items_that_are_only_row_numbers_keep_their_parts_when_reordered():
    wide = rows().filter(judge="a").select("response", "label")
    judge = lambda case: True  # noqa: E731
    tuned(wide, judge=judge)
    first = parts()
    tuned(wide.reverse(), judge=judge)
    assert {str(61 - int(item)): part for item, part in parts().items()} == first


def test_a_copy_from_a_spreadsheet_is_kept_to_and_loses_nothing():
    tuned(rows())
    first = parts()
    moved = next(item for item, part in first.items() if part == "choose")
    lines = [f"{int(i)};{'Held out' if i == moved else part};mine" for i, part in first.items()]
    SPLIT.write_text("\r\n".join(["Item;Part;note", *lines]), encoding="utf-8-sig")
    report = tuned(rows(70))
    assert (first | {moved: "held_out"}).items() < parts().items()
    assert (SPLIT.read_text().count("mine"), "helped an earlier run" in report.warnings[0]) == (60, True)
    Path("own.csv").write_text("item,part\n" + "".join(f"{item},held_out\n" for item in range(20)))
    with pytest.raises(InputError, match="would be overwritten"):
        tuned(rows(), split="own.csv")
    assert voirdire.tune(rows(), vary="none", split="own.csv").findings[0].get().n == 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,part\n001,maybe", 'row 2: the part is "maybe"'),
        ("item,part\n001,choose\n1,held_out", "is in both parts"),
        ("item,part\nx,choose", "none of its items"),
        ("item,side\n001,choose", "needs the columns item and part"),
        ("item,part\n001,held_out", "1 held out"),
    ],
)
def test_a_bad_split_is_refused(text, message):
    Path("own.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        tuned(rows(20), split="own.csv")


def test_an_audit_measures_held_out_items_and_shows_none():
    Path("own.csv").write_text("item,part\n" + "".join(f"{item:03},held_out\n" for item in range(30)))
    plain = voirdire.audit(rows(), only="agreement")
    report = voirdire.audit(rows(), only="agreement", split="own.csv", out="audit")
    assert report.metrics().equals(plain.metrics())
    assert report.disagreements().equals(plain.disagreements().filter(pl.col("item") >= "030"))
    assert pl.read_csv("audit/disagreements.csv")["item"].min() >= 30
    assert [example.item >= "030" for example in report.findings[0].examples] == [True] * 8
    assert report.findings[0].next_step.options["split"] == "own.csv"


def test_a_sample_under_an_earlier_split_draws_from_both_parts():
    tuned(rows())
    held_out = {item for item, part in parts().items() if part == "held_out"}
    assert tuned(rows(), sample=30).findings[0].get().n == 12
    audited = voirdire.audit(rows(), split=SPLIT, sample=30, only="coverage").table
    assert (audited.item_count, len(held_out & set(audited.cases["item"]))) == (30, 12)


def test_an_audit_hides_the_items_that_a_list_of_choosing_ones_leaves():
    Path("own.csv").write_text("item,part\n" + "".join(f"{item},choose\n" for item in range(20)))
    report = voirdire.audit(rows(), split="own.csv", only="agreement")
    shown = {int(example.item) for finding in report.findings for example in finding.examples}
    assert shown and max(shown) < 20


def test_a_split_that_was_only_saved_again_still_follows_reordered_rows():
    wide = rows().filter(judge="a").select("response", "label")
    tuned(wide, judge=lambda case: True)
    held_out = {str(61 - int(item)) for item, part in parts().items() if part == "held_out"}
    SPLIT.write_bytes(b"\xef\xbb\xbf" + SPLIT.read_bytes().replace(b"\n", b"\r\n"))
    assert set(voirdire.audit(wide.reverse(), split=SPLIT, only="coverage").table.held_out) == held_out


def test_a_later_run_keeps_the_judge_that_it_replaces():
    tuned(rows())
    first = Path("tuned/judge.toml").read_text()
    assert tuned(rows()).save_notes == []
    report = tuned(rows().filter(pl.col("judge") != "b"))
    assert Path("tuned/judge.earlier-1.toml").read_text() == first != Path("tuned/judge.toml").read_text()
    assert "judge.earlier-1.toml" in report.save_notes[0]
