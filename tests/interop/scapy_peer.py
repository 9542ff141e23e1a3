"""Plays the client of ibv_rc_pingpong with frames that scapy builds and reads.

    scapy_peer.py INTERFACE OWN_ADDRESS TCP_PORT

The server runs on the other end of INTERFACE, with `-g 0 -m 1024 -s 1502 -n 4`, and listens on
this namespace's loopback. It sends each message back.
"""

import ipaddress
import random
import socket
import sys
from collections.abc import Callable

from scapy.contrib.roce import AETH, BTH, CNPPadding
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrSegmentRouting
from scapy.layers.l2 import ARP, Ether
from scapy.packet import Packet, Raw
from wire import Wire, expect, icrc_is_right, receive

SEND_FIRST, SEND_LAST, ACKNOWLEDGE, CNP = 0x00, 0x02, 0x11, 0x81
ACK, SEQUENCE_NAK = 0x1F, 0x60
ECT, CONGESTED = 2, 3
MTU, SIZE = 1024, 1502
OWN_MAC, OWN_QPN = "02:00:00:00:00:01", 0x123456
FIRST_PSN = 0xFFFFFD  # It wraps in the second message.

Wrap = Callable[[Packet], Packet]


def bare(packet: Packet) -> Packet:
    return packet


def in_srv6(packet: Packet) -> Packet:
    return IPv6(src="fd00::1", dst="fcbb:bb00:c000::") / packet


def in_srv6_with_srh(packet: Packet) -> Packet:
    header = IPv6ExtHdrSegmentRouting(addresses=["fcbb:bb00:4001:c000::"], segleft=0)
    return in_srv6(header / packet)


class Peer:
    def __init__(self, interface: str, address: str, tcp_port: int) -> None:
        self.wire = Wire(interface)
        self.address = address
        self.psn = FIRST_PSN
        self.messages = 0
        self.unread: list[Packet] = []
        gid = ipaddress.IPv6Address(f"::ffff:{address}").packed.hex()
        with socket.create_connection(("127.0.0.1", tcp_port)) as tcp:
            tcp.sendall(f"0000:{OWN_QPN:06x}:{FIRST_PSN:06x}:{gid}\0".encode())
            _, qpn, psn, gid = tcp.recv(128).decode().rstrip("\0").split(":")
            tcp.sendall(b"done\0")
        self.server_qpn, self.server_psn = int(qpn, 16), int(psn, 16)
        self.server = str(ipaddress.IPv6Address(bytes.fromhex(gid)).ipv4_mapped)
        self.wire.send(Ether(src=OWN_MAC, dst="ff:ff:ff:ff:ff:ff") / self.arp("who-has"))
        self.server_mac = self.receive(lambda frame: ARP in frame)[ARP].hwsrc

    def arp(self, operation: str) -> Packet:
        return ARP(op=operation, hwsrc=OWN_MAC, psrc=self.address, pdst=self.server)

    def send(self, transport: Packet, wrap: Wrap = bare, ecn: int = ECT) -> None:
        transport.dqpn = self.server_qpn
        ip = IP(src=self.address, dst=self.server, flags="DF", tos=ecn, id=random.getrandbits(16))
        packet = ip / UDP(sport=49152, dport=4791, chksum=0) / transport
        self.wire.send(Ether(src=OWN_MAC, dst=self.server_mac) / wrap(packet))

    def receive(self, wanted: Callable[[Packet], bool]) -> Packet:
        """The server's first frame that is wanted. Others are kept, and all are checked."""
        while not (found := [frame for frame in self.unread if wanted(frame)]):
            _, frame = receive(self.wire)
            if ARP in frame and frame[ARP].op == 1:
                self.wire.send(Ether(src=OWN_MAC, dst=frame.src) / self.arp("is-at"))
                continue
            if BTH in frame:
                expect(icrc_is_right(frame), "a right ICRC", frame)
                expect(frame[IP].dst == self.address and frame.dqpn == OWN_QPN, "our QP", frame)
            self.unread.append(frame)
        self.unread.remove(found[0])
        return found[0]

    def receive_roce(self, opcode: int, psn: int) -> Packet:
        return self.receive(
            lambda frame: BTH in frame and (frame.opcode, frame.psn) == (opcode, psn % 2**24)
        )

    def expect_answer(self, psn: int, syndrome: int) -> None:
        frame = self.receive_roce(ACKNOWLEDGE, psn)
        expect((frame[AETH].syndrome, frame.msn) == (syndrome, self.messages), "its AETH", frame)

    def new_message(self) -> tuple[bytes, Packet, Packet]:
        data = random.randbytes(SIZE)
        first = BTH(opcode=SEND_FIRST, psn=self.psn % 2**24) / Raw(data[:MTU])
        last = BTH(opcode=SEND_LAST, psn=(self.psn + 1) % 2**24, ackreq=1, padcount=2)
        self.psn += 2
        return data, first, last / Raw(data[MTU:] + bytes(2))

    def expect_echo(self, data: bytes) -> None:
        self.messages += 1
        self.expect_answer(self.psn - 1, ACK)
        first = self.receive_roce(SEND_FIRST, self.server_psn)
        last = self.receive_roce(SEND_LAST, self.server_psn + 1)
        self.server_psn += 2
        expect(first.load + last.load == data + bytes(2), "the message, padded", last)
        expect(last.padcount == 2 and last.ackreq == 1, "a pad count and an ACK request", last)
        self.send(BTH(opcode=ACKNOWLEDGE, psn=last.psn) / AETH(syndrome=ACK, msn=self.messages))


def main() -> None:
    peer = Peer(sys.argv[1], sys.argv[2], int(sys.argv[3]))

    # A bad ICRC leaves a gap, which draws a NAK.
    data, first, last = peer.new_message()
    spoilt = first.copy()
    spoilt.icrc = 0
    peer.send(spoilt)
    peer.send(last)
    peer.expect_answer(first.psn, SEQUENCE_NAK)
    peer.send(first)
    peer.send(last)
    peer.expect_echo(data)

    # A duplicate is acknowledged again, and a congestion mark draws a CNP.
    peer.send(last, ecn=CONGESTED)
    peer.expect_answer(last.psn, ACK)
    notice = peer.receive_roce(CNP, 0)
    expect(notice.becn == 1 and bytes(notice[CNPPadding]) == bytes(16), "a CNP", notice)
    peer.send(BTH(opcode=CNP, becn=1) / CNPPadding())

    for wrap in (bare, in_srv6, in_srv6_with_srh):
        data, first, last = peer.new_message()
        peer.send(first, wrap)
        peer.send(last, wrap)
        peer.expect_echo(data)


if __name__ == "__main__":
    main()
