"""What the scapy programs share."""

import select
import socket
import sys
import time

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether
from scapy.packet import Packet

ALL_PROTOCOLS = 3
SOL_PACKET, IGNORE_OUTGOING = 263, 23
DEADLINE = time.monotonic() + 45


def expect(holds: bool, what: str, frame: Packet) -> None:
    if not holds:
        sys.exit(f"expected {what} in\n{frame.show(dump=True)}")


def icrc_is_right(frame: Packet) -> bool:
    """scapy has the ICRC of IPv4 only."""
    rebuilt = frame[IP].copy()
    rebuilt[BTH].icrc = None
    return bytes(rebuilt) == bytes(frame[IP])


class Wire:
    """Whole frames on one interface."""

    def __init__(self, interface: str) -> None:
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self.socket.setsockopt(SOL_PACKET, IGNORE_OUTGOING, 1)
        self.socket.bind((interface, ALL_PROTOCOLS))

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, frame: Packet) -> None:
        self.socket.send(bytes(frame))


def receive(*wires: Wire) -> tuple[Wire, Packet]:
    """The next frame to arrive on any of them."""
    ready, _, _ = select.select(wires, [], [], max(DEADLINE - time.monotonic(), 0))
    if not ready:
        raise TimeoutError("the expected frame did not come")
    return ready[0], Ether(ready[0].socket.recv(65536))
