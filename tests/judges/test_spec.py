from pathlib import Path

import pytest

from tests.judges.helpers import run, tasks, toml
from tests.server import Server
from voirdire.errors import InputError
from voirdire.judges import Runner, resolve_judge
from voirdire.judges.spec import JudgeSpec, judge_from_spec, spec_of, spec_to_toml

URL = "http://127.0.0.1:8000"


@pytest.fixture(autouse=True)
def no_ollama_host(monkeypatch):
    monkeypatch.delenv("OLLAMA_HOST", raising=False)


@pytest.mark.parametrize(
    ("spec", "base_url", "model", "url"),
    [
        ("openai/m", None, "m", "https://api.openai.com/v1"),
        ("openrouter/acme/m:free", None, "acme/m:free", "https://openrouter.ai/api/v1"),
        ("gemini/m", None, "m", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("ollama/m:7b", None, "m:7b", "http://127.0.0.1:11434/v1"),
        ("ollama/m", URL, "m", f"{URL}/v1"),
        ("anthropic/m", f"{URL}/v1/", "m", URL),
        ("acme/m", f"{URL}/v1/chat/completions", "acme/m", f"{URL}/v1"),
        ("mine", "https://example.openai.azure.com", "mine", "https://example.openai.azure.com/openai/v1"),
    ],
)
def test_a_model_string_names_a_model_and_an_address(spec, base_url, model, url):
    judge = resolve_judge(spec, base_url)
    assert (judge.name, judge.endpoint.model, judge.endpoint.url) == (spec, model, url)
    assert judge.info().own_prompt is False


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434/v1"),
        (":99", "http://127.0.0.1:99/v1"),
        ("https://box/x", "https://box/x/v1"),
    ],
)
def test_ollama_host_is_read_in_ollamas_forms(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert resolve_judge("ollama/m").endpoint.url == url


def test_names():
    Path("a=b.py").write_text("def grade(case): return True")
    assert resolve_judge("a=b.py:grade").name == "grade"
    assert resolve_judge("mine=a=b.py:grade").name == "mine"
    assert resolve_judge("openai/old=ollama/new").name == "openai/old"
    assert resolve_judge(Path(toml(model="ollama/m"))).name == "ollama/m"
    assert resolve_judge(toml(model="ollama/m", name="own", votes=3)).name == "own"
    assert resolve_judge("flag=judge.toml").info().name == "flag"
    assert resolve_judge(toml("jury.toml", members=["ollama/a", "ollama/b"])).name == "jury"


def test_the_hash_follows_what_can_change_a_verdict():
    def mark(**keys):
        return judge_from_spec(JudgeSpec(**{"model": "ollama/m", **keys})).info().sha256

    assert mark() == mark(name="other", price={"input": 1, "output": 1})
    changed = [{}, {"votes": 3}, {"style": "strict"}, {"options": {"seed": 1}}, {"model": "ollama/n"}]
    assert len({mark(**keys) for keys in changed}) == len(changed)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gpt-4o", "provider/MODEL.*--base-url"),
        ("openai/", "provider/MODEL"),
        ("", "names no judge"),
        ("mine=", "names no judge"),
        ("gone.toml", "gone.toml: cannot be read"),
        ("gone.py:f", "gone.py: cannot be read"),
        ("mine.py", "mine.py:grade"),
        ("mine.py:grde", 'no function "grde". It defines: grade, two'),
        ("mine.py:two", "must take one argument"),
        ("broken.py:f", "broken.py, line 2: fails on import .*ZeroDivisionError"),
        ("broken.toml", "broken.toml: is not TOML.*line 1"),
        (7, "not a int"),
    ],
)
def test_a_bad_spec_gets_one_message(spec, message, shell):
    Path("mine.py").write_text("def grade(case): ...\ndef two(a, b): ...")
    Path("broken.py").write_text("\n1 / 0")
    Path("broken.toml").write_text("model = openai")
    with pytest.raises(InputError, match=message):
        resolve_judge(spec)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"templat": "x"}, 'unknown key "templat". Did you mean template'),
        ({"price": {"input": 1, "ouput": 1}}, 'unknown key "price ouput". Did you mean output'),
        ({"model": "", "members": [{"modle": "ollama/m"}]}, 'unknown key "members 1 modle"'),
        ({"model": "", "members": [{"model": "ollama/m", "votes": 0}]}, "members 1 votes: should be greater"),
        ({"members": ["ollama/m"]}, "exactly one of"),
        ({"combine": "cascade"}, "combine has no effect beside model"),
        ({"style": "harsh"}, "style: should be 'standard'"),
        ({"style": "few_shot"}, "needs examples"),
        ({"style": "strict", "template": "{{ response }}"}, "Keep one"),
        ({"criteria_per_call": 0}, "criteria_per_call: should be"),
        ({"criteria_per_call": 2, "template": "{{ criterion }}"}, "must list {{ criteria }}"),
        ({"shorten": "middle"}, "needs max_input_tokens"),
        ({"pattern": "("}, "not a regular expression"),
        ({"pattern": "(a)(b)"}, "several groups"),
        ({"template": "one\n{{ response "}, "line 2"),
        ({"template": "{{ response | nope }}"}, "nope"),
        ({"template": "Grade {response}"}, "has no variable"),
        ({"verdicts": {"C": "good"}}, 'maps "C" to "good"'),
        ({"options": {"stream": True}}, "cannot set stream"),
        ({"options": {"max_tokens": "many"}}, "whole number"),
        ({"base_url": "127.0.0.1:8000"}, "not an http or https address"),
        ({"api_key_env": "sk-pasted-by-mistake"}, "not the key itself"),
    ],
)
def test_a_bad_toml_names_the_file_and_the_key(keys, message):
    with pytest.raises(InputError, match=f"^judge.toml: .*{message}") as raised:
        resolve_judge(toml(**{"model": "ollama/m", **keys}))
    assert "sk-pasted" not in str(raised.value)


def test_a_panel_cannot_hold_itself():
    toml("b.toml", members=["a.toml"])
    with pytest.raises(InputError, match="member of itself"):
        resolve_judge(toml("a.toml", members=["b.toml"]))


@pytest.mark.parametrize("folder", [None, Path("out")])
def test_a_spec_written_to_another_folder_is_the_same_judge(folder):
    toml(
        "in/one.toml", model="ollama/m", template='"""\\ {{ response }}\r\n\x01', verdicts={"C": True, "5": 5}
    )
    Path("in/mine.py").write_text("def grade(case): return True")
    inline = {
        "model": "m",
        "style": "few-shot",
        "examples": [{"response": "é", "verdict": "met"}],
        "votes": 3,
    }
    spec = spec_of(
        toml("in/all.toml", members=["one.toml", "f=mine.py:grade", inline], combine="cascade"), URL
    )
    Path("out").mkdir()
    Path("out/again.toml").write_text(spec_to_toml(spec, folder), encoding="utf-8")
    assert resolve_judge("out/again.toml").info() == judge_from_spec(spec).info()
    assert [member.name for member in resolve_judge("out/again.toml").members] == ["ollama/m", "f", "m"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ respnse }}", "'respnse' is undefined. It can use: .*response"),
        ("{% if response == '#4' %}{{ label }}{% endif %}", "'label' is undefined"),
        ("{{ response.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
    ],
)
def test_a_template_that_cannot_be_filled_fails_before_any_members_call(template, message):
    panel = toml(members=["openai/fine", {"model": "openai/m", "template": template}], combine="cascade")
    with Server() as server:
        with pytest.raises(InputError, match=message):
            run(panel, tasks(5), server)
        with pytest.raises(InputError, match=message):
            Runner().check([resolve_judge(panel, server.url)], tasks(5))
    assert not server.requests


def test_a_parameter_outside_options_is_shown_its_place():
    with pytest.raises(InputError, match=r"options = \{ temperature"):
        resolve_judge(toml(model="openai/m", temperature=0))
