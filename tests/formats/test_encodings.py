import pytest

import voirdire
from tests.formats.reading import cells, read, refusal, said, saved
from voirdire import InputError, decoding, limits


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Odpowiedź jest błędna. Proszę poprawić źródło."),
        ("cp1251", "Ответ неверный. Исправьте его."),
        ("cp1252", "La réponse est très complète et précise."),
        ("cp1252", "Café"),
        ("cp932", "答えは間違っています"),
        ("utf-16", "Zoë"),
    ],
)
def test_an_encoding_is_detected_and_named(encoding, text):
    table = read(f"id,verdict,response\n1,1,{text}".encode(encoding))
    assert cells(table, "response") == [(text,)]
    assert encoding in said(table).lower()


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1251", "Ответ неверный."), ("cp932", "答えは間違いです。表示")]
)
def test_english_around_it_does_not_drown_an_encoding(encoding, text):
    rows = "".join(f"{n},{'The parcel ships on Friday. ' * 9}{'x' * n},1\n{n},{text},0\n" for n in range(70))
    assert cells(read(f"id,response,verdict\n{rows}".encode(encoding)), "response")[1] == (text,)


def test_utf8_is_not_mentioned_and_may_hold_control_codes():
    assert "UTF" not in said(read("id,response,verdict\n1,\x1b[0m,1\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding):
    rows = "".join(f"{n},{'The parcel ships on Friday. ' * 100},1\n" for n in range(100))
    assert cells(read(f"id,response,verdict\n{rows}x,Café,0\n".encode(encoding)), "response")[-1] == ("Café",)


def test_a_stated_encoding_leaves_unicode_files_alone():
    table = read("id,response\n1,żó\n".encode("cp852"), rubric="- Jest miły.\n", encoding="cp852")
    assert cells(table, "response criterion") == [("żó", "Jest miły.")]
    assert "read as CP852" in said(table)
    assert "line 2: is not valid UTF-8" in refusal("id,response\n1,é!\n".encode("cp1252"), encoding="utf8")
    assert "must be the name of an encoding" in refusal("id,response\n1,r\n", encoding="hex")


def test_a_config_may_be_in_any_encoding():
    config = saved('[values]\n"bon" = "met"\n'.encode("utf-16"), "voirdire.toml")
    assert cells(voirdire.load([{"verdict": "bon"}], config=config), "verdict") == [("met",)]


@pytest.mark.parametrize("content", ['[{"verdict": 1}, ', '{"rows": [', '{\n "rows": ['])
def test_oversized_json_is_refused_before_it_is_read(content, monkeypatch):
    with saved(content, "huge.json").open("ab") as file:
        file.truncate(limits.MAX_DOCUMENT_BYTES + 1)
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    monkeypatch.setattr(decoding, "detect_encoding", None)
    with pytest.raises(InputError, match="over the limit of 1 GiB"):
        voirdire.load("huge.json")


def test_json_lines_may_be_larger(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 100)
    assert read([{"id": n, "verdict": 1} for n in range(50)]).verdicts.height == 50
