"""`voirdire.toml`: a project's standing ways to read its files, and its thresholds."""

import tomllib
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, PrivateAttr, ValidationError

from voirdire.decoding import Decoding, decoding, read_text
from voirdire.errors import InputError
from voirdire.options import Options


class Config(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    columns: dict[str, str] = {}
    values: dict[str, str] = {}
    scale: str | None = None
    cutoff: float | None = None
    overall: str | None = None
    lower_is_better: list[str] | str = []
    encoding: str | None = None
    thresholds: dict[str, float] = {}
    _decoded: Decoding = PrivateAttr(default_factory=Decoding)

    @property
    def decoded(self) -> Decoding:
        """What there is to say of this file's own encoding."""
        return self._decoded

    def fill_in(self, options: Options) -> Options:
        """Return `options` with this file's reading settings wherever they say nothing."""
        penalties = [self.lower_is_better] if isinstance(self.lower_is_better, str) else self.lower_is_better
        return replace(
            options,
            columns={**self.columns, **options.columns},
            config_columns=frozenset(self.columns) - frozenset(options.columns),
            values={**self.values, **options.values},
            scale=options.scale or self.scale,
            cutoff=self.cutoff if options.cutoff is None else options.cutoff,
            overall=options.overall or self.overall,
            lower_is_better=tuple(dict.fromkeys((*penalties, *options.lower_is_better))),
            config_lower_is_better=frozenset(penalties) - frozenset(options.lower_is_better),
            encoding=options.encoding or self.encoding,
        )


def read_config(path: Path | None, encoding: str | None = None) -> Config:
    if path is None:
        return Config()
    try:
        with decoding(encoding) as decoded:
            config = Config.model_validate(tomllib.loads(read_text(path)))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML ({error}). Mend that line.") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{path}, {'.'.join(map(str, first['loc']))}: {first['msg']}. "
            f"The file can hold {', '.join(Config.model_fields)}."
        ) from error
    config._decoded = decoded
    return config
