"""No mitigation: the site's constraints are judged, but not pursued."""

from evenhand.mitigations.base import Mitigation


class NoMitigation(Mitigation[None]):
    acts = False
    needs_linear = False


MITIGATION = NoMitigation
