"""Flags and keywords are one set of options, and messages speak their reader's language."""

import ast
import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer.main

import voirdire
from voirdire.cli import app
from voirdire.options import Options, keywords
from voirdire.spelling import flag_name, function_name, option, shell_spelling

SOURCE = Path(voirdire.__file__).parent
ROWS = [{"item": n, "response": f"r{n}", "verdict": n % 2, "label": n % 3 == 0} for n in range(40)]
# What Python does with the report instead, or with `logging`.
SHELL_ONLY = {"--json", "--fail-on", "--verbose"}


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


COMMANDS = dict(commands())


def flags_of(command):
    return {flag.opts[0] for flag in command.params if flag.opts[0].startswith("--")}


@pytest.mark.parametrize("name", [name for name in COMMANDS if function_name(name)])
def test_flags_and_keywords_are_in_step(name):
    command = COMMANDS[name]
    arguments = len(command.params) - len(flags_of(command))
    parameters = list(inspect.signature(getattr(voirdire, function_name(name))).parameters.values())
    options = [p for p in parameters[arguments:] if p.name != "progress"]
    assert {flag_name(p.name) for p in options} == flags_of(command) - SHELL_ONLY
    defaults = {p.name: p.default for p in options if p.default is not p.empty}
    assert Options(**defaults) == Options()


def test_load_takes_the_flags_of_convert():
    taken = list(inspect.signature(voirdire.load).parameters)[1:]
    assert set(map(flag_name, taken)) == flags_of(COMMANDS["convert"]) - SHELL_ONLY - {"--out"}


def test_every_option_is_taken_by_some_command():
    assert (
        set(map(flag_name, keywords(Options))) == set().union(*map(flags_of, COMMANDS.values())) - SHELL_ONLY
    )


@pytest.mark.parametrize(
    ("keyword", "value", "complaint"),
    [
        ("sample", 0, "is 0. It must be at least 1"),
        ("seed", -1, "is -1. It must be at least 0"),
        ("max_cost", float("nan"), "is nan. It must be at least 0"),
        ("executor", "spark", 'is "spark". It must be threads or ray'),
    ],
)
def test_one_validation_serves_both(cli, keyword, value, complaint):
    with pytest.raises(voirdire.InputError, match=re.escape(f"`{keyword}=` {complaint}")):
        voirdire.audit(ROWS, **{keyword: value})
    ran = cli("audit", "any.csv", flag_name(keyword), value)
    assert ran.status == 2 and f"{flag_name(keyword)} {complaint}" in ran.err


@pytest.mark.parametrize(
    "given",
    [{"sample": "ten"}, {"trials": 1.5}, {"columns": ["label"]}, {"out": 3}, {"only": [1]}, {"seed": None}],
)
def test_a_wrong_type_is_named(given):
    with pytest.raises(voirdire.InputError, match=f"`{next(iter(given))}=` is .* It must be"):
        voirdire.audit(ROWS, **given)


def test_numbers_that_0_1_0_took_are_still_taken():
    assert Options(max_calls=1e4, max_cost=1).max_calls == 10_000
    assert Options(max_calls=float("inf")).max_calls == float("inf")


@pytest.mark.parametrize(
    ("arguments", "python", "shell"),
    [
        (["judge"], "`judge=`", "--judge"),
        (["columns", {"verdict": "my mark"}], 'columns={"verdict": "my mark"}', "--column 'verdict=my mark'"),
        (["only", ["blind", "position"]], 'only=["blind", "position"]', "--only blind,position"),
        (["dry_run", True], "dry_run=True", "--dry-run"),
    ],
)
def test_an_option_is_spelled_for_its_reader(arguments, python, shell):
    assert option(*arguments) == python
    with shell_spelling():
        assert option(*arguments) == shell


def test_no_message_outside_the_command_line_writes_a_flag_out():
    flags = set().union(*map(flags_of, COMMANDS.values()))
    found = []
    for path in SOURCE.rglob("*.py"):
        # These serve the command line alone.
        if {"cli", "label", "options.py", "terminal.py"} & set(path.relative_to(SOURCE).parts):
            continue
        tree = ast.parse(path.read_text())
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        schema = {
            id(k.value) for k in ast.walk(tree) if isinstance(k, ast.keyword) and k.arg == "description"
        }
        found += [
            (path.name, node.value)
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
            if id(node) not in docstrings | schema and flags & set(re.findall(r"--[\w-]+", node.value))
        ]
    # The exam's agent runs shell commands of its own.
    assert [each for each in found if not each[1].startswith("config set")] == []


def test_an_error_from_python_names_keywords():
    with pytest.raises(voirdire.InputError) as error:
        voirdire.audit([{"response": "Hello."}])
    assert 'columns={"verdict": "NAME"}' in str(error.value) and "--" not in str(error.value)


def always_met(case):
    return True


def test_a_next_step_runs_as_printed_in_python_and_in_a_shell(cli):
    Path("it's.csv").write_text("item,answer,Mine\n" + "".join(f"{n},text {n},{n % 2}\n" for n in range(60)))
    Path("j.py").write_text("def grade(case):\n    return True\n")
    report = voirdire.audit("it's.csv", "j.py:grade", columns={"label": "Mine"}, only="agreement")
    finding = report.finding("agreement")
    assert (
        str(finding.next_step) == 'voirdire.tune("it\'s.csv", columns={"label": "Mine"}, judge="j.py:grade")'
    )
    assert eval(str(finding.next_step)).command == "tune"
    assert cli(*shlex.split(finding.command)[1:]).status == 0
    assert "voirdire.tune(" in report.to_markdown() and "voirdire.tune(" in report.to_html()


def test_objects_in_a_next_step_are_named_after_their_keywords():
    data = [{"item": n, "response": f"text {n}"} for n in range(60)]
    labels = [{"item": n, "label": n % 2} for n in range(60)]
    finding = voirdire.audit(data, always_met, labels=labels, only="agreement").finding("agreement")
    assert str(finding.next_step) == "voirdire.tune(data, labels=labels, judge=judge)"
    assert finding.command == "voirdire tune FILE --labels YOUR_LABELS --judge YOUR_JUDGE"


def test_python_reads_a_config_only_when_told(cli):
    Path("voirdire.toml").write_text("[thresholds]\nagreement = 0.1\n")
    Path("other.toml").write_text("[thresholds]\nagreement = 0.2\n")
    voirdire.load(ROWS).save("rows.csv")

    def threshold(**options):
        return voirdire.audit(ROWS, only="agreement", **options).findings[0].threshold

    assert (threshold(), threshold(config="voirdire.toml")) == (0.8, 0.1)
    assert threshold(config="voirdire.toml", thresholds={"agreement": 0.3}) == 0.3
    for flags, expected in ([], 0.1), (["--config", "other.toml"], 0.2):
        ran = cli("audit", "rows.csv", "--only", "agreement", "--json", *flags)
        assert ran.json["findings"][0]["threshold"] == expected
    with pytest.raises(voirdire.InputError, match=r"absent\.toml: cannot be read"):
        threshold(config="absent.toml")
