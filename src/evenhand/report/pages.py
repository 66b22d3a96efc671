"""Turns a template into a page: one file that needs no network and runs no script."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand.config.names import counted
from evenhand.fairness.counts import part_and_whole
from evenhand.fairness.definitions import RATES
from evenhand.fairness.verdicts import VERDICTS
from evenhand.report import charts, formatting, gap_view
from evenhand.report.direction import isolate_names

# Control characters, the marks that would reverse the text after a name, and what stands for the
# bytes of a file's name that are not UTF-8.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\udc80-\udcff]")


def render_page(template_name: str, **values: object) -> str:
    """A template of `templates/`, with every value escaped and invisible characters spelt out."""
    page = _environment().get_template(template_name).render(**values)
    return isolate_names(_INVISIBLE.sub(lambda match: f"\\u{ord(match[0]):04x}", page))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        charts=charts,
        formatting=formatting,
        gap_view=gap_view,
        RATES=RATES,
        VERDICTS=VERDICTS,
        counted=counted,
        part_and_whole=part_and_whole,
    )
    environment.filters.update(
        figure=formatting.figure,
        gap=formatting.gap,
        percent=formatting.percent,
        heading=formatting.heading,
        named=formatting.named,
        whole="{:,.0f}".format,
    )
    return environment
