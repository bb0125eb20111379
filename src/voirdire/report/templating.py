"""The Jinja environment behind the page and the SVG files."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from voirdire.report import geometry, outline, tabular, words
from voirdire.report.cases.quotes import quotes_in
from voirdire.report.rendering import render_text
from voirdire.report.template_cache import TemplateCache
from voirdire.report.word_diff import word_diff
from voirdire.text import counted, truncated


@cache
def environment(most_characters: int) -> Environment:
    """Every text that a template prints is escaped, made printable and cut to that length."""

    def shown(value: object) -> object:
        if isinstance(value, str) and not isinstance(value, Markup):
            return words.printable(truncated(value, most_characters))
        return value

    jinja = Environment(
        loader=PackageLoader("voirdire.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=shown,
        trim_blocks=True,
        lstrip_blocks=True,
        bytecode_cache=TemplateCache(str(most_characters)),
    )
    jinja.globals.update(
        render_text=render_text,
        quotes_in=quotes_in,
        truncated=truncated,
        geometry=geometry,
        word_diff=word_diff,
        outline=outline,
        counted=counted,
        tabular=tabular,
        words=words,
    )
    return jinja
