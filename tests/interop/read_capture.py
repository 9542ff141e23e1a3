"""Checks that tshark and scapy find in each frame of a capture what `spraynic decode` finds.

    read_capture.py SPRAYNIC CAPTURE

Prints each opcode and CM message that it met, and each field that it compared.
"""

import json
import subprocess
import sys

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrSegmentRouting
from scapy.packet import Packet
from scapy.utils import rdpcap
from wire import expect, icrc_is_right

Fields = dict[str, int | str]

# By the names that `decode` has for them. tshark knows MRC as far as its BTH, and UET not at all.
TSHARK_ENVELOPE = {
    "src": "ip.src",
    "dst": "ip.dst",
    "srv6_src": "ipv6.src",
    "srv6_dst": "ipv6.dst",
    "srh_segments_left": "ipv6.routing.segleft",
    "srh_segments": "ipv6.routing.srh.addr",
    "dscp": "ip.dsfield.dscp",
    "ecn": "ip.dsfield.ecn",
    "src_port": "udp.srcport",
    "udp_length": "udp.length",
}
TSHARK_BTH = {
    "opcode_value": "infiniband.bth.opcode",
    "pad": "infiniband.bth.padcnt",
    "pkey": "infiniband.bth.p_key",
    "qpn": "infiniband.bth.destqp",
    "ack_request": "infiniband.bth.a",
    "psn": "infiniband.bth.psn",
}
TSHARK_ROCE = {
    "qkey": "infiniband.deth.q_key",
    "source_qpn": "infiniband.deth.srcqp",
    "address": "infiniband.reth.va",
    "rkey": "infiniband.reth.r_key",
    "message_length": "infiniband.reth.dmalen",
    "swap_or_add": "infiniband.atomiceth.swapdt",
    "compare": "infiniband.atomiceth.cmpdt",
    "syndrome_value": "infiniband.aeth.syndrome",
    "msn": "infiniband.aeth.msn",
    "original": "infiniband.atomicacketh.origremdt",
}
TSHARK_FIELDS = {
    "uet": TSHARK_ENVELOPE,
    "mrc": TSHARK_ENVELOPE | TSHARK_BTH,
    "roce": TSHARK_ENVELOPE | TSHARK_BTH | TSHARK_ROCE,
}


def lines_of(*command: str) -> list[str]:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()


def plain(value: int | str | list[str]) -> int | str:
    """The same for a number however it is written, and for a list of one as for its entry."""
    if isinstance(value, list):
        return ",".join(value)
    try:
        return int(value, 0) if isinstance(value, str) else int(value)
    except ValueError:
        return value


def tshark_rows(capture: str) -> list[dict[str, str]]:
    names = [*TSHARK_FIELDS["roce"].values(), "_ws.expert.message", "_ws.col.Info"]
    options = [f"-e{name}" for name in names] + ["-oip.check_checksum:TRUE", "-Eoccurrence=f"]
    # Random payloads can pass for the protocols that tshark tries on them.
    options += ["-dudp.port==4793,data"]
    options += [f"--disable-protocol={name}" for name in ("rpcordma", "smb_direct", "smc", "iser")]
    rows = lines_of("tshark", "-r", capture, "-Tfields", *options)
    return [dict(zip(names, row.split("\t"), strict=True)) for row in rows]


def scapy_fields(frame: Packet) -> Fields:
    ip, udp = frame[IP], frame[UDP]
    fields = {"src": ip.src, "dst": ip.dst, "src_port": udp.sport, "udp_length": udp.len}
    if IPv6 in frame:
        fields |= {"srv6_src": frame[IPv6].src, "srv6_dst": frame[IPv6].dst}
    if IPv6ExtHdrSegmentRouting in frame:
        fields |= {"srh_segments": plain(frame.addresses), "srh_segments_left": frame.segleft}
    if BTH in frame:
        fields |= {"opcode_value": frame.opcode, "qpn": frame.dqpn, "psn": frame.psn}
        fields |= {"pad": frame.padcount, "crc_ok": icrc_is_right(frame)}
    return fields


def main() -> None:
    spraynic, capture = sys.argv[1:]
    decoded = [json.loads(line) for line in lines_of(spraynic, "decode", "--json", capture)]
    met = set()
    for ours, row, frame in zip(decoded, tshark_rows(capture), rdpcap(capture), strict=True):
        expect(ours["crc_ok"], "a right CRC", frame)
        expect(not row["_ws.expert.message"], f"no '{row['_ws.expert.message']}'", frame)
        names = TSHARK_FIELDS[ours["protocol"]]
        by_tshark = {key: plain(row[name]) for key, name in names.items() if row[name]}
        for reader, fields in ("tshark", by_tshark), ("scapy", scapy_fields(frame)):
            for key, value in fields.items():
                expect(plain(ours[key]) == value, f"{key} {ours[key]}, not {value},", frame)
                met.add(f"{reader}:{key}")
        met.add(ours["opcode"])
        if row["_ws.col.Info"].startswith("CM: "):
            met.add(row["_ws.col.Info"].split()[1])
    print(*sorted(met))


if __name__ == "__main__":
    main()
