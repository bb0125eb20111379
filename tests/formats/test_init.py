import sys
import tomllib
from pathlib import Path

import pytest

import voirdire
from tests.formats.reading import cells, saved

CONFIG = Path("voirdire.toml")
PLAIN = "Question,Answer,Mark,LLM score,human\nWhy?,Because.,1,1,0\nWho?,Me.,1,0,0\n"
UNCLEAR = "id,verdict,human,gold\n1,good,good,bad\n2,bad,good,bad\n"


@pytest.fixture
def typed(cli, monkeypatch):
    """Run init on data.csv as in a terminal, with those answers."""

    def run(*answers):
        left = iter(answers)
        monkeypatch.setattr("builtins.input", lambda prompt: next(left))
        for stream in (sys.stdin, sys.stdout):
            monkeypatch.setattr(stream, "isatty", lambda: True)
        return cli("init", "data.csv")

    return run


def loaded():
    return voirdire.load("data.csv", config=CONFIG)


def test_without_a_terminal_it_writes_its_guess(cli):
    ran = cli("init", saved(PLAIN))
    assert ran.status == 0 and "LLM score  verdict" in ran.out and "Why?, Who?" in ran.out
    assert tomllib.loads(CONFIG.read_text())["columns"]["verdict"] == "LLM score"
    assert loaded().to_polars().equals(voirdire.load("data.csv").to_polars())


def test_a_guess_that_nobody_confirmed_keeps_its_warning(cli):
    cli("init", saved("tone,depth,zeta\n" + "".join(f"{n % 2},{n % 3 % 2},1\n" for n in range(30))))
    assert "may be bookkeeping" in loaded().warnings[0]


def test_a_refused_file_gets_its_question_as_comments(cli):
    assert "voirdire init data.csv" in cli("audit", saved(UNCLEAR)).err
    assert cli("init", "data.csv").status == 0
    assert '# label = "gold"' in CONFIG.read_text()
    assert tomllib.loads(CONFIG.read_text())["columns"] == {}


def test_questions_are_asked_in_turn(typed):
    saved(UNCLEAR)
    assert typed("2", "unmet", "met", "").status == 0
    assert cells(loaded(), "verdict label") == [("met", "unmet"), ("unmet", "unmet")]


def test_roles_are_changed_and_kept_by_the_next_run(typed):
    saved(PLAIN)
    assert "not a number from 1 to 5" in typed("9", "3", "verdict", "human", "other", "").out
    typed("")
    assert (cells(loaded(), "verdict"), loaded().labels.height) == ([("met",), ("met",)], 0)
    assert (
        voirdire.load("data.csv", labels=[{"prompt": "Why?", "label": 1}], config=CONFIG).labels.height == 1
    )


def test_a_criterion_is_dropped_and_another_turned_round(typed):
    saved("id,tone,rude,level\n1,1,1,0\n2,1,0,1\n")
    typed("level", "other", "l", "rude", "")
    assert loaded().scores()["score"].to_list() == [0, 1]


def test_an_edited_file_is_never_overwritten(cli):
    cli("init", saved(PLAIN))
    CONFIG.write_text(edited := CONFIG.read_text() + "[thresholds]\nagreement = 0.5\n")
    assert "--config voirdire.new.toml" in cli("init", "data.csv").out
    assert CONFIG.read_text() == edited
    assert tomllib.loads(Path("voirdire.new.toml").read_text())["thresholds"] == {"agreement": 0.5}


def test_of_several_lists_it_takes_the_likeliest(cli):
    ran = cli("init", saved('{"about": [{"x": 1}], "rows": [{"id": 1, "score": 1}]}', "a.json"))
    assert ran.status == 0 and "voirdire audit 'a.json#rows'" in ran.out


def test_accepting_a_doubtful_reading_ends_its_warning(typed):
    saved("label,score,explanation\n" + "yes,1,why\nno,0,why\n" * 5)
    assert "judge's own" in " ".join(typed("").out.split())
    assert (loaded().labels.height, loaded().warnings) == (0, ())


def test_quitting_writes_nothing(typed):
    saved(PLAIN)
    assert typed("q").status == 2 and not CONFIG.exists()
