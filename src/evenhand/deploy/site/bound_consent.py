"""Whether a site has agreed to a run's `federation_fairness`.

A consent.toml that does not mention it leaves the word to the site's own federation file. No
earlier release could read that key there, so nothing that a site wrote for one comes to cover it.
"""

from collections.abc import Mapping

from evenhand.deploy import wire
from evenhand.deploy.kits.consent import CONSENT_FILE, Consent
from evenhand.fairness.definitions import DEFINITIONS

CONSEQUENCE = (
    "Such a bound changes this site's model, and adds sums of its decisions by group, on training "
    "and held-out rows."
)


def check_agreed(of_run: Mapping[str, float], own: Mapping[str, float], consent: Consent) -> None:
    if not of_run or consent.federation_fairness:
        return
    if consent.federation_fairness is None and all(
        name in own and DEFINITIONS[name].excess(own[name], tolerance) <= 0
        for name, tolerance in of_run.items()
    ):
        return
    raise wire.Refused(
        "bound",
        f"The run has federation_fairness = {{ {as_written(of_run)} }}. {CONSEQUENCE} To agree, "
        f"set `federation_fairness = true` in {CONSENT_FILE}.",
    )


def in_words(own: Mapping[str, float], consent: Consent) -> str | None:
    """None where the site's files say nothing of it."""
    if consent.federation_fairness is False:
        return f"By its {CONSENT_FILE}, the site refuses any run with `federation_fairness`."
    if consent.federation_fairness:
        return f"The site agrees to any `federation_fairness`. {CONSEQUENCE}"
    if own:
        agreed = f"a `federation_fairness` of {as_written(own)}, or a looser one"
        return f"The site agrees to {agreed}. {CONSEQUENCE}"
    return None


def as_written(tolerances: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {tolerance:g}" for name, tolerance in tolerances.items())
