"""`rubric lint`: warnings on a rubric's criteria, from the rules and from a writer's ratings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from voirdire.commands.rubric import words
from voirdire.commands.rubric.fixing import fixed_rubric
from voirdire.commands.rubric.inputs import as_path, load_rubric, read_tasks, report_with_plan
from voirdire.commands.rubric.lint_rules import CODES, LintWarning, rule_warnings
from voirdire.commands.rubric.replies import (
    DATA_RULE,
    fenced,
    last_list,
    numbered,
    whole_number,
    writer_prompt,
)
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.files import check_unedited, remember_written
from voirdire.findings import Figure, Finding, Listing, Metric, Status
from voirdire.formats.rubrics.writing import check_rubric_path, write_rubric
from voirdire.judges import Answer, Writer
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.table.rubric import Criterion, Rubric
from voirdire.text import counted

CHECK = "rubric_lint"
WARNINGS = "Warnings"  # the title of the listing that holds them all

_RATE = "warning_rate"
_CRITERIA_PER_CALL = 20
_LOW, _HIGH = 2, 4
_RULES = f"""You review the criteria that will grade responses to a task. Rate each from 1 to 5, twice.
Necessity: 1 if the task gives no ground for it, 5 if the task cannot be done without it.
Rigidity: 1 if any valid response could meet it, 5 if it demands one of many valid wordings or methods.
Where rigidity is 4 or 5, also give a rewrite that accepts every valid response.
{DATA_RULE}"""
_REQUEST = (
    "Reply with JSON only, with one entry for each criterion, in this form:\n"
    '{"ratings": [{"number": NUMBER, "necessity": NUMBER, "rigidity": NUMBER, "rewrite": "..."}]}'
)


@dataclass(frozen=True)
class Rating:
    """A writer's view, from 1 to 5, of whether the task calls for a criterion and how narrow it is."""

    criterion: Criterion
    necessity: int
    rigidity: int
    rewrite: str

    def warnings(self) -> Iterator[LintWarning]:
        rated = f"The writer rates its necessity {self.necessity} and its rigidity {self.rigidity}, out of 5."
        if self.necessity <= _LOW:
            yield LintWarning(
                "unnecessary", self.criterion, rated, "Remove it, or add the demand to the task."
            )
        # A narrow criterion is right where the task itself is that narrow.
        if self.rigidity >= _HIGH and self.necessity < _HIGH:
            general = "State the goal, and give the present wording as one way to reach it."
            own = (replace(self.criterion, text=self.rewrite),) if self.rewrite.strip(". ") else None
            yield LintWarning("rigid", self.criterion, rated, self.rewrite if own else general, own)


def lint(run: Run, given: Any) -> Report:
    options = run.options
    run.save_to(options.out)
    threshold = run.thresholds([CHECK]).get(CHECK, 0.0)
    if unknown := [code for code in options.ignore if code not in CODES]:
        raise InputError(
            f'{option("ignore")} "{unknown[0]}" is not a code. The codes are {", ".join(CODES)}.'
        )
    if options.source is not None and not options.writer:
        raise InputError(
            f"{option('source')} is what a model rates the criteria against, so it needs {option('writer')}."
        )
    rubric = load_rubric(run, given)
    run.notes += rubric.notes
    if options.fix:
        check_rubric_path(options.fix, "fix", rubric.criteria)
        run.check_output(options.fix)
        check_unedited(options.fix, "fix")
    ratings = _rate_criteria(run, run.writer, rubric) if run.writer else []
    warnings = [*rule_warnings(rubric), *(warning for rating in ratings for warning in rating.warnings())]
    kept = [warning for warning in warnings if warning.code not in options.ignore]
    fixed, changed = fixed_rubric(rubric, kept)
    finding = _finding(rubric, kept, ratings, threshold)
    if options.fix and not options.dry_run:
        write_rubric(fixed.criteria, [None] * len(fixed), options.fix)
        remember_written(options.fix)
        left = sum(warning.replacement is None for warning in kept)
        run.notes.append(
            f"{options.fix} has {words.criteria(changed)} rewritten, split or removed. Read it before "
            "you use it." + f" It leaves {counted(left, 'warning')} to you." * bool(left)
        )
    elif changed:
        finding.advice += f" {option('fix', 'FILE')} writes a copy with {words.criteria(changed)} mended."
    report = report_with_plan(run, [finding], str(as_path(given) or rubric.name))
    report.rubric = fixed
    return report


def _rate_criteria(run: Run, writer: Writer, rubric: Rubric) -> list[Rating]:
    """Return the usable ratings. A criterion is rated against its item's task, or else the shared one."""
    tasks = dict(rubric.prompts) if run.options.source is None else read_tasks(run, run.options.source)
    if None not in tasks and tasks and rubric.for_item(None):
        # Shared criteria serve every task, so they are rated against a few together.
        tasks[None] = "\n\n".join(f"Example task: {task[:2000]}" for task in list(tasks.values())[:5])
    blocks, prompts = [], []
    for item in [None, *rubric.items]:
        criteria = [criterion for criterion in rubric.for_item(item) if criterion.item == item]
        task = tasks.get(item) or tasks.get(None) or ""
        for start in range(0, len(criteria) if task else 0, _CRITERIA_PER_CALL):
            blocks.append(criteria[start : start + _CRITERIA_PER_CALL])
            shown = fenced("task", task), fenced("criteria", numbered(blocks[-1]))
            prompts.append(writer_prompt(_RULES, *shown, _REQUEST))
    if not prompts:
        raise InputError(
            f"{rubric.name}: {option('writer')} rates criteria against their instruction, and there is none "
            "for them. Give the task, or a table of prompts with the same item ids, with "
            f"{option('source', 'FILE')}."
        )
    answers = zip(blocks, run.runner.write(writer, prompts), strict=True)
    ratings = [rating for block, answer in answers for rating in _parse_ratings(block, answer)]
    if run.options.dry_run:
        return ratings
    if unrated := len(rubric) - len(ratings):
        run.warnings.append(f"{words.criteria(unrated)} had no instruction or got no usable rating.")
    if not ratings:
        run.stopped = "The writer gave no usable rating, so only the rules were applied. Try a stronger one."
    return ratings


def _parse_ratings(block: Sequence[Criterion], answer: Answer) -> list[Rating]:
    found: dict[int, Rating] = {}
    for entry in [] if answer.error else last_list(answer.text or "", "ratings") or []:
        if not isinstance(entry, dict):
            continue
        number = whole_number(entry.get("number"), 1, len(block))
        necessity, rigidity = (whole_number(entry.get(key), 1, 5) for key in ("necessity", "rigidity"))
        if number and necessity and rigidity:
            rewrite = str(entry.get("rewrite") or "").encode(errors="replace").decode()
            found[number] = Rating(block[number - 1], necessity, rigidity, rewrite)
    return list(found.values())


def _finding(
    rubric: Rubric, warnings: Sequence[LintWarning], ratings: Sequence[Rating], threshold: float
) -> Finding:
    """Every criterion is read, so the rate has no interval. It fails with more warnings than `threshold`."""
    warnings = sorted(warnings, key=lambda warning: list(CODES).index(warning.code))
    size, flagged = len(rubric), len({id(warning.criterion) for warning in warnings})
    by_code = Counter(code for code, _ in dict.fromkeys((each.code, id(each.criterion)) for each in warnings))
    kinds = ", ".join(f"{count:,} {code}" for code, count in by_code.items())
    metrics = [Metric(name=_RATE, value=flagged / size, n=size)]
    metrics += [Metric(name=_RATE, value=n / size, n=size, where={"code": c}) for c, n in by_code.items()]
    figures: list[Figure] = [*_listings(warnings, by_code)] if warnings else []
    if ratings:
        figures.append(_ratings_listing(ratings))
        for name in ("necessity", "rigidity"):
            metrics.append(Metric(name=name, value=fmean(getattr(r, name) for r in ratings), n=len(ratings)))
    return Finding(
        check=CHECK,
        status=Status.FAIL if flagged / size > threshold else Status.PASS,
        metric=_RATE,
        threshold=threshold,
        good="below",
        summary=f"{counted(len(warnings), 'warning')} on {flagged:,} of {words.criteria(size)} ({kinds})."
        if warnings
        else f"No warning on {words.criteria(size)}.",
        advice="Rewrite the criteria that you agree are at fault. "
        f"Silence a code with {option('ignore', 'CODE')}."
        if warnings
        else "",
        notes=["The rules are patterns in English and Chinese. They miss faults, and can be wrong."],
        metrics=metrics,
        figures=figures,
    )


def _listings(warnings: Sequence[LintWarning], by_code: Counter[str]) -> list[Listing]:
    return [
        Listing(
            title="Warnings by code",
            columns=["code", "criteria", "meaning"],
            rows=[[code, count, CODES[code]] for code, count in by_code.items()],
        ),
        Listing(
            title=WARNINGS,
            columns=["code", "item", "place", "criterion", "reason", "rewrite"],
            rows=[[code, c.item, c.location or None, c.text, why, fix] for code, c, why, fix, _ in warnings],
        ),
    ]


def _ratings_listing(ratings: Sequence[Rating]) -> Listing:
    return Listing(
        title="Necessity and rigidity",
        caption="A model's ratings from 1 to 5, against the instruction. Their accuracy is not known.",
        columns=["item", "criterion", "necessity", "rigidity"],
        rows=[[each.criterion.item, each.criterion.text, each.necessity, each.rigidity] for each in ratings],
    )
