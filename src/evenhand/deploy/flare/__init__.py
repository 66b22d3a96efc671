"""NVIDIA FLARE 2.9 as a carrier of bytes: certificates, mutual TLS and the operator's login.

Evenhand runs inside FLARE's long-lived server and client processes, and submits no jobs. So a site
has no way to be sent code, and one that restarts can rejoin a run.

Three guards stand between FLARE and a peer. `connections` limits whom it connects to, `gate` which
messages reach it, and `codec` what their payloads can be. README.md, beside this file, lists what
each one stops.
"""

from evenhand.deploy.flare import codec, connections

# FLARE routes a message by its channel and topic. All of Evenhand's have these.
CHANNEL = "evenhand"
TOPIC = "message"
# The one command of FLARE's console, which carries all of the operator's orders.
COMMAND = "evenhand"
# Names in certificates. An operator may have a name of their own.
OPERATOR = "operator@evenhand.invalid"
ORGANISATION = "evenhand"

connections.install()
codec.install()
