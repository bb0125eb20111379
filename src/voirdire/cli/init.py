"""What `voirdire init` prints, and its questions in a terminal."""

import sys
from collections.abc import Sequence
from pathlib import Path

from voirdire.cli.flags import CONFIG
from voirdire.commands.config import read_config
from voirdire.commands.init import (
    IGNORED,
    ROLES,
    Column,
    Reading,
    destination,
    first_reading,
    settings_text,
    write_settings,
)
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.report.terminal import Terminal
from voirdire.spelling import option, shell_command
from voirdire.table.questions import AmbiguousInputError, SeveralTablesError
from voirdire.text import clipped, counted, quoted

_COMMON_ROLES = (
    "item, prompt, response, system, criterion, weight, verdict, rationale, label, judge, annotator"
)
_MENU = "A column's number changes its role. s: scale, v: a value, l: lower is better, e: encoding, q: quit."


def init(run: Run, file: Path) -> None:
    out, terminal = run.options.out or CONFIG, Terminal(sys.stdout)
    destination(out, file)
    is_asked = sys.stdin.isatty() and sys.stdout.isatty()
    try:
        reading = _of_one_table(run, file, is_asked, terminal)
        _show(reading, terminal)
        reading = _corrected(reading, terminal) if is_asked else reading
    except (EOFError, KeyboardInterrupt):
        raise InputError("stopped before the end, so nothing was written.") from None
    file = reading.path
    earlier = read_config(run.options.config or (CONFIG if CONFIG.is_file() else None), run.options.encoding)
    path = write_settings(settings_text(reading, is_asked, earlier.thresholds), out, file)
    if path != out:
        terminal.say_whole(f"{out} was edited, or is for another file, and stays as it is.", "yellow")
    if reading.error:
        terminal.say_whole(f"Wrote {path}. The file cannot be read yet: settle the question there.", "bold")
    else:
        terminal.say_whole(f"Wrote {path}." + ("" if is_asked else " Check its guesses."), "bold")
    flags = {} if path == CONFIG else {"config": str(path)}
    terminal.say_whole(f"Then: {shell_command('audit', [str(file)], flags)}", "cyan")


def _of_one_table(run: Run, file: Path, is_asked: bool, terminal: Terminal) -> Reading:
    """Of a file with several sheets or lists, read the one that the user picks, or else the likeliest."""
    try:
        return first_reading(file, run.options)
    except SeveralTablesError as error:
        paths = error.paths
    terminal.say(f"{file} holds several tables, so commands need one of these names:", "yellow")
    for number, path in enumerate(paths, 1):
        terminal.say_whole(f"{number}  {path}", indent=2)
    answer = input("Which one? (Enter for the first) ").strip() if is_asked else ""
    path = paths[_index(answer or "1", len(paths))]
    terminal.say_whole(f"This is {path}.")
    return _of_one_table(run, Path(path), is_asked, terminal)


def _show(reading: Reading, terminal: Terminal) -> None:
    rows = [
        (str(number), clipped(column.name, 30), clipped(column.role or "-", 36), ", ".join(column.samples))
        for number, column in enumerate(reading.columns, 1)
    ]
    header = ("", "column", "read as", "values")
    widths = [max(len(row[at]) for row in (header, *rows)) for at in range(len(header))]
    terminal.say()
    for row in (header, *rows):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        terminal.say_whole(line.rstrip(), "dim" if row is header else "")
    terminal.say()
    if (table := reading.table) is not None:
        counts = {"item": table.item_count, "verdict": table.verdicts.height, "label": table.labels.height}
        terminal.say(f"That gives {', '.join(counted(count, noun) for noun, count in counts.items())}.")
        for note in table.notes:
            terminal.say(note, "dim")
    for warning in reading.warnings:
        terminal.say(f"Warning: {warning}", "yellow")
    if reading.problem:
        terminal.say(reading.problem, "yellow")


def _corrected(reading: Reading, terminal: Terminal) -> Reading:
    """Ask until the user accepts a reading."""
    while True:
        try:
            changed = _answered(reading, terminal)
            if changed is None:
                terminal.say(_MENU)
                answer = input("Enter writes the settings: ").strip()
                if not answer:
                    return reading
                changed = _changed(reading, answer, terminal)
        except InputError as error:
            terminal.say(str(error), "red")
            continue
        reading = changed
        _show(reading, terminal)


def _answered(reading: Reading, terminal: Terminal) -> Reading | None:
    """Ask the question that stopped the reading, if there is one. Enter passes over it."""
    question = reading.error
    if not isinstance(question, AmbiguousInputError):
        return None
    if question.words:
        return _with_meanings(reading, question.words, terminal)
    for number, choice in enumerate(question.choices, 1):
        terminal.say_whole(f"{number}  {' '.join(option(*two) for two in choice.items())}", indent=2)
    answer = input("Which one? (Enter for none of them) ").strip() if question.choices else ""
    return reading.with_choice(question.choices[_index(answer, len(question.choices))]) if answer else None


def _with_meanings(reading: Reading, words: Sequence[str], terminal: Terminal) -> Reading | None:
    terminal.say("A value can be met, unmet, a number, a, b, tie or null. Enter leaves it as it is.")
    # What the file calls a value is untrusted, so only `Terminal` prints it.
    answers = {}
    for word in words:
        terminal.say(f"What does {quoted(word)} mean?")
        answers[word] = input("> ").strip()
    values = {word: answer for word, answer in answers.items() if answer}
    if not values:
        return None
    # A word that is asked about may itself be an earlier answer.
    earlier = {theirs: values[ours] for theirs, ours in reading.options.values.items() if ours in values}
    new = {word: ours for word, ours in values.items() if word not in reading.options.values.values()}
    return reading.with_choice({"values": earlier | new})


def _index(answer: str, count: int) -> int:
    if not answer.isdecimal() or not 1 <= int(answer) <= count:
        raise InputError(f"{quoted(answer)} is not a number from 1 to {count}.")
    return int(answer) - 1


def _changed(reading: Reading, answer: str, terminal: Terminal) -> Reading:
    match answer.lower():
        case "q":
            raise EOFError
        case "s":
            return reading.with_choice(
                {"scale": input("Scale (binary, pair, 1-5; Enter to infer): ").strip() or None}
            )
        case "e":
            return reading.with_choice(
                {"encoding": input("Encoding (cp1250; Enter to detect): ").strip() or None}
            )
        case "v":
            word = input("The value, as the file has it: ").strip()
            return (word and _with_meanings(reading, [word], terminal)) or reading
        case "l":
            name = input("The criterion on which lower is better (again to undo): ").strip()
            names = set(reading.options.lower_is_better) ^ {name} - {""}
            return reading.with_choice({"lower_is_better": sorted(names)})
    named = [column for column in reading.columns if column.name.lower() == answer.lower()]
    is_name = named and not answer.isdecimal()
    column = named[0] if is_name else reading.columns[_index(answer, len(reading.columns))]
    return _with_role(reading, column, terminal)


def _with_role(reading: Reading, column: Column, terminal: Terminal) -> Reading:
    terminal.say(f"What is {quoted(column.name)}? {_COMMON_ROLES}, ... (? lists all);")
    terminal.say(
        f"criteria, judges or annotators if it holds the grades of one of them; {IGNORED} to pass it through."
    )
    role = input("> ").strip().lower()
    if role and role not in ROLES:
        raise InputError(f"A role is one of {', '.join(ROLES)}.")
    return reading.with_role(column, role) if role else reading
