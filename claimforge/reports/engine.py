"""Finds the templates and fills them, escaping every value for the format at hand."""

import traceback
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from claimforge.claims import wording
from claimforge.claims.macros import macros
from claimforge.claims.outcome import short_claim
from claimforge.errors import InputError, one_line
from claimforge.reports import charts, comparison, escaping, facts, measurements, paper, reference, summary

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the templates inside the package; a checkout keeps them beside it.
BUILTIN = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"

SYNTAX: dict[str, dict[str, Any]] = {
    "html": {"autoescape": True, "finalize": escaping.html},
    "md": {"finalize": escaping.markdown},
    "tex": {
        "finalize": escaping.latex,
        "block_start_string": "<%",
        "block_end_string": "%>",
        "variable_start_string": "<<",
        "variable_end_string": ">>",
        "comment_start_string": "<#",
        "comment_end_string": "#>",
    },
}
WITH_CODE = {
    "html": escaping.html_with_code,
    "md": escaping.markdown_with_code,
    "tex": escaping.latex_with_code,
}


def render(syntax: str, context: dict[str, Any], templates: Path | None) -> str:
    if templates is None:
        return _builtin(syntax).get_template(f"report.{syntax}").render(context)
    try:
        return _environment(syntax, [templates, BUILTIN]).get_template(f"report.{syntax}").render(context)
    except Exception as error:  # A template is the user's own code, and can fail in any way.
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if templates in Path(frame.filename).parents
        ]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else templates
        raise InputError(f"{place}: the template failed with {one_line(error)}") from error


@cache
def _builtin(syntax: str) -> jinja2.Environment:
    return _environment(syntax, [BUILTIN])


def _environment(syntax: str, folders: list[Path]) -> jinja2.Environment:
    originals = jinja2.PrefixLoader({"builtin": jinja2.FileSystemLoader(BUILTIN)})
    environment = SandboxedEnvironment(
        loader=jinja2.ChoiceLoader([originals, jinja2.FileSystemLoader(folders, encoding="utf-8-sig")]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **SYNTAX[syntax],
    )
    environment.filters |= {
        "with_code": WITH_CODE[syntax],
        "written": escaping.Written,
        "value": measurements.value_text,
        "percent": wording.percent,
        "points": wording.points,
        "eps": wording.eps_text,
        "counted": wording.counted,
        "duration": facts.duration,
        "date": facts.date_text,
    }
    environment.globals |= {
        "summary": summary,
        "facts": facts,
        "reference": reference,
        "comparison": comparison,
        "measured": measurements.measured,
        "source_name": charts.source_name,
        "macros": macros,
        "short_claim": short_claim,
        "paper_table": paper,
    }
    return environment
