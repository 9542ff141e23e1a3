#include "drivers/local/courier.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "drivers/fabric_host.h"
#include "drivers/local/streaming.h"

namespace spraynic {
namespace {

// A shorter payload gains less from starting on a cache line than the padding would cost.
constexpr uint32_t kAlignedPayloadSize = 512;

// The byte of a frame that should start a cache line in its ring.
uint32_t AlignedByteOf(const TxFrame& frame, const FrameView& view) {
  if (frame.payload_size < kAlignedPayloadSize) return 0;
  return frame.sealed() ? frame.envelope_size() + Sealer::kHeaderSize : view.header_size;
}

// For frames of one shape, each at a place that was chosen by AlignedByteOf.
void WriteRecords(std::span<const TxFrame> frames, const uint32_t* header_crcs,
                  uint8_t* const* places, Stores stores) {
  const TxFrame& first = frames.front();
  if (stores == Stores::kStreaming && first.payload_size >= kAlignedPayloadSize &&
      first.has_crc() &&
      reinterpret_cast<uintptr_t>(places[0] + first.header_size) % Ring::kLine == 0) {
    StreamAll(frames, header_crcs, places);
  } else {
    TxFrame::WriteAll(frames, header_crcs, places);
  }
}

// Writes what the switches left of a frame.
void WriteAsForwarded(TxFrame& frame, FrameView& view, uint32_t header_crc, Stores stores,
                      uint8_t* out) {
  const bool trimmed = view.size == view.header_size;
  if (trimmed) [[unlikely]] {
    // What is left of a sealed frame is of no use, and has not been encrypted.
    if (frame.sealed()) std::fill(&frame.header[frame.envelope_size()], frame.header.end(), 0);
    std::memcpy(out, view.bytes, view.size);
    return;
  }
  if (const size_t unwrapped = view.bytes - frame.header.data(); unwrapped != 0) [[unlikely]] {
    std::memmove(frame.header.data(), view.bytes, view.header_size);
    view.bytes = frame.header.data();
    frame.header_size -= unwrapped;
    frame.ip_offset -= unwrapped;
  }
  WriteRecords({&frame, 1}, &header_crc, &out, stores);
}

}  // namespace

Courier::Courier(LocalFabric& fabric, const HostPorts& ports, Outbox& outbox, Nanos host_delay,
                 uint64_t seed)
    : fabric_(fabric),
      ports_(ports),
      outbox_(outbox),
      host_(fabric.self().host),
      shaped_(fabric.config().shaped()),
      wired_(fabric.wiring().has_value()),
      counters_(fabric.own_counters()),
      forwarder_(fabric.config(), fabric.topology(), fabric.state(), counters_.fabric,
                 counters_.switches, MixBits(seed), host_delay),
      walker_(fabric.topology(), forwarder_, counters_.fabric, counters_.switches),
      impairer_(fabric.config().dscp, counters_.fabric, MixBits(seed + 1)) {}

size_t Courier::Carry(std::span<TxFrame> frames, Nanos now) {
  refused_ = 0;
  uint32_t bytes = 0;
  for (const TxFrame& frame : frames) bytes += frame.payload_size;
  // A burst's payloads are mostly of one turn, which ends it.
  if (bytes < StoreChoice::kShortestCopy || IsForMany(frames.back().next_hop)) {
    CarryTrains(frames, now);
  } else {
    outbox_.WriteLongBurst(frames.back().next_hop, frames.size(), bytes, [&](Stores stores) {
      stores_ = stores;
      CarryTrains(frames, now);
      stores_ = Stores::kCached;
    });
  }
  return std::min(refused_, frames.size());
}

void Courier::CarryTrains(std::span<TxFrame> frames, Nanos now) {
  for (auto rest = frames; !rest.empty();) {
    const TxFrame& first = rest.front();
    const size_t most = std::min(rest.size(), kLongestTrain);
    size_t count = 1;
    while (count < most && rest[count].HasShapeOf(first)) ++count;
    const Train train = rest.first(count);
    rest = rest.subspan(count);
    if (IsForMany(first.next_hop)) [[unlikely]] {
      for (const TxFrame& frame : train) CarryCopies(frame, now);
    } else if (!wired_ && forwarder_.IsClear()) {
      CarryClear(train, now);
    } else {
      CarryEach(train, Cast::kUnicast, now);
    }
  }
}

void Courier::CarryClear(Train train, Nanos now) {
  // The lines arrive while the switches are walked. A long copy writes them without fetching them.
  if (const TxFrame& first = train.front(); first.payload_size < kAlignedPayloadSize) {
    outbox_.Claim(first.next_hop, train.size(), first.size());
  }
  TxFrame::HeaderCrcs(train, header_crcs_.data());
  FrameView view = FrameView::Of(train.front());
  Hop astray;
  const size_t count =
      Forwarder::HasUsids(view) ? WalkByUsids(train, astray) : WalkByAddress(train, view, astray);
  if (count != 0) DeliverWhole(train.first(count), now);
  if (count == train.size()) return;
  // Only its size says whether a switch has unwrapped it.
  TxFrame& frame = train[count];
  Walked walked{.frame = &frame,
                .view = view.size != frame.size() ? view : FrameView::Of(frame),
                .header_crc = header_crcs_[count]};
  if (WalkOn(astray, Cast::kUnicast, now, walked)) DeliverAll({&walked, 1});
  CarryEach(train.subspan(count + 1), Cast::kUnicast, now);
}

[[gnu::noinline]] size_t Courier::WalkByUsids(Train train, Hop& astray) {
  FrameView view = FrameView::Of(train.front());
  const uint32_t destination = HostIn(train.front().next_hop);
  const HostMacs macs(host_, destination);
  uint8_t* arrival_port = arrival_ports_.data();
  for (TxFrame& frame : train) {
    const uint32_t port = frame.port;
    view.bytes = frame.header.data();
    macs.Write(view.bytes, port);
    if (!ports_.Has(port)) [[unlikely]] {
      ++refused_;
      break;
    }
    const Hop hop = walker_.FollowUsids(ports_.uplink(port), view);
    if (hop.place != Hop::kHost || hop.node != destination) [[unlikely]] {
      astray = {hop.place, hop.port, hop.node};
      break;
    }
    *arrival_port++ = hop.port;
  }
  return arrival_port - arrival_ports_.data();
}

// A flow that is not sprayed has many frames in a row with one envelope, and they cross together.
[[gnu::noinline]] size_t Courier::WalkByAddress(Train train, FrameView& view, Hop& astray) {
  const uint32_t size = view.size, destination = HostIn(train.front().next_hop);
  for (size_t first = 0, end = 0; first < train.size(); first = end) {
    TxFrame& leader = train[first];
    const size_t envelope_size = leader.envelope_size();
    const auto follows = [&](const TxFrame& frame) {
      return frame.port == leader.port &&
             std::memcmp(&frame.header[ethernet::kType], &leader.header[ethernet::kType],
                         envelope_size - ethernet::kType) == 0;
    };
    for (++end; end < train.size() && follows(train[end]);) ++end;
    view.bytes = leader.header.data();
    HostMacs(host_, destination).Write(view.bytes, leader.port);
    if (!ports_.Has(leader.port)) [[unlikely]] {
      ++refused_;
      return first;
    }
    const Hop hop = walker_.Cross(ports_.uplink(leader.port), view, destination, end - first - 1);
    if (hop.place != Hop::kHost || hop.node != destination || view.size != size) [[unlikely]] {
      astray = hop;
      return first;
    }
    for (size_t i = first + 1; i < end; ++i) {
      std::memcpy(train[i].header.data(), leader.header.data(), envelope_size);
    }
    std::fill_n(&arrival_ports_[first], end - first, hop.port);
  }
  return train.size();
}

// Those that an impairment strikes are delivered apart.
void Courier::DeliverWhole(Train train, Nanos now) {
  size_t begin = 0;
  if (fabric_.state().impaired()) [[unlikely]] {
    const Impairments impairments = fabric_.state().impairments();
    for (; begin < train.size(); ++begin) {
      const size_t end = begin + impairer_.Spare(impairments, train.size() - begin);
      if (end == train.size()) break;
      DeliverTogether(train.first(end), std::exchange(begin, end), now);
      Walked walked = WalkedWhole(train, end, now);
      Deliver(walked, impairer_.Strike(impairments, walked.view));
    }
  }
  DeliverTogether(train, begin, now);
}

// The frames of `train` from `begin` on.
[[gnu::noinline]] void Courier::DeliverTogether(Train train, size_t begin, Nanos now) {
  const Train frames = train.subspan(begin);
  if (frames.empty()) return;
  const FrameView shape = FrameView::Of(frames.front());
  const Ring::Entry entry{.arrival = now, .size = static_cast<uint16_t>(shape.size)};
  std::array<uint8_t*, kLongestTrain> places;
  if (RingWriter* ring = outbox_.RingTo(frames.front().next_hop);
      ring != nullptr && ring->Append(entry, AlignedByteOf(frames.front(), shape),
                                      {&arrival_ports_[begin], frames.size()}, places.data())) {
    return WriteRecords(frames, &header_crcs_[begin], places.data(), stores_);
  }
  for (size_t i = begin; i < train.size(); ++i) {
    Walked walked = WalkedWhole(train, i, now);
    Deliver(walked, {});
  }
}

Courier::Walked Courier::WalkedWhole(Train train, size_t index, Nanos now) const {
  TxFrame& frame = train[index];
  return {&frame,         FrameView::Of(frame), now, header_crcs_[index],
          frame.next_hop, arrival_ports_[index]};
}

[[gnu::noinline]] void Courier::CarryEach(Train train, Cast cast, Nanos now) {
  std::array<Walked, kLongestTrain> walked;
  Walked* end = walked.data();
  for (TxFrame& frame : train) {
    if (Walk(frame, wired_ ? Cast::kWired : cast, now, *end)) ++end;
  }
  DeliverAll({walked.data(), end});
}

[[gnu::noinline]] void Courier::CarryCopies(const TxFrame& frame, Nanos now) {
  const auto carry_to = [&](uint32_t host, uint32_t share) {
    TxFrame copy = frame;
    copy.next_hop = HopTo(host, share);
    CarryEach({&copy, 1}, frame.next_hop == kMulticastHop ? Cast::kMulticast : Cast::kUnicast, now);
  };
  const std::span<const Member> members = outbox_.MembersBehind(frame.next_hop);
  // The copy for an empty host is still sent, to be counted where it is lost.
  if (members.empty()) carry_to(HostIn(frame.next_hop), 0);
  for (const Member& each : members) carry_to(each.host, each.share);
}

bool Courier::Walk(TxFrame& frame, Cast cast, Nanos now, Walked& walked) {
  walked.frame = &frame;
  walked.header_crc = frame.HeaderCrc();
  walked.view = FrameView::Of(frame);
  if (cast == Cast::kMulticast) {
    WriteMulticastMacs(frame, host_);
  } else {
    HostMacs(host_, HostIn(frame.next_hop)).Write(frame.header.data(), frame.port);
  }
  Hop hop;
  if (ports_.Has(frame.port)) {
    hop = forwarder_.Enter(ports_.uplink(frame.port), walked.view, ToTicks(now));
  }
  if (hop.place == Hop::kDropped) ++refused_;
  return WalkOn(hop, cast, now, walked);
}

// Every queue on the path is consulted as of the moment that the frame left its host. Booking each
// for the frame's later arrival would hold up frames that are walked after it but get there first.
bool Courier::WalkOn(Hop hop, Cast cast, Nanos now, Walked& walked) {
  const TxFrame& frame = *walked.frame;
  const uint32_t destination = HostIn(frame.next_hop);
  const Ticks departure = ToTicks(now) + hop.delay;
  Ticks arrival = departure;
  if (cast == Cast::kWired && hop.place == Hop::kSwitch)
    hop = {Hop::kHost, frame.port, destination};
  while (hop.place == Hop::kSwitch) {
    hop = cast == Cast::kMulticast
              ? forwarder_.ForwardCopy(hop.node, walked.view, destination, departure)
              : forwarder_.Forward(hop.node, walked.view, departure);
    arrival += hop.delay;
  }
  walked.arrival = shaped_ ? CeilToNanos(arrival) : now;
  walked.member = HopTo(hop.node, ShareIn(frame.next_hop));
  walked.port = hop.port;
  return hop.place == Hop::kHost;
}

void Courier::DeliverAll(std::span<Walked> walked) {
  if (fabric_.state().impaired()) {
    const Impairments impairments = fabric_.state().impairments();
    for (Walked& each : walked) Deliver(each, impairer_.Decide(impairments, each.view));
  } else {
    for (Walked& each : walked) Deliver(each, {});
  }
}

[[gnu::noinline, gnu::flatten]] void Courier::Deliver(Walked& walked, const Fate& fate) {
  if (fate.lost) return;
  walked.arrival += fate.extra_delay;
  const bool delayed = shaped_ || fate.extra_delay > 0;
  uint8_t* written = Reserve(walked, delayed);
  if (written == nullptr) return;
  WriteAsForwarded(*walked.frame, walked.view, walked.header_crc, stores_, written);
  if (uint8_t* copy = fate.duplicated ? Reserve(walked, delayed) : nullptr) {
    std::memcpy(copy, written, walked.view.size);
  }
  if (fate.corrupted) impairer_.Corrupt({written, walked.view.size});
}

// Null if the frame was dropped.
uint8_t* Courier::Reserve(const Walked& walked, bool delayed) {
  const Ring::Entry entry{.arrival = walked.arrival,
                          .size = static_cast<uint16_t>(walked.view.size),
                          .port = walked.port,
                          .delayed = delayed};
  uint8_t* place = outbox_.Append(walked.member, entry, AlignedByteOf(*walked.frame, walked.view));
  if (place == nullptr) ++refused_;
  return place;
}

}  // namespace spraynic
