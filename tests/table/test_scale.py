import polars as pl

from voirdire.table.scale import Scale, read_by_scale


def test_a_column_reads_as_each_of_its_cells_does():
    cells = ["3", "+3", "3.", ".5", "3e0", " 3", "4/5", "−1", "nan", "inf", "6", "yes", "0x3", "1_0", "a"]
    scales = ["1-5", "0-1", "-1 to 10", "binary", "pair"]
    rows = pl.DataFrame([(s, cell) for s in scales for cell in cells], ["scale", "verdict"], orient="row")
    assert read_by_scale(rows, "verdict").to_list() == [Scale.parse(s).read(c) for s, c in rows.iter_rows()]
