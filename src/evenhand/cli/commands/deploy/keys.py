"""evenhand deploy: the commands that make kits, keys and certificates."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import say, warn

Kits = Annotated[Path, typer.Argument(metavar="KITS", help="The folder that `provision` made.")]
OwnKit = Annotated[Path, typer.Argument(metavar="KIT", help="Your own kit.")]
OwnKeys = Annotated[
    bool,
    typer.Option("--own-keys", help="Put no key in a kit: its holder makes one with `request`."),
]

_HOLDS_NO_KEY = "A kit holds no key. Its holder makes one with `evenhand deploy request`."


def register(group: typer.Typer) -> None:
    for command in (provision, request, certify, install, add_site, renew):
        group.command()(command)


def provision(
    federation: Annotated[
        Path,
        typer.Argument(metavar="FEDERATION", help="A federation file; its sites may be empty."),
    ],
    out: Annotated[Path, typer.Option(metavar="KITS", help="The folder to make.")],
    host: Annotated[str, typer.Option(help="Where the sites reach the coordinator.")],
    port: Annotated[int, typer.Option(min=1, max=65535, help="The one port to open.")] = 8002,
    own_keys: OwnKeys = False,
) -> None:
    """Make a kit for the coordinator, the operator and each site."""
    from evenhand.config import load_federation

    settings = load_federation(federation, needs_data=False)

    from evenhand.deploy.kits import provisioning

    for kit in provisioning.provision(settings, out, host, port, own_keys=own_keys):
        say(f"{out / kit.folder.name}: for the {kit.role} {kit.site}".rstrip())
    say(f"{out / 'authority'}: signs certificates; keep it to yourself")
    if own_keys:
        say(_HOLDS_NO_KEY)
    else:
        say("A kit holds a private key, so send it by a channel that you trust.")
        say("With --own-keys, each holder makes its own key, and none travels.")


def request(
    kit: OwnKit,
    name: Annotated[
        str | None,
        typer.Option(metavar="MAIL", help="An operator's own name, for the record of orders."),
    ] = None,
) -> None:
    """Make a private key in your kit, and a request for its certificate."""
    from evenhand.deploy.kits import own_keys
    from evenhand.deploy.kits.kit import open_kit

    made = own_keys.request(open_kit(kit, "site", "coordinator", "operator"), name)
    say(f"Send {kit / made.file.name} to the authority. It holds no secret.")
    say("By another way, such as a call, give the authority these for `evenhand deploy certify`:")
    say(f"  --for {made.holder} --fingerprint {made.fingerprint}")


def certify(
    kits: Kits,
    request: Annotated[Path, typer.Argument(metavar="REQUEST", help="A .csr file from `request`.")],
    holder: Annotated[
        str,
        typer.Option(
            "--for",
            metavar="HOLDER",
            help="site-NAME, coordinator, operator, or an operator's mail.",
        ),
    ],
    fingerprint: Annotated[str, typer.Option(help="As the holder told you, by another way.")],
) -> None:
    """Approve a request, and sign a certificate that is good for 360 days."""
    from evenhand.deploy.kits import own_keys
    from evenhand.deploy.kits.kit import open_kit

    authority = open_kit(kits / "authority", "authority")
    certificate = own_keys.certify(authority, request, holder, fingerprint)
    say(f"Send {certificate} back, for `evenhand deploy install`. It holds no secret.")
    if "@" in holder:
        say(f"With it, {holder} is an operator, and can give every order.")


def install(
    kit: OwnKit,
    certificate: Annotated[
        Path, typer.Argument(metavar="CERTIFICATE", help="The .crt file from `certify`.")
    ],
) -> None:
    """Put a certificate in your kit, with the key that you requested it for."""
    from evenhand.deploy.kits import own_keys
    from evenhand.deploy.kits.kit import open_kit

    opened = open_kit(kit, "site", "coordinator", "operator")
    own_keys.install(opened, certificate)
    if warning := opened.certificate_warning():
        warn([warning])
    say("Installed.")
    if opened.role == "site":
        say("If the site is running, restart it.")
    elif opened.role == "coordinator":
        say("If the coordinator is running, restart it, and then every site.")


def add_site(
    kits: Kits,
    site: Annotated[str, typer.Option(metavar="NAME", help="The new site.")],
    own_keys: OwnKeys = False,
) -> None:
    """Make a kit for one more site. Nothing has to restart."""
    from evenhand.deploy.kits import provisioning

    kit = provisioning.add_site(kits, site, own_keys=own_keys)
    say(f"{kits / kit.folder.name}: for the site {kit.site}")
    if not kit.key_file.exists():
        say(_HOLDS_NO_KEY)
    say("Once it runs, `evenhand deploy join` gives it a model from a finished run.")


def renew(kits: Kits) -> None:
    """Issue new keys and certificates, good for 360 days, to all who do not make their own key."""
    from evenhand.deploy.kits import provisioning
    from evenhand.deploy.kits.authority import participants
    from evenhand.deploy.kits.kit import open_kit

    renewed = provisioning.renew(kits)
    for kit in renewed:
        say(str(kits / kit.folder.name / "startup"))
    if renewed:
        say(
            "Put each in its kit in place of the old one. Restart the coordinator, then every site."
        )
    for kit in participants(open_kit(kits / "authority", "authority")):
        if kit not in renewed:
            say(f"{kit.holder} makes its own key, and renews with `evenhand deploy request`.")
