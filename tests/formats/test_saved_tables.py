"""Tables as people and spreadsheets save them."""

import datetime

import openpyxl
import pytest

from tests.formats.reading import cells, read, refusal, said
from voirdire import InputError
from voirdire.formats import load

CLEAN = 'id,response,score,human\n007,"Café, ""noir""\nmerci",4.5,4\n8,Non.,2,\n'
RIGHT = [("007", 'Café, "noir"\nmerci', "4.5", "4"), ("8", "Non.", "2", None)]
SEMICOLONS = 'id;response;score;human\n007;"Café, ""noir""\nmerci";4,5;4\n8;Non.;2;\n'
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "sep line": "sep=;\r\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "quoted decimal comma": CLEAN.replace("4.5", '"4,5"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("human\n", "human\r").replace("4\n", "4\r"),
    "title": "Judge results, March\nModel:,m1\n\n" + CLEAN,
    "padded title": "Scores,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n8", "\n\n,,,\n  \n8") + "\n\n",
    "empty columns": ',id,response,,score,human,\n,007,"Café, ""noir""\nmerci",,4.5,4,\n,8,Non.,,2,,\n',
    "spaces": ' ID , Response ,SCORE,Human\n 007 , "Café, ""noir""\nmerci" , 4.5 ,\xa04\n8,Non.,2, \n',
    "space after commas": 'id, response, score, human\n007, "Café, ""noir""\nmerci", 4.5, 4\n8, Non., 2, \n',
    "decorated values": CLEAN.replace("4.5,4", "４．５,**4**"),
    "trailing commas": CLEAN.replace("4\n", "4,,\n"),
    "short row": CLEAN.replace("2,\n", "2\n"),
    "repeated header": CLEAN.replace("\n8", "\nid,response,score,human\n8"),
    "totals": CLEAN + "Average,,3.25,4\n\nExported on Monday\n",
    "kept zeros": CLEAN.replace("007", '="007"'),
    "same column twice": 'id,response,score,human,id\n007,"Café, ""noir""\nmerci",4.5,4,007\n8,Non.,2,,8\n',
}


@pytest.mark.parametrize("kind", SAVED)
def test_same_result_as_a_clean_file(kind):
    assert cells(read(SAVED[kind]), "item response verdict label") == RIGHT


def test_ids_match_however_they_were_saved():
    table = read("id,system,score\n1.0,Zoe\u0308,Pass.\n", labels="id,system,label\n1,Zo\xeb,fail\n")
    assert cells(table, "item system verdict label") == [("1", "Zo\xeb", "met", "unmet")]


def test_stray_quotes_are_kept():
    table = read('id,response,score\n1,a 5" nail,1\n2,"Hi" she said,0\n3,"a "b" c",1\n')
    assert cells(table, "response") == [('a 5" nail',), ('"Hi" she said',), ('"a "b" c"',)]


def test_merged_cells_take_the_value_above():
    table = read("id,response,criterion,score\n1,r,a,1\n,,b,0\n,s,a,1\n,,b,1\n2,t,a,0\n")
    assert cells(table, "item response") == [("1", "r"), ("1", "r"), ("1", "s"), ("1", "s"), ("2", "t")]
    assert "merged cells" in said(table)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('id,response,score\n1,r,1\n2,"open,1\n3,"s",0\n', "row 3: the quote that opens cell 2"),
        ("id,response,score\n1,r,1\n2,yes, sir,1\n", "row 3: has 4 cells where the header has 3"),
        ("id,score,score\n1,1,0\n", 'column 3 is called "score", as an earlier one is'),
        ('id,score\n1,"1,250"\n', 'row 2: verdict "1,250" could have a decimal comma or a thousands'),
        ("id,response\n1,é\n".encode() + "2,é\n".encode("cp1252"), "line 3: is not valid UTF-8"),
        ('Title\n\nid,response,label\n1,"a\nb",met\n\n2,c,maybe\n', 'row 6: label "maybe"'),
        ("1,yes,no\n2,no,no\n", "Add a header row"),
        ("```csv\nid,score\n1,1\n```\n", "starts with a code fence"),
        ('// results\n{"id": 1}\n', "line 1: not valid JSON"),
        ("id,score\n", "has a header but no rows"),
    ],
)
def test_an_ambiguous_file_names_the_cause(content, cause):
    assert cause in refusal(content)


def test_short_rows_are_named():
    assert "fewer cells than the header, first row 2" in said(read("id,response,score\n1,line\n2,r,1\n"))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return "book.xlsx"


def test_a_workbook_with_a_title_and_a_sheet_of_notes():
    rows = [
        [],
        ["Results"],
        [None, "id", "weight", "verdict", "day"],
        [None, 7, 1 / 3, True, datetime.date(2025, 1, 2)],
    ]
    table = load(workbook(Notes=[["Read me"], ["Graded on Monday"]], Data=[*rows, [None, "007", 2, "✗"]]))
    assert cells(table, "item weight verdict") == [("7", 1 / 3, "met"), ("007", 2, "unmet")]
    assert 'read the sheet "Data" and not "Notes"' in said(table)
    with pytest.raises(InputError, match="row 5: label"):
        load(workbook(Data=[[], [], ["id", "label"], [1, "met"], [2, "maybe"]]))


def test_two_tables_in_a_workbook_must_be_named():
    path = workbook(Judge=[["id", "score"], [1, 1]], People=[["id", "human"], [1, 0]])
    with pytest.raises(InputError, match=r"book\.xlsx#Judge"):
        load(path)
    assert cells(load([f"{path}#judge", f"{path}#People"]), "verdict label") == [("met", "unmet")]
    with pytest.raises(InputError, match='has no sheet "x"'):
        load(f"{path}#x")
