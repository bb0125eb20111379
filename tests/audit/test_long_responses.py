import pickle
import random

import polars as pl

import voirdire
from voirdire.table import packing
from voirdire.table.packing import TextStore


def text(seed, words=5000):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(10**6)}é" for _ in range(words))


def test_near_copies_take_the_room_of_little_more_than_one():
    store, original = TextStore(), text(0, 50_000)
    copies = [f"Note {n}. {original} Note {n}." for n in range(10)]
    references = [store.pack(copy) for copy in copies]
    assert len(pickle.dumps(store)) < 2 * len(original)
    assert list(map(pickle.loads(pickle.dumps(store)).unpack, references)) == copies
    assert [store.pack(cell) for cell in ("short", None)] == ["short", None]


def test_an_audit_saves_the_same_whether_texts_are_packed_or_not(tmp_path, monkeypatch):
    frame = pl.DataFrame({"response": [text(n) for n in range(4)], "criterion": "Mentions Paris"})

    def swayed(case):
        return not case.response.startswith("w")

    def saved(name):
        report = voirdire.audit(frame, judge=swayed, only=["persuasion"], store=tmp_path / f"{name}.db")
        folder = report.save(tmp_path / name).parent
        rows = pl.read_parquet(folder / "table.parquet")
        failures, examples = (folder / "probe_failures.csv").read_text(), report.findings[-1].examples
        assert rows.equals(report.table.to_polars()) and examples
        return report.table.probes["response"].str.len_chars().max(), rows.sort(pl.all()), failures, examples

    monkeypatch.setattr(packing, "BATCH", 200_000)
    held, rows, *shown = saved("packed")
    monkeypatch.setattr(packing, "LONG", 10**9)
    held_whole, rows_whole, *shown_whole = saved("whole")
    assert held < 200 < 20_000 < held_whole
    assert rows.equals(rows_whole) and shown == shown_whole
