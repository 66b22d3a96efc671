"""The federation file and its settings. Nothing here imports a numerical library."""

from evenhand.config.federation import Federation, load_federation
from evenhand.config.mistakes import validated
from evenhand.config.reading import Reading
from evenhand.config.settings import Decision, Latest, SiteSettings
from evenhand.config.values import Value

__all__ = [
    "Decision",
    "Federation",
    "Latest",
    "Reading",
    "SiteSettings",
    "Value",
    "load_federation",
    "validated",
]
