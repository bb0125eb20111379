"""Find the columns of verdicts and labels, with their criterion and author, and unpivot them to rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from voirdire.errors import InputError
from voirdire.formats import vocabulary as words
from voirdire.formats.columns import doubts
from voirdire.formats.columns.mapping import ColumnMapper, ColumnProfile, ReadContext, column_option
from voirdire.formats.vocabulary import Heading, Role, read_heading, snake_case
from voirdire.table.schema import OVERALL, RECORDED
from voirdire.text import listed

_QUALITIES = ("ness", "ity", "ence", "ency", "ance", "ancy", "acy", "ety")
_LIST_OF: dict[Role, str] = {"verdict": "judges", "label": "annotators"}


class Layout:
    """Decides which columns hold values. `criteria` are the known ones, by their `snake_case` names."""

    def __init__(self, mapper: ColumnMapper, context: ReadContext, is_canonical: bool) -> None:
        self.mapper, self.raw, self.criteria = mapper, mapper.raw, context.criteria
        self.overall, self.as_labels = context.options.overall, context.as_labels
        self.penalties = {snake_case(name) for name in context.options.lower_is_better}
        self.is_canonical = is_canonical
        self.whole_name = OVERALL
        self.is_long = mapper.has("criterion", "criterion_id")

    def headings(self) -> list[Heading]:
        """The columns that hold values or rationales, each with its role."""
        people = self._people()
        all_of = [
            replace(h, role=people[h.column], who=h.column, criterion=None) if h.column in people else h
            for h in (read_heading(c, self.mapper.profile(c).graded, people) for c in self.mapper.unmapped)
        ]
        self._find_overall(all_of)
        # A column that is said to have a direction is a criterion.
        named = [h for h in all_of if h.criterion and _spellings(h) & self.penalties and not self.is_long]
        self.criteria = {**{h.criterion_key: str(h.criterion) for h in named}, **self.criteria}
        whole = self._whole(all_of, people)
        rest = [h for h in all_of if h.criterion is not None and h.column not in {w.column for w in whole}]
        parts = self._voters(whole, rest) if self._has_voters() else self._criteria(whole, rest)
        found = self._settled(whole, parts)
        if self.as_labels:
            return self._as_labels(found)
        return found if self.is_canonical else doubts.without_own_labels(self.mapper, found)

    def _find_overall(self, all_of: Sequence[Heading]) -> None:
        """The column that `--overall` names is a criterion under that name, whatever its words suggest."""
        if self.overall is None or self.is_long:
            return
        for heading in all_of:
            if snake_case(self.overall) in _spellings(heading):
                if heading.criterion is None:
                    self.whole_name = self.overall
                else:
                    self.criteria = {**self.criteria, snake_case(heading.criterion): self.overall}

    def _names(self, key: str) -> list[str]:
        stated = "" if self.mapper.is_disabled(key) else self.mapper.stated.get(key, "")
        return [name.strip() for name in stated.split(",") if name.strip()]

    def _people(self) -> dict[str, Role]:
        """The judges and annotators that `--column` names, if this file has a column of each."""
        people: dict[str, Role] = {}
        columns = [f"_{snake_case(column)}_" for column in self.mapper.unmapped]
        for role, many in _LIST_OF.items():
            for key in {role, many} - self.mapper.matched:
                names = self._names(key)
                met = [any(f"_{snake_case(name)}_" in column for column in columns) for name in names]
                if met and all(met) and (key == many or len(names) > 1):
                    self.mapper.matched.add(key)
                    people |= {self.mapper.find(name) or name: role for name in names}
        return people

    def _whole(self, all_of: Sequence[Heading], people: Mapping[str, Role]) -> list[Heading]:
        """The verdicts, labels and rationales that are about a row as a whole."""
        mapper = self.mapper
        bare = [h for h in all_of if h.criterion is None and self._holds(h)]
        truths = [c for c in mapper.unmapped if snake_case(c) in ("truth", "expected", "target")]
        bare += [Heading(column, "label") for column in truths if mapper.is_label(column)]
        found = []
        for role in ("verdict", "label", "rationale"):
            named = [replace(h, role=role) for h in bare if h.role_or_verdict == role]
            if role in people.values():
                found += [h for h in named if h.who in people]
            elif mapper.has(role):
                found.append(Heading(role, role))
            elif not mapper.is_disabled(role):
                found += _best_rationales(named) if role == "rationale" else named
        return found

    def _holds(self, heading: Heading) -> bool:
        """Whether the cells can be what the heading says. `human` may head questions, and `llm` names."""
        kind, tokens = self.mapper.profile(heading.column).kind, set(snake_case(heading.column).split("_"))
        if tokens & words.REASON_WORDS:
            return heading.role == "rationale"
        if snake_case(heading.column) in words.TRUTHS:
            return self.mapper.is_label(heading.column) or self.as_labels
        if heading.who in self._names("annotators") + self._names("judges") or tokens & words.VALUE_WORDS:
            return kind != "text" or tokens <= {"score", "verdict", "label", "human", "judge"}
        return kind != "text" and (heading.role == "label" or kind not in ("word", "empty"))

    def _is_grade(self, heading: Heading) -> bool:
        """Whether a column that names no role for certain is one of grades, and not one of measurements."""
        profile, tokens = self.mapper.profile(heading.column), heading.criterion_key.split("_")
        if not profile.graded:
            return False
        if self._known(heading):
            return True
        if profile.kind == "pair":
            return self.mapper.has("response_a", "system_a")
        if profile.top > 100 or (len(tokens) <= 3 and _is_measurement(tokens, profile)):
            return False
        numbers = profile.numbers
        is_row_number = len(set(numbers)) == len(numbers) > 10 and all(n.is_integer() for n in numbers)
        if heading.column == self.raw.columns[0] and len(numbers) > 1:
            is_row_number |= numbers == tuple(range(1, len(numbers) + 1))
        return heading.marked or not is_row_number

    def _grades(self, rest: Sequence[Heading]) -> list[Heading]:
        grades = [h for h in rest if self._is_grade(h)]
        # Beside grades up to 10, a column that runs to 80 is a length or a time.
        small = [h for h in grades if self.mapper.profile(h.column).top <= 10]
        return [h for h in grades if not small or h in small or h.marked or self._known(h)]

    def _known(self, heading: Heading) -> str | None:
        return self.criteria.get(snake_case(heading.column)) or self.criteria.get(heading.criterion_key)

    def _has_voters(self) -> bool:
        """Whether further columns of grades can only be further voters, because the criterion is settled."""
        return self.is_long or (self.as_labels and not self.criteria and not self._names("criteria"))

    def _voters(self, whole: Sequence[Heading], rest: Sequence[Heading]) -> list[Heading]:
        """Columns such as alice_label and bob_label; in a labels file, also plain alice and bob."""
        taken = {h.role for h in whole} | {role for role in _LIST_OF if self.mapper.is_disabled(role)}
        grades = [] if self.is_canonical else self._grades(rest)
        if self.as_labels:
            voters = [] if taken & set(_LIST_OF) else [h for h in grades if h.role == "label"] or grades
        else:
            voters = [h for h in grades if h.marked and h.role_or_verdict not in taken]
            outcomes = [h for h in grades if snake_case(h.column) in words.OUTCOMES]
            if len(outcomes) == 1 and "verdict" not in taken and not voters:
                voters = outcomes
            elif (unused := [h.column for h in grades if h not in voters]) and not taken >= set(_LIST_OF):
                self.raw.note(
                    f"passed {listed(unused)} through. For a column per voter, use "
                    f"{column_option('judges', ','.join(unused))} or "
                    f"{column_option('annotators', ','.join(unused))}."
                )
        roles = [h.role_or_verdict for h in voters]
        return [
            Heading(h.column, role, h.criterion if roles.count(role) > 1 else None)
            for h, role in zip(voters, roles, strict=True)
        ]

    def _criteria(self, whole: Sequence[Heading], rest: Sequence[Heading]) -> list[Heading]:
        """The columns that are each about one criterion."""
        rest = _corroborated(rest, self.criteria)
        if stated := self._names("criteria"):
            grades = self._stated(rest, {snake_case(name) for name in stated})
        elif self.mapper.is_disabled("criteria") or self.is_canonical:
            return []
        else:
            grades = self._guessed(whole, rest)
            is_lone = len(grades) == 1 and not self._known(grades[0])
            if is_lone and (self.as_labels or snake_case(grades[0].column) in words.OUTCOMES):
                return [Heading(grades[0].column, "verdict")]
        about = {h.criterion_key for h in grades}
        beside = [h for h in rest if h.role and h not in grades and h.criterion_key in about]
        beside = [h for h in beside if h.role == "rationale" or self._may_be_value(h)]
        spelled: dict[str, str | None] = {}
        return [
            Heading(h.column, h.role_or_verdict, h.who, spelled.setdefault(h.criterion_key, name))
            for h in rest
            if h in grades or h in beside
            for name in [self._known(h) or h.criterion]
        ]

    def _stated(self, rest: Sequence[Heading], wanted: set[str]) -> list[Heading]:
        """The user may name the columns, or the criteria that they share."""
        grades = [h for h in rest if h.role != "rationale" and _spellings(h) & wanted]
        grades = [h for h in grades if snake_case(h.column) in wanted or self._may_be_value(h)]
        if wanted <= {name for h in grades for name in _spellings(h)}:
            self.mapper.matched.add("criteria")
        return grades

    def _guessed(self, whole: Sequence[Heading], rest: Sequence[Heading]) -> list[Heading]:
        grades = self._grades(rest)
        if not grades:
            return grades
        if self._is_wide(whole, grades):
            self._name_left_out(rest, grades)
            if self.as_labels:
                return grades
            return doubts.without_bookkeeping(self.mapper, grades, whole, list(filter(self._known, grades)))
        names = [h.column for h in grades]
        self.raw.note(
            f"passed {listed(names)} through. If criteria: {column_option('criteria', ','.join(names))}."
        )
        return []

    def _name_left_out(self, rest: Sequence[Heading], grades: Sequence[Heading]) -> None:
        """A criterion that was taken for a measurement would otherwise drop out of the score unseen."""
        about = {h.criterion_key for h in grades}
        others = [h.column for h in rest if h.criterion_key not in about]
        if left := [c for c in others if self.mapper.profile(c).graded and self.mapper.profile(c).top <= 100]:
            self.raw.note(f"passed {listed(left)} through, as measurements and not criteria.")

    def _may_be_value(self, heading: Heading) -> bool:
        profile = self.mapper.profile(heading.column)
        is_remark = heading.marked and heading.role is None
        return profile.graded or (profile.kind != "text" and not is_remark)

    def _is_wide(self, whole: Sequence[Heading], grades: Sequence[Heading]) -> bool:
        """Whether those columns are criteria, and not facts about the rows that look like grades."""
        if any(map(self._known, grades)):
            return True
        values = {h.role: self.mapper.profile(h.column) for h in whole if h.role != "rationale"}
        if self.as_labels:
            return not values
        if {h.role_or_verdict for h in grades} >= set(_LIST_OF):
            return True
        if self.criteria and not any(h.marked for h in grades):
            return False
        own = [self.mapper.profile(h.column) for h in grades]
        alike = all(mine.resembles(value) for mine in own for value in values.values() if value.graded)
        if "verdict" in values:
            return len(grades) > 1 and alike and len(values) == 1 and not self.mapper.has("verdict")
        if len(grades) > 1:
            return True
        (only,), has_text = grades, self.mapper.has("response", "response_a")
        is_outcome = snake_case(only.column) in words.OUTCOMES
        telling = only.marked or is_outcome or only.column.lower().endswith(_QUALITIES)
        return alike and (telling or own[0].kind == "binary" or bool(values) or not has_text)

    def _settled(self, whole: list[Heading], parts: list[Heading]) -> list[Heading]:
        """Beside criteria, a value on the whole row is the overall one. No two columns may mean the same."""
        criteria = list(dict.fromkeys(h.criterion for h in parts if h.criterion))
        roles = {h.role for h in whole} - {"rationale"}
        if criteria:
            # With one criterion, a label that names none is the answer to it.
            lone = len(criteria) == 1 and not roles & {h.role for h in parts}
            name = criteria[0] if lone else self.whole_name
            whole = [h if h.role == "rationale" else replace(h, criterion=name) for h in whole]
        found = whole + parts
        meanings: dict[tuple[Role | None, str | None], list[Heading]] = {}
        for heading in found:
            meanings.setdefault((heading.role, heading.criterion), []).append(heading)
        for (role, criterion), same in meanings.items():
            if role != "rationale" and len(same) > max(1, len({h.who for h in same} - {None})):
                raise self._clash("label" if self.as_labels else role or "verdict", criterion, same)
        return found

    def _clash(self, role: Role, criterion: str | None, same: Sequence[Heading]) -> InputError:
        names = [h.column for h in same]
        if criterion not in (None, OVERALL):
            return self.raw.error(
                f'the columns {listed(names)} are each a {role} on "{criterion}". Rename one.'
            )
        keep = column_option(_LIST_OF[role], ",".join(names))
        return self.mapper.ambiguity_error(role, names, f", or keep each with {keep}")

    def _as_labels(self, found: list[Heading]) -> list[Heading]:
        """In a labels file, a grade is a label unless a column beside it is more plainly one."""
        labels = [h for h in found if h.role == "label"]
        verdicts = [replace(h, role="label") for h in found if h.role == "verdict"]
        if labels and verdicts:
            # That judge gave the verdicts, not the labels.
            self.raw.frame = self.raw.frame.drop("judge", strict=False)
        return labels or verdicts


def _is_measurement(tokens: Sequence[str], profile: ColumnProfile) -> bool:
    """Over small whole numbers, `gives_date` and `time_management` are grades, and `time_ms` is not."""
    if words.FLAGS.intersection(tokens):
        return True
    if profile.kind == "binary" or not words.MEASURES.intersection(tokens):
        return False
    if len(tokens) == 1 or tokens[0] in words.AMOUNTS or not all(n.is_integer() for n in profile.numbers):
        return True
    if set(profile.numbers) == {0, 1}:
        return tokens[-1] in ("id", "idx", "index", "number", "no", "num", "count") or tokens[0] == "unnamed"
    return profile.top > 5 or (tokens[-1] in words.MEASURES and "by" not in tokens)


def _spellings(heading: Heading) -> set[str]:
    return {snake_case(heading.column), heading.criterion_key}


def _best_rationales(headings: list[Heading]) -> list[Heading]:
    """Free remarks pass through. Of several reasons, the judge's own or the first stands."""
    remarks = {"note", "notes", "comment", "comments"}
    reasons = [h for h in headings if snake_case(h.column) not in remarks]
    reasons.sort(key=lambda h: "_" not in snake_case(h.column))
    return list({h.who: h for h in reversed(reasons)}.values())


def _corroborated(headings: Sequence[Heading], criteria: Mapping[str, str]) -> list[Heading]:
    """A lone `sounds_human` is a criterion. It takes a second column to show that the word is a mark."""
    names = Counter(h.criterion_key for h in headings)
    roles = Counter(h.role for h in headings)

    def holds(h: Heading) -> bool:
        is_repeated = names[h.criterion_key] > 1 or roles[h.role] > 1
        is_mark = h.role is None or is_repeated or h.criterion_key in (*criteria, OVERALL)
        return is_mark and snake_case(h.column) not in criteria

    return [h if holds(h) else Heading(h.column, criterion=h.column) for h in headings]


_INDEX = "_index"
_RANGE = re.compile(r"\s*[(\[]\s*(\d+\s*(?:-|–|to)\s*\d+)\s*[)\]]$")


def unpivot(mapper: ColumnMapper, headings: Sequence[Heading]) -> None:
    """Leave the file's frame with one `verdict`, `label` and `rationale` column, where it has any."""
    raw = mapper.raw
    for heading in headings:
        about = f' on "{heading.criterion}"' * bool(heading.criterion) + f' by "{heading.who}"' * bool(
            heading.who
        )
        raw.roles.setdefault(mapper.own_name(heading.column), f"{heading.role}{about}")
    if len({h.role for h in headings}) == len(headings) and not any(h.criterion or h.who for h in headings):
        for heading in headings:
            mapper.rename(heading.column, str(heading.role))
        return
    frame = raw.frame.with_row_index(_INDEX)
    criteria = list(dict.fromkeys(h.criterion for h in headings if h.role != "rationale"))
    parts = [part for criterion in criteria for part in _rows(frame, headings, criterion)]
    if parts:
        values = pl.concat(parts, how="diagonal").sort(_INDEX, maintain_order=True)
        taken = {h.column for h in headings} | set(values.columns)
        kept = [frame[name].gather(values[_INDEX]) for name in frame.columns if name not in taken]
        raw.frame = values.drop(_INDEX).hstack(kept)
        _describe(mapper, headings, frame)


def _rows(frame: pl.DataFrame, headings: Sequence[Heading], criterion: str | None) -> list[pl.DataFrame]:
    """A row for each verdict on that criterion, and for each label. A lone pair of them shares one."""
    verdicts, labels = (
        [_cells(frame, headings, h) for h in headings if (h.role, h.criterion) == (role, criterion)]
        for role in ("verdict", "label")
    )
    each = [verdicts[0] | labels[0]] if len(verdicts) == len(labels) == 1 else verdicts + labels
    about = {_INDEX: pl.col(_INDEX)}
    if criterion is not None:
        scale = _RANGE.search(criterion)
        about["criterion"] = pl.lit(_RANGE.sub("", criterion) or criterion)
        if scale or "scale" in frame.columns:
            about["scale"] = pl.lit(scale[1]) if scale else pl.col("scale")
    return [frame.select(**about, **cells) for cells in each]


def _cells(frame: pl.DataFrame, headings: Sequence[Heading], heading: Heading) -> dict[str, pl.Expr]:
    role = str(heading.role)
    who = "judge" if role == "verdict" else "annotator"
    cells = {role: pl.col(heading.column)}
    if heading.who is not None:
        cells[who] = pl.lit(heading.who)
    elif who in frame.columns:
        cells[who] = pl.col(who)
    elif role == "verdict":
        # Only a row that names a judge counts as a verdict, so a blank cell stays a missing one.
        cells[who] = pl.lit(RECORDED)
    if role == "verdict":
        reasons = [h for h in headings if h.role == "rationale" and h.who in (None, heading.who)]
        reasons = [h for h in reasons if h.criterion in (None, heading.criterion)]
        if reasons:
            cells["rationale"] = pl.col(max(reasons, key=lambda h: (bool(h.criterion), bool(h.who))).column)
        if "error" in frame.columns:
            cells["error"] = pl.col("error")
    return cells


def _describe(mapper: ColumnMapper, headings: Sequence[Heading], frame: pl.DataFrame) -> None:
    raw = mapper.raw
    for role in ("verdict", "label", "rationale"):
        if columns := [mapper.renamed.get(h.column, h.column) for h in headings if h.role == role]:
            raw.note(f"read the {role}s from {listed(columns)}.")
    for role, who in (("verdict", "judges"), ("label", "annotators")):
        if names := dict.fromkeys(h.who for h in headings if h.role == role and h.who):
            raw.note(f"the {who} are {listed(names)}.")
    if criteria := dict.fromkeys(_RANGE.sub("", h.criterion) for h in headings if h.criterion):
        raw.note(
            f"the criteria are {listed(criteria, 40)}. To choose others: {column_option('criteria', 'A,B')}."
        )
    if blank := sum(frame[h.column].null_count() for h in headings if h.role == "verdict"):
        raw.note(f"{blank:,} blank cell(s) count as missing verdicts.")
