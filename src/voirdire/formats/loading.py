"""The entry points: from paths, frames and lists to a `Table` or a `Rubric`."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from voirdire import limits
from voirdire.decoding import decoding
from voirdire.errors import InputError
from voirdire.findings import InputInfo
from voirdire.formats import labels
from voirdire.formats.columns import mapping
from voirdire.formats.columns.interpret import interpret
from voirdire.formats.columns.mapping import ReadContext
from voirdire.formats.containers import detection, raw
from voirdire.formats.containers.file import InputFile, reading_from
from voirdire.formats.containers.raw import RawTable
from voirdire.formats.rubrics.applying import apply_rubric
from voirdire.formats.rubrics.reading import read_rubric_file, rubric_name, rubric_of_table
from voirdire.formats.tools import READERS
from voirdire.formats.tools.base import Reader
from voirdire.formats.vocabulary import snake_case
from voirdire.options import ReadOptions
from voirdire.spelling import option
from voirdire.table.build import build_table
from voirdire.table.rubric import Rubric
from voirdire.table.schema import AUTO, COLUMNS, ROW, present
from voirdire.table.source import Source
from voirdire.table.table import Table
from voirdire.table.writing import split_part
from voirdire.text import listed

_REPORT_TABLE = "table.parquet"
_DATA_SUFFIXES = (".eval", ".ndjson", *(f".{name}" for name in detection.FORMATS))
_FIRST_ROWS = 1_000
_MAX_CRITERIA = 5_000


def load(data: Any, options: ReadOptions = ReadOptions()) -> Table:  # noqa: B008
    """Read a path, a frame, a list of rows, a `Table` or a report that holds one, or a list of those."""
    data = _unwrapped(data)
    if isinstance(data, Table) and not options.given_for_reading():
        return data
    with decoding(options.encoding) as decoded:
        table = _load(data, options)
    return replace(table, notes=(*decoded.notes, *table.notes), warnings=(*table.warnings, *decoded.warnings))


def _load(data: Any, options: ReadOptions) -> Table:
    known = [*detection.FORMATS, *(reader.name for reader in READERS)]
    if options.format is not None and options.format.lower() not in known:
        raise InputError(f'{option("format")} "{options.format}" is not known. It can be {", ".join(known)}.')
    loader = _Loader(options, mapping.validate_columns(options.columns))
    rubric = None if options.rubric is None else read_rubric(options.rubric)
    lines = [] if rubric is None else [rubric.to_frame()]
    if rubric is not None:
        loader.inputs.append(input_info(options.rubric if _is_path(options.rubric) else rubric))
        loader.warnings += rubric.notes
    context = ReadContext(options, _for_data(loader.columns, options), _criteria(lines))
    sources = loader.read(data, context, "the data")
    criteria = _criteria([*(source.frame for source in sources), *lines]) if options.labels else {}
    context = ReadContext(options, _for_labels(loader.columns), criteria, as_labels=True)
    trusted = loader.read(options.labels, context, "the labels")
    sources += [labels.as_labels(source, sources, loader.warnings) for source in trusted]
    loader.require_columns()
    if rubric is not None:
        for index, source in enumerate(sources):
            sources[index], warnings = apply_rubric(source, lines[0], rubric.name)
            loader.warnings += warnings
    table = build_table(sources, options)
    return replace(table, inputs=tuple(loader.inputs), warnings=(*loader.warnings, *table.warnings))


def read_label_sources(
    given: Any, tables: Sequence[Table], options: ReadOptions
) -> tuple[list[Source], list[InputInfo]]:
    """Read one input of labels for `tables`, without matching its rows to their cases."""
    loader = _Loader(options, mapping.validate_columns(options.columns))
    criteria = _criteria([table.cases for table in tables])
    context = ReadContext(options, _for_labels(loader.columns), criteria, as_labels=True)
    sources = loader.read(given, context, "the labels")
    sources[0].warnings += loader.warnings
    return sources, loader.inputs


def read_columns(path: Path, options: ReadOptions) -> list[tuple[pl.Series, str | None]]:
    """Return each column of one file as it stands there, with its role, as far as reading gets.

    A tool's log gives the columns that its reader makes.
    """
    loader = _Loader(options, mapping.validate_columns(options.columns), first_rows=[])
    with decoding(options.encoding):
        try:
            loader.read(path, ReadContext(options, loader.columns, {}), "the data")
        except InputError:
            if not loader.first_rows:
                raise
    assert loader.first_rows
    frame, cells = loader.first_rows[0]
    roles = {snake_case(name): role for name, role in cells.roles.items()}
    roles |= {snake_case(name): None for name, new in cells.renamed.items() if new.endswith("_original")}  # type: ignore[misc]
    return [(column, roles.get(snake_case(column.name))) for column in frame if column.name != ROW]


def read_rubric(given: Any) -> Rubric:
    """Read a path, a `Rubric`, a frame or a list of strings or dicts. A table or log gives its criteria."""
    return read_rubric_file(given) or rubric_of_table(load(given), rubric_name(given))


def input_info(given: Any, format: str = "rubric") -> InputInfo:
    """Return the name and hash of a file or folder, or of a rubric in any form that `read_rubric` takes."""
    if _is_path(given):
        with reading_from(path := Path(given)):
            return InputInfo(name=str(path), format=format, sha256=_hash(path))
    rubric = read_rubric(given)
    return InputInfo(name=rubric.name, format=format, sha256=_frame_hash(rubric.to_frame(grades=True)))


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _unwrapped(data: Any) -> Any:
    """A report stands for its table. `Report` itself cannot be imported from this layer."""
    return data.require_table() if hasattr(type(data), "require_table") else data


def _for_data(columns: Mapping[str, str], options: ReadOptions) -> Mapping[str, str]:
    """Beside `--labels`, label=score and annotator=judge are about that file, whatever the data has."""
    judges_own = ("judge", "verdict", "score", "grade", "rating", "winner")
    return {
        ours: theirs
        for ours, theirs in columns.items()
        if not (len(options.labels) and ours in ("label", "annotator") and snake_case(theirs) in judges_own)
    }


def _for_labels(columns: Mapping[str, str]) -> Mapping[str, str]:
    """label=none is about the data: a file of labels has some."""
    return {
        ours: theirs for ours, theirs in columns.items() if (ours, theirs.lower()) != ("label", mapping.NONE)
    }


def _criteria(frames: Sequence[pl.DataFrame]) -> dict[str, str]:
    """The names that a column of a wide file could have."""
    names = ("criterion_id", "criterion", "replaces")
    columns = (frame[name] for frame in frames for name in present(frame, *names))
    found = (cells.drop_nulls().unique(maintain_order=True).head(_MAX_CRITERIA) for cells in columns)
    return {snake_case(name): name for cells in found for name in cells.cast(pl.String) if snake_case(name)}


@dataclass
class _Loader:
    options: ReadOptions
    columns: Mapping[str, str]
    inputs: list[InputInfo] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    satisfied: set[str] = field(default_factory=set)  # the `--column` keys that some file had
    seen: dict[str, list[str]] = field(default_factory=dict)  # each file's own column names
    # For `read_columns`: each file's first rows as they came, and what became of them.
    first_rows: list[tuple[pl.DataFrame, RawTable]] | None = None

    def read(self, data: Any, context: ReadContext, name: str) -> list[Source]:
        data = _unwrapped(data)
        if _is_path(data):
            return self._path(Path(data).expanduser(), context)
        if isinstance(data, Table):
            self.inputs += data.inputs
            self.warnings += data.warnings
            rows = raw.from_polars(name, data.to_polars()).frame
            return [Source(name, rows, graders=list(data.graders))]
        if isinstance(data, list | tuple) and not (data and all(isinstance(row, Mapping) for row in data)):
            numbered = [f"{name} {index}" if len(data) > 1 else name for index in range(1, len(data) + 1)]
            paths = [Path(part).expanduser() for part in data if _is_path(part)]
            sources, taken = self._together(paths, context)
            for part, numbered_name in zip(data, numbered, strict=True):
                if not _is_path(part) or Path(part).expanduser() not in taken:
                    sources += self.read(part, context, numbered_name)
            return sources
        cells = detection.read_object(data, name)
        return [self._interpreted(cells, context, "frame", _frame_hash(cells.frame))]

    def _together(self, paths: Sequence[Path], context: ReadContext) -> tuple[list[Source], list[Path]]:
        """Several logs of a tool whose ids count within one log, and the paths that they were."""
        for reader in READERS if len(paths) > 1 else ():
            if reader.read_together and self._may_use(reader, context):
                logs = [path for path in paths if _is_log_of(reader, path)]
                if len(logs) > 1:
                    return self._adopted(reader, [InputFile(path) for path in logs], context), logs
        return [], []

    def require_columns(self) -> None:
        for ours, theirs in self.columns.items():
            if ours not in self.satisfied and self.seen:
                had = "; ".join(f"{name} has {listed(own, 30)}" for name, own in list(self.seen.items())[:3])
                raise InputError(f"{mapping.column_option(ours, theirs)}: no such column. {had}.")

    def _keep_first_rows(self, cells: RawTable) -> None:
        if self.first_rows is not None:
            self.first_rows.append((cells.frame.head(_FIRST_ROWS), cells))

    def _interpreted(self, cells: RawTable, context: ReadContext, format: str, sha256: str) -> Source:
        own = cells.columns
        self._keep_first_rows(cells)
        try:
            self.satisfied |= interpret(cells, context)
        except InputError as error:
            # A misspelt --column is the likelier cause of whatever went wrong after it.
            missed = [
                mapping.column_option(*two)
                for two in self.columns.items()
                if _lacks(own, *two) and two[0] not in self.satisfied
            ]
            if missed:
                raise InputError(f"{error} It has no column for {', '.join(missed)}.") from error
            raise
        self.seen[cells.name] = own
        self.inputs.append(InputInfo(name=cells.name, format=format, sha256=sha256, renamed=cells.renamed))
        self.warnings += cells.warnings
        heading = next((theirs for theirs, ours in cells.renamed.items() if ours == "verdict"), None)
        return Source(cells.name, cells.frame, notes=cells.notes, verdict_name=heading)

    def _path(self, path: Path, context: ReadContext) -> list[Source]:
        with reading_from(path, "Check the path and its permissions."):
            path, part = split_part(path)
            if not path.exists():
                raise InputError(f"{path}: no such file or folder. Check the path.")
            if path.is_dir():
                return self._folder(path, context)
            if not path.is_file():
                raise InputError(f"{path}: is a pipe or a device, not a file. Save the data to a file first.")
            limits.check_size(path)
            return self._file(InputFile(path), context, part)

    def _format(self, context: ReadContext) -> str | None:
        """`--format` is about the main files: labels usually come in another."""
        return None if context.as_labels or self.options.format is None else self.options.format.lower()

    def _may_use(self, reader: Reader, context: ReadContext) -> bool:
        """Whoever names the verdict's column of an export is reading it as a plain table."""
        if format := self._format(context):
            return reader.name == format
        return not (reader.is_table and self.columns.keys() & {"verdict", "criteria"})

    def _file(self, file: InputFile, context: ReadContext, part: str | None = None) -> list[Source]:
        format, readers = self._format(context), READERS if part is None else []
        readers = [reader for reader in readers if self._may_use(reader, context)]
        if reader := next((r for r in readers if format or r.detects(file)), None):
            return self._adopted(reader, [file], context)
        detected = detection.detect(file) if format in (None, "csv", "tsv") else None
        format = format or str(detected)
        return [
            self._interpreted(detection.read_cells(file, format, part), context, format, _hash(file.path))
        ]

    def _adopted(self, reader: Reader, files: Sequence[InputFile], context: ReadContext) -> list[Source]:
        """Read a tool's files, and apply the `columns` option to their rows."""
        together = reader.read_together if len(files) > 1 else None
        sources = together(files) if together else reader.read(files[0], self.options)
        paths = [file.path for file in files]
        renamed: dict[str, str] = {}
        notes = [f"{path}: read as {reader.name}." for path in paths]
        for source in sources:
            cells = RawTable(source.name, source.frame, renamed=renamed)
            self.seen[source.name] = cells.columns
            self._keep_first_rows(cells)
            mapper = mapping.ColumnMapper(cells, context)
            mapper.apply_stated()
            if not context.as_labels:
                mapper.name_system_after_file()
            cells.roles = {mapper.own_name(ours): ours for ours in cells.present(*COLUMNS)}
            mapper.describe()
            self.satisfied |= mapper.satisfied(self.options.config_columns)
            source.frame = cells.frame
            source.notes = [*notes, *source.notes, *cells.notes]
        for path in paths:
            # A folder's hash leaves out hidden files, which are all that DeepEval's has.
            read = Path(sources[0].name)
            digest = _hash(read if path in read.parents and read.name.startswith(".") else path)
            self.inputs.append(InputInfo(name=str(path), format=reader.name, sha256=digest, renamed=renamed))
        return sources

    def _folder(self, folder: Path, context: ReadContext) -> list[Source]:
        if (folder / "report.json").is_file() and (folder / _REPORT_TABLE).is_file():
            return self._file(InputFile(folder / _REPORT_TABLE), context)
        file = InputFile(folder)
        if reader := next((r for r in READERS if self._may_use(r, context) and r.detects(file)), None):
            return self._adopted(reader, [file], context)
        sources, taken = self._together(list(_files_in(folder)), context)
        passed: list[str] = []
        causes: list[str] = []
        for path in (path for path in _files_in(folder) if path not in taken):
            try:
                if path.suffix.lower() in _DATA_SUFFIXES:
                    sources += self._path(path, context)
                    continue
            except InputError as error:
                causes.append(f"Passed over {error}")
                self.warnings.append(causes[-1])
            passed.append(str(path.relative_to(folder)))
        if not sources:
            why = causes[0] if causes else f"Tables end in {', '.join(_DATA_SUFFIXES)}."
            raise InputError(f"{folder}: no file in this folder could be read. {why}")
        if passed:
            sources[0].notes.append(f"{folder}: passed over {listed(passed)}.")
        return sources


def _is_log_of(reader: Reader, path: Path) -> bool:
    """A file that cannot be read is none, and gets its message when its turn comes."""
    try:
        is_candidate = path.is_dir() or (path.is_file() and path.suffix in _DATA_SUFFIXES)
        return is_candidate and reader.detects(InputFile(path))
    except (InputError, OSError):
        return False


def _lacks(own: Sequence[str], ours: str, theirs: str) -> bool:
    """Whether `theirs` names a single column, and the file does not have it."""
    is_several = ours in mapping.LISTS or set(theirs) & set("+,.")
    is_keyword = theirs.lower() in (mapping.NONE, AUTO)
    return not is_several and not is_keyword and snake_case(theirs) not in map(snake_case, own)


def _files_in(folder: Path) -> Iterator[Path]:
    """Hidden files, Office's lock files and voirdire's own reports are not data."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / "report.json").is_file():
            yield from _files_in(path)


def _hash(path: Path) -> str:
    """The SHA-256 of a file, or of the names and hashes of a folder's data files."""
    if path.is_dir():
        each = (f"{file.relative_to(path).as_posix()} {_hash(file)}\n" for file in _files_in(path))
        return hashlib.sha256("".join(each).encode(errors="replace")).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _frame_hash(frame: pl.DataFrame) -> str:
    digest = hashlib.sha256()
    for part in frame.drop(ROW, strict=False).iter_slices(20_000):
        digest.update(part.write_csv().encode())
    return digest.hexdigest()
