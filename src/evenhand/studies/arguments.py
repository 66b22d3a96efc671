"""Checks of the arguments that `compare`, `frontier` and `reproduce` share."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from evenhand.config.names import name_key, quoted, suggestion
from evenhand.config.plan import Plan
from evenhand.errors import EvenhandError
from evenhand.store.files import explaining_failure, refuse_standard_output

# More than this fits neither a screen nor a chart. The CSV files have every site.
_SHOWN_SITES = 12

# What `frontier` writes for each of its sweeps.
TOLERANCE_FILES = ("frontier.csv", "frontier.png")
RECORD_FILES = ("frontier-held-out.csv", "frontier.html")
EPSILON_FILES = ("frontier-epsilon.csv", "frontier-epsilon.png")


def output_folder(
    out: str | os.PathLike[str], files: Iterable[str], force: bool, remedy: str = ""
) -> Path:
    """Checked before the work starts, so that no work is lost to a folder that cannot be used."""
    folder = Path(out).expanduser()
    refuse_standard_output(folder)
    if folder.exists() and not folder.is_dir():
        raise EvenhandError(f"{folder} is a file. Give a folder for --out.")
    for name in files:
        if (folder / name).exists() and not force:
            raise EvenhandError(
                f"{folder / name} exists. {remedy}Replace it with --force, or choose another --out."
            )
    with explaining_failure(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def check_seeds(seeds: int) -> None:
    if seeds < 1:
        raise EvenhandError(f"--seeds is how many to run, so it must be 1 or more, not {seeds}.")


def check_binary(plan: Plan, study: str, reason: str) -> None:
    if plan.classes:
        raise EvenhandError(
            f"{study} cannot go with `classes`, since {reason}. To study one class against the "
            "rest, name it under `positive`."
        )


def check_privacy(plan: Plan) -> None:
    """That a private plan's method can honour ε, and that the extra for its noise is installed."""
    if not plan.is_private:
        return
    from evenhand.methods.traits import privacy_refusal
    from evenhand.privacy import noise

    if reason := privacy_refusal(plan):
        raise EvenhandError(reason)
    noise.opendp()


def sites_to_show(names: Sequence[str], wanted: Sequence[str] | str | None) -> list[str]:
    if not wanted:
        return list(names[:_SHOWN_SITES])
    wanted = [wanted] if isinstance(wanted, str) else wanted
    by_key = {name_key(name): name for name in names}
    for name in wanted:
        if name_key(name) not in by_key:
            raise EvenhandError(
                f"There is no site {quoted(name)} to show. {suggestion(name, names)}"
            )
    shown = list(dict.fromkeys(by_key[name_key(name)] for name in wanted))
    if len(shown) > _SHOWN_SITES:
        raise EvenhandError(f"Give --site at most {_SHOWN_SITES} times. The CSV has every site.")
    return shown
