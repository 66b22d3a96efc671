"""What `init` proposes for one site's table, and how that becomes the site's keys."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from evenhand.config.names import quoted


class Suggestion(NamedTuple):
    """One entry of a site's `rename`, `recode`, `scale` or `drop`."""

    site: str
    key: Literal["rename", "recode", "scale", "drop"]
    column: str  # its agreed name
    value: Any  # the site's own name for it, its codes, or its factor
    why: str
    is_applied: bool = False  # since training needs it; the others are written commented out

    @property
    def note(self) -> str:
        if not self.is_applied:
            action = f"If so, switch on the `{self.key}` under the site."
        elif self.key == "drop":
            action = "So it is under the site's `drop`."
        else:
            action = f"The site's `{self.key}` is a guess: check it."
        return f"Site {quoted(self.site)}: {self.why} {action}"


def site_keys(suggestions: Iterable[Suggestion]) -> dict[str, dict[str, Any]]:
    """By site, its keys as in a federation file."""
    by_site: dict[str, dict[str, Any]] = {}
    for site, key, column, value, *_ in suggestions:
        keys = by_site.setdefault(site, {})
        if key == "drop":
            keys.setdefault(key, []).append(column)
        elif key == "rename":
            keys.setdefault(key, {})[value] = column
        else:
            keys.setdefault(key, {})[column] = value
    return by_site


def with_suggestions(
    settings: Mapping[str, Any], suggestions: Iterable[Suggestion]
) -> dict[str, Any]:
    """`settings` must have no mappings yet."""
    sites = dict(settings.get("sites", {}))
    for site, keys in site_keys(suggestions).items():
        sites[site] = {**sites.get(site, {}), **keys}
    return {**settings, "sites": sites} if sites else dict(settings)
