"""Signs a site's key for secure sums, and checks the others', which the coordinator relays."""

from evenhand.config.names import quoted
from evenhand.deploy import signatures, wire
from evenhand.deploy.key_arrays import read_rows
from evenhand.deploy.kits.credentials import read_certificate
from evenhand.deploy.kits.kit import Kit
from evenhand.privacy.secure_sum import KEY_BYTES


class MaskingKeys:
    def __init__(self, kit: Kit, run: wire.OpenRun) -> None:
        self._kit = kit
        self._run = run
        self._root = read_certificate(kit.root_file)

    def sign(self, key: bytes) -> signatures.Signed:
        statement = signatures.about_masking_key(self._run, self._kit.site, key)
        return signatures.sign(self._kit, statement)

    def check(self, asked: wire.DealShares) -> None:
        """Whoever could put in a key of their own could read the shares that are sealed for it."""
        keys = read_rows(asked.members, asked.keys, KEY_BYTES)
        for site, *signed in zip(asked.members, asked.signatures, asked.certificates, strict=True):
            statement = signatures.about_masking_key(self._run, site, keys[site])
            try:
                signatures.verify(self._root, site, statement, signatures.Signed(*signed))
            except signatures.NotGenuine as fault:
                detail = f"The key for secure sums of site {quoted(site)} {fault}."
                raise wire.Refused("signature", detail) from None
