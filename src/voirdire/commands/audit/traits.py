"""Finding out the traits of the criteria that the probes draw, and keeping them as probe rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from voirdire.checks.probing.alterations import CONTROL, TRAIT_FORMS, recorded_traits
from voirdire.checks.probing.writing import read_traits, traits_question
from voirdire.checks.traits import TRAITS, Source, Traits, guess_traits, parse_traits
from voirdire.judges import Prompt, Runner, Writer
from voirdire.table import schema
from voirdire.table.packing import PackedCells
from voirdire.table.table import Table

Cells = Mapping[str, Any]


def _criterion(cells: Cells) -> str:
    return cells["criterion"] or cells["criterion_id"] or ""


@dataclass
class TraitResolver:
    """Gives a case's traits: the user's, else the writer's, who is asked once a criterion, else a guess."""

    judge: str
    runner: Runner
    writer: Writer | None
    _written: dict[str, Traits | None] = field(default_factory=dict)
    _recorded: set[str] = field(default_factory=set)
    _rows: list[dict[str, Any]] = field(default_factory=list)

    def recall(self, table: Table) -> None:
        """Take up what a writer said in an earlier audit of this table."""
        earlier = recorded_traits(table, self.judge).items()
        self._written |= {name: traits for name, traits in earlier if traits.source is Source.WRITER}

    def keep_guesses(self, rewritten: Iterable[tuple[str, str]]) -> None:
        """Guess for each new wording as for its old one, so that no rewrite words its way out of a probe."""
        self._written |= {new: guess_traits(old) for old, new in rewritten}

    def of(self, cells: Cells) -> Traits:
        criterion = _criterion(cells)
        return parse_traits(cells.get(TRAITS)) or self._written.get(criterion) or guess_traits(criterion)

    def learn(self, cases: Sequence[Cells]) -> None:
        """Ask the writer about the new criteria among those cases."""
        if self.writer:
            unstated = dict.fromkeys(_criterion(c) for c in cases if not parse_traits(c.get(TRAITS)))
            new = [
                name for name in unstated if name not in self._written and name not in ("", schema.OVERALL)
            ]
            prompts = [Prompt((("user", traits_question(name).text),)) for name in new]
            for name, reply in zip(new, self.runner.write(self.writer, prompts), strict=True):
                if reply.error != schema.Null.NOT_ASKED:
                    self._written[name] = read_traits(reply.text or "")
        for cells in cases:
            if (traits := self.of(cells)).is_stated and _criterion(cells) not in self._recorded:
                self._recorded.add(_criterion(cells))
                self._rows.append(self._row(cells, traits))

    def new_rows(self) -> list[dict[str, Any]]:
        """Return a row for each criterion whose stated traits were first used since the last call."""
        rows, self._rows = self._rows, []
        return rows

    def _row(self, cells: Cells, traits: Traits) -> dict[str, Any]:
        cells = cells.held if isinstance(cells, PackedCells) else cells
        return {
            "case": cells["case"],
            "judge": self.judge,
            "trial": 0,
            "error": str(schema.Null.NOT_ASKED),
            "probe": CONTROL,
            "variant": TRAITS,
            "form": str(TRAIT_FORMS[traits.source]),
            "discarded": f"{TRAITS}: {traits}",
            **{column: cells[column] for column in schema.ALTERABLE},
        }
