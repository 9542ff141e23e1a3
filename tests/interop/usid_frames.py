"""Sends frames into a switch one by one, and prints what comes of each: a name, a side and hex.

    usid_frames.py topology|router IN OUT

The switch is the one that the file of that name in usid/ describes. IN and OUT lead to its ports.
"""

import itertools
import random
import sys
from collections.abc import Iterator

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrSegmentRouting
from scapy.layers.l2 import Ether
from scapy.packet import Packet, Raw
from wire import Wire, receive

Cases = Iterator[tuple[str, Packet]]

TRAFFIC_CLASS = 4 << 2 | 2  # Trimmable data, ECN-capable.
PORTS = UDP(sport=0xC123, dport=4791, chksum=0)


def inner(family: int, size: int = 64) -> Packet:
    transport = PORTS / BTH(opcode=4, icrc=0x01020304) / Raw(random.Random(size).randbytes(size))
    if family == 4:
        return IP(src="10.0.1.1", dst="10.0.2.1", tos=TRAFFIC_CLASS, flags="DF") / transport
    return IPv6(src="fd00:1::1", dst="fd00:2::1", tc=TRAFFIC_CLASS, fl=0x54321) / transport


def srv6(destination: str, packet: Packet, hop_limit: int = 64) -> Packet:
    outer = IPv6(src="fd00:1::1", dst=destination, tc=TRAFFIC_CLASS, fl=0xBEEF, hlim=hop_limit)
    return outer / packet


def srh(*segments: str, left: int) -> Packet:
    """The segments are in wire order, so the last to be visited comes first."""
    return IPv6ExtHdrSegmentRouting(addresses=list(segments), segleft=left)


def topology() -> Cases:
    for spine, family, size in itertools.product((8000, 8001), (4, 6), (0, 4096)):
        name, packet = f"spine-{spine}-ipv{family}-{size}", inner(family, size)
        yield name, srv6(f"fcbb:bb00:4000:{spine}:4001:c000::", packet)
        rest = srh("fcbb:bb00:4001:c000::", left=1)
        yield f"{name}-srh", srv6(f"fcbb:bb00:4000:{spine}::", rest / packet)


def router() -> Cases:
    own, onward, packet = "fcbb:bb00:100::", "fcbb:bb00:200:300::", inner(6)
    yield "ipv4", inner(4)
    yield "ipv6", packet
    yield "transit", srv6(onward, packet)
    yield "shift", srv6("fcbb:bb00:100:200::", packet)
    yield "shift-full-container", srv6("fcbb:bb00:100:200:300:400:500:600", inner(4, 4096))
    yield "shift-last-hop", srv6("fcbb:bb00:100:200::", packet, hop_limit=2)
    yield "shift-leaves-srh", srv6("fcbb:bb00:100:200::", srh(onward, left=1) / packet)
    yield "next-container", srv6(own, srh("fd00::1", onward, own, left=2) / packet)
    yield "next-container-reduced", srv6(own, srh(onward, left=1) / packet)
    yield "end", srv6("fcff::e", srh(onward, "fcff::e", left=1) / packet)
    yield "end-x", srv6("fcff::a", srh("fd99::1", "fcff::a", left=1) / packet)
    yield "decapsulate-ipv4", srv6("fcbb:bb00:100:d4::", inner(4))
    yield "decapsulate-ipv6", srv6("fcbb:bb00:d6::", packet)
    yield "decapsulate-srh", srv6("fcbb:bb00:d6::", srh("fcbb:bb00:d6::", left=0) / packet)
    yield "time-exceeded", srv6(onward, inner(6, 4096), hop_limit=1)
    yield "unknown-usid", srv6("fcbb:bb00:999::", packet)


def main() -> None:
    cases = {"topology": topology, "router": router}[sys.argv[1]]
    wires = [Wire(name) for name in sys.argv[2:]]
    for name, packet in cases():
        wires[0].send(Ether(src="02:00:00:00:01:01", dst="02:00:00:00:01:fe") / packet)
        wire, frame = receive(*wires)
        # The UDP ports are in the forwarded packet, or in what an ICMP error quotes of it.
        while bytes(PORTS)[:4] not in frame.original:
            wire, frame = receive(*wires)
        print(name, "back" if wire is wires[0] else "on", frame.original.hex(), flush=True)


if __name__ == "__main__":
    main()
