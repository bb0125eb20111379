"""The search for a better wording, which gepa runs. Each of its calls goes through the run's `Runner`."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from voirdire.commands.grading import in_order, in_table_order, with_scores_cut
from voirdire.commands.tune.rewriting.copying import CopyDetector
from voirdire.commands.tune.rewriting.examples import Example
from voirdire.commands.tune.rewriting.setup import Setup, Stopped
from voirdire.commands.tune.rewriting.texts import Rewrite, Text
from voirdire.commands.tune.rewriting.writer import Feedback, read_rewrite, rewrite_request
from voirdire.errors import InputError
from voirdire.judges import Result, Task, Writer
from voirdire.table.schema import Null

COPIES = "copies text from the cases"
# A rewrite is first tried on this many errors, and as many right verdicts. The writer sees fewer of those.
ERRORS_SHOWN = 6
_RIGHT_SHOWN = 2
# A lead of fewer standard errors than this is no reason to prefer a later rewrite.
_LUCK = 1.0


@dataclass
class Attempt:
    """One reply of the writer, and what became of it.

    Attributes:
        objection: Why it was refused untried. It completes "It ...".
        copied: The words that it took from the cases.
        mended: Of the examples on which it was tried, how many errors it put right; `broken` is the reverse.
    """

    text: Text
    wording: str = ""
    objection: str | None = None
    copied: str | None = None
    mended: int = 0
    broken: int = 0
    tried: int = 0


@dataclass
class Rewriter:
    """Asks a writer for rewrites, and keeps every attempt and the items that the writer has seen.

    `columns` are the passed-through columns that the judge is shown.
    """

    writer: Writer
    copies: CopyDetector
    columns: Sequence[str]
    seed: int
    attempts: list[Attempt] = field(default_factory=list)
    shown: set[str] = field(default_factory=set)

    def propose(self, setup: Setup, text: Text, current: str, feedback: Sequence[Feedback]) -> Attempt:
        last = self.attempts[-1].objection if self.attempts and self.attempts[-1].text == text else None
        request = rewrite_request(text, current, feedback, self.columns, last, len(self.attempts))
        (answer,) = setup.runner.write(self.writer, [request])
        if answer.error == Null.NOT_ASKED:
            raise Stopped
        attempt = Attempt(text)
        self.attempts.append(attempt)
        if answer.text is None:
            attempt.objection = (
                f"is no usable reply ({str(answer.error).partition(':')[0].replace('_', ' ')})"
            )
            return attempt
        attempt.wording = wording = read_rewrite(answer.text, text, current)
        attempt.copied = self.copies.copied(wording, self.shown)
        if wording.split() == current.split():
            attempt.objection = "changes nothing"
        elif objection := text.objection(wording) or (attempt.copied and COPIES):
            attempt.objection = objection
        elif text.kind == "criterion" and wording in setup.table.cases["criterion"]:
            attempt.objection = "repeats another criterion"
        else:
            try:
                setup.rewritten({text: wording}).judge.check([Task(each.case) for each in feedback])
            except InputError:
                attempt.objection = "is a template that cannot be filled in"
        return attempt


class Search:
    """Looks for the wording of `texts` that is best on the examples. It is gepa's adapter and batch sampler.

    gepa knows an example by its index, and a text by its `kind`.
    """

    def __init__(
        self, setup: Setup, texts: Sequence[Text], examples: Sequence[Example], rewriter: Rewriter
    ) -> None:
        self._setup, self._examples, self._rewriter = setup, examples, rewriter
        self._texts = {text.kind: text for text in texts}
        self._today = {str(text.kind): text.original for text in texts}
        self._results: dict[tuple[str, ...], dict[int, Result]] = {}
        self._random = random.Random(rewriter.seed)
        self._tried: list[tuple[Attempt, Mapping[str, str], Mapping[str, str]]] = []
        self._error: Exception | None = None

    def errors(self, candidate: Mapping[str, str] | None = None) -> list[int]:
        """Return the indices of the examples that are graded wrongly; by default, with today's wording."""
        results = self._graded(candidate or self._today, range(len(self._examples)))
        return [index for index, result in enumerate(results) if self._examples[index].is_error(result.value)]

    def run(self, rounds: int) -> tuple[Rewrite, float]:
        """Return the best rewrite, empty if none beat today's, and its lead in standard errors."""
        from gepa.api import optimize

        def is_over(gepa_state: Any) -> bool:
            return bool(self._error) or gepa_state.i + 1 >= rounds or not self.errors(_best(gepa_state))

        indices = list(range(len(self._examples)))
        run: Callable[..., Any] = optimize
        try:
            found = run(
                seed_candidate=self._today,
                trainset=indices,
                adapter=self,
                batch_sampler=self,
                logger=self,
                candidate_selection_strategy="current_best",
                module_selector=lambda state, *_: [list(self._today)[state.i % len(self._today)]],
                skip_perfect_score=False,
                stop_callbacks=is_over,
                track_best_outputs=False,
                seed=self._rewriter.seed,
            )
        finally:
            self._tally()
        if self._error:
            raise self._error
        if self._lead(found.best_candidate, self._today) <= 0:
            return {}, 0.0
        # What later rounds add without a clear lead is mostly luck, and only makes the text longer.
        best = next(
            each
            for each in found.candidates[1:]
            if self._lead(found.best_candidate, each) < _LUCK and self._lead(each, self._today) > 0
        )
        rewrite = {text: best[kind] for kind, text in self._texts.items() if best[kind] != text.original}
        return rewrite, self._lead(best, self._today)

    def _lead(self, candidate: Mapping[str, str], other: Mapping[str, str]) -> float:
        """Return how far `candidate` is ahead of `other` on all examples, in standard errors."""
        scores = (self._scores(each, range(len(self._examples))) for each in (candidate, other))
        changes = [own - others for own, others in zip(*scores, strict=True)]
        return sum(changes) / (math.hypot(*changes) or 1)

    def evaluate(self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        return EvaluationBatch(batch, self._scores(candidate, batch), batch)

    def next_minibatch_ids(self, loader: object, state: Any) -> list[int]:
        """Draw errors on purpose: a random batch from a fair judge would mostly hold none."""
        errors = self.errors(_best(state))
        right = sorted(set(range(len(self._examples))) - set(errors))
        return [
            i for part in (errors, right) for i in self._random.sample(part, min(ERRORS_SHOWN, len(part)))
        ]

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> dict[str, list[dict[str, int]]]:
        return {kind: [{"index": index} for index in eval_batch.outputs] for kind in components_to_update}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Any],
        components_to_update: list[str],
    ) -> dict[str, str]:
        (text,) = (text for kind, text in self._texts.items() if kind in components_to_update)
        try:
            feedback = self._feedback(candidate, [row["index"] for row in reflective_dataset[text.kind]])
            attempt = self._rewriter.propose(self._setup, text, candidate[text.kind], feedback)
        except Exception as error:
            # gepa would log it and ask again.
            self._error = error
            return {}
        if attempt.objection:
            return {}
        self._tried.append((attempt, candidate, {**candidate, text.kind: attempt.wording}))
        return {text.kind: attempt.wording}

    def log(self, message: str) -> None:
        """gepa prints its progress unless it is given a logger."""

    def _with(self, candidate: Mapping[str, str]) -> Setup:
        return self._setup.rewritten({text: candidate[kind] for kind, text in self._texts.items()})

    def _known(self, candidate: Mapping[str, str]) -> dict[int, Result]:
        return self._results.setdefault(tuple(candidate[kind] for kind in self._texts), {})

    def _graded(self, candidate: Mapping[str, str], indices: Sequence[int]) -> list[Result]:
        known = self._known(candidate)
        if due := {index: self._examples[index] for index in indices if index not in known}:
            setup = self._with(candidate)
            tasks = [Task(in_order(setup.case(e.cells), e.order), repeat=e.repeat) for e in due.values()]
            results = setup.runner.grade(setup.judge, tasks)
            if any(result.error == Null.NOT_ASKED for result in results):
                raise Stopped
            cases = [example.cells["case"] for example in due.values()]
            cut, fitted = with_scores_cut(setup.table, setup.judge, cases, results)
            if fitted is None:
                results = cut
            elif candidate == self._today:
                raise setup.lacks_cutoff()
            known |= {i: in_table_order(r, due[i].order) for i, r in zip(due, results, strict=True)}
        return [known[index] for index in indices]

    def _scores(self, candidate: Mapping[str, str], indices: Sequence[int]) -> list[float]:
        examples = (self._examples[index] for index in indices)
        results = self._graded(candidate, indices)
        return [e.weight * (1 - e.miss(result.value)) for e, result in zip(examples, results, strict=True)]

    def _feedback(self, candidate: Mapping[str, str], indices: list[int]) -> list[Feedback]:
        setup, feedback = self._with(candidate), list[Feedback]()
        for index, result in zip(indices, self._graded(candidate, indices), strict=True):
            example = self._examples[index]
            is_error = example.is_error(result.value)
            if is_error or sum(not each.is_error for each in feedback) < _RIGHT_SHOWN:
                self._rewriter.shown.add(example.cells["item"])
                sign = -1 if example.order == "ba" else 1
                said, expected = (
                    "no readable verdict"
                    if value is None
                    else str(example.scale.show(round(sign * value, 2) + 0))
                    for value in (result.value, example.expected)
                )
                case = in_order(setup.case(example.cells), example.order)
                feedback.append(
                    Feedback(case, said, expected, is_error, result.rationale or "", example.note)
                )
        return feedback

    def _tally(self) -> None:
        for attempt, parent, child in self._tried:
            before, after = self._known(parent), self._known(child)
            errors = [
                tuple(self._examples[index].is_error(each[index].value) for each in (before, after))
                for index in after
            ]
            attempt.tried = len(errors)
            attempt.mended, attempt.broken = errors.count((True, False)), errors.count((False, True))


def _best(state: Any) -> dict[str, str]:
    """Return the candidate that gepa will rewrite next."""
    scores = state.program_full_scores_val_set
    best: dict[str, str] = state.program_candidates[scores.index(max(scores))]
    return best
