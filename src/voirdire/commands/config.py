"""`voirdire.toml`: a project's standing columns, values, scale and thresholds."""

import tomllib
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from voirdire.errors import InputError
from voirdire.options import Options


class Config(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    columns: dict[str, str] = {}
    values: dict[str, str] = {}
    scale: str | None = None
    overall: str | None = None
    thresholds: dict[str, float] = {}

    def fill_in(self, options: Options) -> Options:
        """Return `options` with this file's reading settings wherever they say nothing."""
        return replace(
            options,
            columns={**self.columns, **options.columns},
            config_columns=frozenset(self.columns) - frozenset(options.columns),
            values={**self.values, **options.values},
            scale=options.scale or self.scale,
            overall=options.overall or self.overall,
        )


def read_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        return Config.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8 ({error}).") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{path}, {'.'.join(map(str, first['loc']))}: {first['msg']}. "
            f"The file can hold {', '.join(Config.model_fields)}."
        ) from error
