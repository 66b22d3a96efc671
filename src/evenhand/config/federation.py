"""The federation file."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from evenhand.config.classes import UNLABELLED_REFUSAL, Classes, site_refusal
from evenhand.config.column_roles import check_column_roles
from evenhand.config.dictionary import Dictionary
from evenhand.config.federation_fairness import FederationFairness
from evenhand.config.mistakes import validated
from evenhand.config.names import is_utf8, name_key, quoted
from evenhand.config.plan import MethodName, ModelName, Plan, Training
from evenhand.config.privacy import Privacy
from evenhand.config.reading import Reading
from evenhand.config.settings import SiteKeys, SiteSettings
from evenhand.config.terms import Interactions, Monotone, check_model_takes_pairs
from evenhand.config.values import DefinitionName, Names, Values
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_SITES, check_limit

FRAME = "<frame>"
SOURCE_KEYS = ("data", "test", "unlabelled")  # Each names a file or a frame.
# With `site_column`, these cannot differ by site. `scale` and `recode` apply row by row.
_KEYS_OF_A_TABLE = {*SOURCE_KEYS, *Reading.model_fields} - {"scale", "recode"}


def _source(given: Any) -> Any:
    if isinstance(given, str | os.PathLike):
        if not set(str(given)).isdisjoint("\b\t\n\f\r"):
            raise ValueError(f"a backslash has garbled the path {quoted(given)}. Write it with /")
        return Path(given)
    if given is not None and not hasattr(given, "columns"):
        raise ValueError("give the path of one file in quotes, or a pandas or Polars frame")
    return given


Source = Annotated[Any, AfterValidator(_source)]


class SiteEntry(SiteKeys):
    """A `[sites.NAME]` table, as written."""

    data: Source = None
    test: Source = None
    unlabelled: Source = None


class Federation(SiteEntry):
    """A checked federation file. Get one from `load_federation`."""

    label: str
    positive: Values | None = None
    classes: Classes = ()
    federation_fairness: FederationFairness = Field(default_factory=dict)
    features: Names | None = None
    categorical: Names = ()
    use_sensitive: bool = False
    method: MethodName = "fhn"
    model: ModelName = "additive"
    monotone: Monotone = Field(default_factory=dict)
    interactions: Interactions = "auto"
    track: DefinitionName | None = None
    training: Training = Training.model_validate({})
    privacy: Privacy = Privacy()
    dictionary: Dictionary = Field(default_factory=dict)
    site_column: str | None = None
    sites: dict[str, SiteEntry] = Field(default_factory=dict)

    _origin: str = PrivateAttr("settings")
    _settings: dict[str | None, SiteSettings] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _takes_pairs(self) -> Self:
        check_model_takes_pairs(self.model, self.interactions)
        return self

    @property
    def origin(self) -> str:
        """What messages call this federation: its file, if it has one."""
        return self._origin

    def site(self, name: str) -> SiteSettings:
        """A site's settings. A site with no table of its own has the defaults."""
        key = name_key(name)
        return self._settings[key] if key in self._settings else self._defaults()

    def all_settings(self) -> list[SiteSettings]:
        """The settings of every listed site, and the defaults where other sites may take them."""
        own = [self.site(name) for name in self.sites]
        return [*own, self._defaults()] if self.site_column or not own else own

    def plan(self, method: str | None = None, seed: int = 0) -> Plan:
        constraints = {name for settings in self.all_settings() for name in settings.fairness}
        shared = constraints.pop() if len(constraints) == 1 else None
        given = {
            "method": method or self.method,
            "model": self.model,
            "seed": seed,
            "track": self.track or shared,
            "use_sensitive": self.use_sensitive,
            "training": self.training,
            "monotone": self.monotone,
            "interactions": self.interactions,
            "privacy": self.privacy,
        }
        given |= self.model_dump(include={"classes", "federation_fairness"}, exclude_defaults=True)
        validated(Plan, {"method": given["method"], "seed": seed}, "options")
        if self.federation_fairness:
            given["aim"] = self.aim
        return validated(Plan, given, self._origin)

    def to_json(self) -> dict[str, Any]:
        """The keys that were set. Files appear by name alone, and frames as a placeholder."""
        written = _written(self)
        if self.sites:
            written["sites"] = {name: _written(entry) for name, entry in self.sites.items()}
        return written

    def _defaults(self) -> SiteSettings:
        if None not in self._settings:
            self._settings[None] = validated(SiteSettings, _site_keys(self), self._origin)
        return self._settings[None]


def load_federation(
    source: str | os.PathLike[str] | Mapping[str, Any] | Federation, *, needs_data: bool = True
) -> Federation:
    """Reads and checks a federation file, or the same keys in a mapping.

    A coordinator holds no data, so it passes `needs_data=False`.
    """
    if isinstance(source, Federation):
        return source
    if isinstance(source, Mapping):
        given, origin, folder = dict(source), "settings", Path()
    else:
        given, origin, folder = read_toml(Path(source)), str(source), Path(source).parent
    if isinstance(given.get("sites"), Mapping):
        check_limit(origin, len(given["sites"]), "sites", MAX_SITES, "Merge small sites.")
    federation = validated(Federation, given, origin)
    sites = {name: _anchored(entry, folder) for name, entry in federation.sites.items()}
    federation = _anchored(federation, folder).model_copy(update={"sites": sites})
    federation._origin = origin
    federation._settings = _resolved(federation)
    if needs_data:
        _check_sources(federation)
    check_column_roles(federation)
    if federation.classes:
        _check_classes(federation)
    return federation


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise EvenhandError(
            f"{path}: {error.strerror}. Give a federation file; `evenhand init` writes one."
        ) from None
    except UnicodeDecodeError:
        raise EvenhandError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise EvenhandError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, a key may appear "
            "once, and paths take / in place of \\."
        ) from None


def _site_keys(entry: SiteEntry) -> dict[str, Any]:
    return {key: getattr(entry, key) for key in entry.model_fields_set & {*SiteKeys.model_fields}}


def _resolved(federation: Federation) -> dict[str | None, SiteSettings]:
    settings: dict[str | None, SiteSettings] = {}
    defaults = _site_keys(federation)
    for name, entry in federation.sites.items():
        where = f"{federation.origin}, site {quoted(name)}"
        if not is_utf8(name):
            raise EvenhandError(
                f"{where}: the name is not UTF-8 text. Rename the site or its file."
            )
        if not name_key(name) or name_key(name) in settings:
            raise EvenhandError(
                f"{where}: each site needs a name that differs from the others in more than "
                "letter case and spaces."
            )
        keys = defaults | _site_keys(entry)
        if "drop" in entry.model_fields_set:
            dropped = {name_key(column): column for column in (*federation.drop, *entry.drop)}
            keys["drop"] = tuple(dropped.values())
        settings[name_key(name)] = validated(SiteSettings, keys, where)
    return settings


_Entry = TypeVar("_Entry", bound=SiteEntry)


def _anchored(entry: _Entry, folder: Path) -> _Entry:
    paths = {
        key: folder / os.path.expanduser(source)  # noqa: PTH111  Path's raises on "~unknown".
        for key in SOURCE_KEYS
        if isinstance(source := getattr(entry, key), Path)
    }
    return entry.model_copy(update=paths)


def _written(entry: SiteEntry) -> dict[str, Any]:
    written = entry.model_dump(mode="json", exclude_unset=True, exclude={*SOURCE_KEYS, "sites"})
    for key in SOURCE_KEYS:
        if (source := getattr(entry, key)) is not None:
            written[key] = source.name if isinstance(source, Path) else FRAME
    return written


def _check_classes(federation: Federation) -> None:
    origin = federation.origin
    if federation.positive is not None:
        raise EvenhandError(f"{origin}: `classes` stands in place of `positive`. Give one of them.")
    if any(entry.unlabelled is not None for entry in (federation, *federation.sites.values())):
        raise EvenhandError(f"{origin}: {UNLABELLED_REFUSAL}.")
    for settings in federation.all_settings():
        if reason := site_refusal(settings):
            raise EvenhandError(f"{origin}: {reason}.")


def _check_sources(federation: Federation) -> None:
    origin = federation.origin
    one_table = federation.site_column is not None
    if one_table and federation.data is None:
        raise EvenhandError(f"{origin}: `site_column` needs `data`, the table of all sites.")
    if not one_table and any(getattr(federation, key) is not None for key in SOURCE_KEYS):
        raise EvenhandError(
            f"{origin}: `data`, `test` and `unlabelled` at the top need `site_column`, the column "
            "that names each row's site. For one file per site, put them under [sites.NAME]."
        )
    if not one_table and not federation.sites:
        raise EvenhandError(
            f'{origin} names no site. Add [sites.NAME] with data = "file.csv" for each, or give '
            "`data` and `site_column`."
        )
    for name, entry in federation.sites.items():
        where = f"{origin}, site {quoted(name)}"
        if not one_table and entry.data is None:
            raise EvenhandError(f'{where} has no `data`. Add data = "file.csv".')
        if one_table and (keys := entry.model_fields_set & _KEYS_OF_A_TABLE):
            raise EvenhandError(
                f"{where}: with `site_column` all sites share one table, so `{min(keys)}` belongs "
                "at the top of the file."
            )
