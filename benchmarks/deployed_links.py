"""Slow links from this process's network namespace to others.

Every IP packet passes through this process, which delays or drops it. That needs only TUN devices,
where `tc netem` needs a kernel module that many sandboxes lack.
"""

import fcntl
import os
import select
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address

_TUNSETIFF, _TUN_OF_BARE_PACKETS = 0x400454CA, 0x1001
_IDLE_SECONDS = 0.2


class Links:
    def __init__(self, hub: str, delay: float) -> None:
        self._hub, self._delay = IPv4Address(hub), delay
        self._devices: dict[bytes, int] = {}
        self._cut_until: dict[bytes, float] = {}
        self.attach(None)

    def attach(self, namespace: str | None) -> str:
        """Gives a namespace the next address, and returns it."""
        name, address = f"link{len(self._devices)}", self._hub + len(self._devices)
        device = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TUN_OF_BARE_PACKETS))
        self._devices[address.packed] = device
        ip = ["ip", "-n", namespace] if namespace else ["ip"]
        if namespace:
            subprocess.run(["ip", "link", "set", name, "netns", namespace], check=True)
        subprocess.run([*ip, "address", "add", f"{address}/24", "dev", name], check=True)
        subprocess.run([*ip, "link", "set", name, "up"], check=True)
        return str(address)

    @contextmanager
    def carrying(self) -> Iterator[None]:
        """Leave it before deleting the namespaces, which takes their devices away."""
        stopped = threading.Event()
        carrier = threading.Thread(target=self._carry, args=[stopped])
        carrier.start()
        try:
            yield
        finally:
            stopped.set()
            carrier.join()

    def cut(self, address: str, seconds: float) -> None:
        """Silently drops every packet to or from the address."""
        self._cut_until[socket.inet_aton(address)] = time.monotonic() + seconds

    def _carry(self, stopped: threading.Event) -> None:
        in_flight: deque[tuple[float, int, bytes]] = deque()
        while not stopped.is_set():
            pause = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else _IDLE_SECONDS
            for device in select.select(self._devices.values(), [], [], pause)[0]:
                packet, now = os.read(device, 65536), time.monotonic()
                source, target = packet[12:16], packet[16:20]
                is_cut = any(now < self._cut_until.get(end, 0) for end in (source, target))
                if packet[0] >> 4 == 4 and target in self._devices and not is_cut:
                    in_flight.append((now + self._delay, self._devices[target], packet))
            while in_flight and in_flight[0][0] <= time.monotonic():
                os.write(*in_flight.popleft()[1:])
