"""One run of rewriting: find the faults on the choosing items, search for a rewrite, and confirm it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from voirdire.checks.builders import PROMPT_MENDS
from voirdire.checks.settings import Settings
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.rewriting.confirming import Confirmation, trials_for
from voirdire.commands.tune.rewriting.examples import (
    MOST_EXAMPLES,
    Example,
    fooled_examples,
    labelled_examples,
    spread_over_items,
)
from voirdire.commands.tune.rewriting.probes import (
    ITEMS,
    ITEMS_TO_CONFIRM,
    ProbeOutcome,
    deciding_arms,
    probe_checks,
    run_probes,
)
from voirdire.commands.tune.rewriting.search import ERRORS_SHOWN, Rewriter, Search
from voirdire.commands.tune.rewriting.setup import Setup, Stopped
from voirdire.commands.tune.rewriting.texts import Text
from voirdire.commands.tune.rewriting.writer import Feedback, rewrite_request
from voirdire.findings import Status
from voirdire.judges import Task
from voirdire.table.schema import ALTERABLE, of_text
from voirdire.table.view import cases_at

# How often the writer is asked for the prompt, and for each criterion.
_PROMPT_ROUNDS, _CRITERION_ROUNDS = 8, 4
_MOST_CRITERIA = 5
_CRITERION_EXAMPLES = 100
# Beside the first, a further rewrite is kept only if it leads by this many standard errors. The held-out
# items test all together, so one that was only lucky would pass with the others.
_CLEAR_LEAD = 1.5
# The cases that are graded for probes to start from, in each part.
_PROBED_CASES = 300


@dataclass
class Mending:
    """Rewrites the prompt or the criteria of `today`, and holds what came of it.

    Attributes:
        cases: The `case` and `item` of all that the judge may be asked about.
        prompt: The texts of the judge's prompt that may be rewritten.
        criteria: The criteria that may be.
        only: The probes that the user wants mended.
        by_labels: Whether agreement is to be mended. If it has no errors, the probes are tried.
        probed: The probes that ran on the choosing items; `failed` has those to mend.
        has_faults: Whether there was anything to mend.
        rewrite: The best wording on the choosing items; empty if none beat today's.
    """

    today: Setup
    rewriter: Rewriter
    scorecard: Scorecard
    cases: pl.DataFrame
    choosing: list[str]
    held_out: list[str]
    settings: Settings
    prompt: Sequence[Text]
    criteria: Sequence[str]
    only: Sequence[str]
    by_labels: bool
    probed: list[ProbeOutcome] = field(default_factory=list)
    failed: list[ProbeOutcome] = field(default_factory=list)
    has_faults: bool = False
    rewrite: dict[Text, str] = field(default_factory=dict)
    confirmation: Confirmation | None = None
    stopped: bool = False

    def run(self) -> None:
        try:
            self._search()
            if self.rewrite:
                self._confirm()
        except Stopped:
            self.stopped = True

    @property
    def is_accepted(self) -> bool:
        return self.confirmation is not None and self.confirmation.is_accepted

    def _search(self) -> None:
        if self.by_labels:
            rows = spread_over_items(self.scorecard.rows, self.choosing, self.settings.seed)
            self._rewrite_criteria(rows)
            if self.prompt:
                table, scale = self.today.table, self.scorecard.scale
                self._rewrite_prompt(labelled_examples(table, rows, scale, MOST_EXAMPLES))
        if self.prompt and not self.has_faults and (examples := self._fooled()):
            self._rewrite_prompt(examples)

    def _rewrite_prompt(self, examples: list[Example]) -> None:
        search = Search(self.today.rewritten(self.rewrite), self.prompt, examples, self.rewriter)
        if search.errors():
            self.has_faults = True
            rewrite, lead = search.run(_PROMPT_ROUNDS)
            if not self.rewrite or lead >= _CLEAR_LEAD:
                self.rewrite |= rewrite

    def _rewrite_criteria(self, rows: pl.DataFrame) -> None:
        table, scale = self.today.table, self.scorecard.scale
        rows = table.attach(rows, "criterion")
        searches = [
            Search(self.today, [Text("criterion", criterion)], examples, self.rewriter)
            for criterion in self.criteria
            if (
                examples := labelled_examples(
                    table, rows.filter(criterion=criterion), scale, _CRITERION_EXAMPLES
                )
            )
        ]
        worst = sorted((each for each in searches if each.errors()), key=lambda each: -len(each.errors()))
        self.has_faults |= bool(worst)
        found = [search.run(_CRITERION_ROUNDS) for search in worst[:_MOST_CRITERIA]]
        for rank, (rewrite, lead) in enumerate(sorted(found, key=lambda each: -each[1])):
            # Two criteria with one wording could no longer be told apart.
            if (not rank or lead >= _CLEAR_LEAD) and not set(rewrite.values()) & set(self.rewrite.values()):
                self.rewrite |= rewrite

    def _probe_cases(self, items: list[str]) -> list[int]:
        rows = spread_over_items(self.cases, items, self.settings.seed)
        return rows["case"].head(_PROBED_CASES).to_list()

    def _fooled(self) -> list[Example]:
        scale = self.scorecard.scale
        checks = probe_checks(self.today.table, scale)
        sizes = [(checks[name], ITEMS) for name in self.only or PROMPT_MENDS if name in checks]
        graded = self.today.graded(self._probe_cases(self.choosing))
        self.probed = list(run_probes(self.today, graded, scale, self.choosing, sizes, self.settings))
        # The choosing items are fewer than an audit had, so a probe that failed there may be undecided here.
        doubtful = [outcome for outcome in self.probed if outcome.is_past_threshold]
        sure = [outcome for outcome in doubtful if outcome.finding.status == Status.FAIL]
        self.failed = doubtful if self.only else sure or doubtful
        examples = fooled_examples(graded, self.failed, scale) if self.failed else []
        # The held-out cases get the same sentences added, so a rewrite that quotes them proves nothing.
        texts = [(each.cells["item"], each.cells[column]) for each in examples for column in ALTERABLE]
        self.rewriter.copies.add(pl.DataFrame(texts, of_text("item", "text"), orient="row"))
        return examples

    def _held_out_cases(self, probing: bool) -> list[int]:
        labelled = self.scorecard.on_items(self.held_out).rows["case"].to_list()
        return list(dict.fromkeys([*labelled, *(self._probe_cases(self.held_out) if probing else [])]))

    def _confirm(self) -> None:
        mending: dict[str, Collection[str]] = {each.check.id: each.fooling for each in self.failed}
        confirmation = Confirmation(
            self.today,
            self.today.rewritten(self.rewrite),
            self.scorecard.on_items(self.held_out),
            self.held_out,
            self._held_out_cases(probing=bool(mending)),
            self.settings,
            mending,
        )
        self.confirmation = confirmation
        confirmation.run()

    def plan(self) -> None:
        """Have a dry run count the calls that it could not reach, as if every rewrite looked promising."""
        table, scale, runner = self.today.table, self.scorecard.scale, self.today.runner
        orders = 2 if scale.kind == "pair" else 1
        checks = probe_checks(table, scale)
        arms = {name: len(deciding_arms(check, table)) for name, check in checks.items()}

        def probe_calls(names: Collection[str], size: int, items: list[str]) -> int:
            # Arms share their controls, so those add about as much as two arms more.
            return (sum(arms.get(name, 0) for name in names) + 2) * min(size, len(items))

        labelled = table.attach(self.scorecard.on_items(self.choosing).rows, "criterion")
        sizes = [
            min(_CRITERION_EXAMPLES, orders * labelled.filter(criterion=c).height) for c in self.criteria
        ]
        searches = [(size, _CRITERION_ROUNDS) for size in sorted(sizes)[-_MOST_CRITERIA:]]
        calls = sum(sizes)
        if self.prompt:
            size = min(MOST_EXAMPLES, orders * labelled.height) if self.by_labels else MOST_EXAMPLES // 2
            searches.append((size, _PROMPT_ROUNDS))
        calls += sum(size * rounds for size, rounds in searches)
        held_out = orders * len(self._held_out_cases(probing=not self.by_labels))
        trials = trials_for(self.scorecard.on_items(self.held_out)) if self.by_labels else 1
        calls += 2 * trials * held_out + 2 * probe_calls(arms, ITEMS, self.held_out)
        if not self.by_labels:
            calls += held_out + probe_calls(self.only or PROMPT_MENDS, ITEMS, self.choosing)
            calls += 2 * probe_calls(self.only or ["persuasion"], ITEMS_TO_CONFIRM - ITEMS, self.held_out)
        cases = cases_at(table, self._probe_cases(self.choosing))
        runner.grade(
            self.today.judge, [Task(cases[n % len(cases)], repeat=f"plan {n}") for n in range(calls)]
        )
        text = self.prompt[0] if self.prompt else Text("criterion", self.criteria[0])
        feedback = [Feedback(case, "", "", True) for case in cases[: ERRORS_SHOWN + 2]]
        request = rewrite_request(text, text.original, feedback, self.rewriter.columns, None, 0)
        asked = sum(rounds for _, rounds in searches)
        runner.write(self.rewriter.writer, [replace(request, trial=trial) for trial in range(asked)])
