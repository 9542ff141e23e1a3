// The yardstick for the NIC on memif: the same ports and copies, and a CRC of the same bytes, with
// no protocol and no locks. One process sends 4 KiB payloads from a 1 MiB buffer, and another
// checks and places them. Like the ring ceiling it uses ISA-L, unless it is told to use the NIC's
// quicker routine.
#include <isa-l/crc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <exception>
#include <filesystem>
#include <iostream>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/mbuf_frames.h"
#include "drivers/ethdev/port.h"
#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/mrc_packet.h"

namespace spraynic {
namespace {

using ethdev::Port;

constexpr size_t kBurst = ethdev::FrameChains::kCount;
constexpr size_t kBufferSize = 1 << 20;
constexpr Nanos kWarmUp = 20 * kMillisecond;
constexpr Nanos kPatience = 10 * kSecond;

struct alignas(4096) Buffer {
  std::array<uint8_t, kBufferSize> bytes{};
};

std::unique_ptr<Buffer> RandomBuffer() {
  auto buffer = std::make_unique<Buffer>();
  Random random(1);
  for (uint8_t& byte : buffer->bytes) byte = random.Next();
  return buffer;
}

// A frame the size of an MRC Write over SRv6.
TxFrame Prototype() {
  const EnvelopeWriter envelope({.source = IpAddress::FromV4(0x0a000001),
                                 .destination = IpAddress::FromV4(0x0a000002),
                                 .mode = EvMode::kSrv6,
                                 .udp_port = kDefaultUdpPort});
  TxFrame frame{};
  envelope.Start(frame, {}, 0,
                 mrc::Bth::kSize + mrc::WriteHeader::SizeFor(mrc::Opcode::kWriteMiddle, true));
  frame.payload_size = kMaxPathMtu;
  return frame;
}

// Extends a header's ICRC over a payload, as ExtendIcrc does.
using PayloadIcrc = uint32_t (*)(uint32_t icrc, Bytes payload, ptrdiff_t lead);

uint32_t LibraryIcrc(uint32_t icrc, Bytes payload, ptrdiff_t /*lead*/) {
  return crc32_gzip_refl(icrc, payload.data(), payload.size());
}

absl::StatusOr<std::unique_ptr<Port>> Join(const std::string& socket, int cpu) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(cpu, &cpus);
  if (sched_setaffinity(0, sizeof cpus, &cpus) != 0) {
    return absl::InvalidArgumentError(absl::StrCat("cannot run on CPU ", cpu, "; see --cpus"));
  }
  ASSIGN_OR_RETURN(auto ports, Port::OpenAll({"memif:" + socket}, {}));
  const Nanos deadline = MonotonicNow() + kPatience;
  while (!ports[0]->HasLink(MonotonicNow())) {
    if (MonotonicNow() > deadline) return absl::UnavailableError("the other end never came");
    usleep(1000);
  }
  return std::move(ports[0]);
}

absl::Status Send(const std::string& socket, int cpu, PayloadIcrc extend,
                  const std::atomic<bool>& stop) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Port> port, Join(socket + ",role=client", cpu));
  const std::unique_ptr<Buffer> source = RandomBuffer();
  TxFrame frame = Prototype();
  std::array<rte_mbuf*, kBurst> burst{};
  for (size_t offset = 0; !stop.load(std::memory_order_relaxed);) {
    for (size_t i = 0; i < kBurst; ++i, offset = (offset + kMaxPathMtu) % kBufferSize) {
      frame.payload = &source->bytes[offset];
      const uint32_t icrc = extend(frame.HeaderCrc(), frame.payload_bytes(), 2 * kMaxPathMtu);
      burst[i] = port->chains().Borrow(i, frame, icrc);
    }
    for (size_t sent = 0; sent < kBurst && !stop.load(std::memory_order_relaxed);) {
      sent += rte_eth_tx_burst(port->id(), 0, &burst[sent], kBurst - sent);
    }
  }
  return absl::OkStatus();
}

class Receiver {
 public:
  Receiver(uint16_t port, PayloadIcrc extend) : extend_(extend), port_(port) {}

  // Returns the payload rate in Gb/s.
  double ReceiveFor(Nanos duration) {
    const uint64_t before = bytes_;
    const Nanos start = MonotonicNow();
    Nanos now = start;
    for (; now - start < duration; now = MonotonicNow()) {
      std::array<rte_mbuf*, kBurst> burst;
      const size_t count = rte_eth_rx_burst(port_, 0, burst.data(), burst.size());
      for (size_t i = 0; i < count; ++i) Place(burst[i], burst[std::min(i + 1, count - 1)]);
      rte_pktmbuf_free_bulk(burst.data(), count);
    }
    return 8.0 * (bytes_ - before) / (now - start);
  }

  absl::Status Verify() const {
    if (bad_crcs_ != 0) return absl::DataLossError(absl::StrCat(bad_crcs_, " CRCs were wrong"));
    if (target_->bytes == RandomBuffer()->bytes) return absl::OkStatus();
    return absl::DataLossError("the buffer did not arrive whole");
  }

 private:
  void Place(const rte_mbuf* mbuf, const rte_mbuf* next) {
    const uint8_t* frame = rte_pktmbuf_mtod(mbuf, const uint8_t*);
    const uint8_t* icrc = frame + mbuf->data_len - kIcrcSize;
    const Bytes payload(frame + layout_.header_size, icrc);
    const uint32_t of_headers = Icrc({frame + layout_.ip_offset, payload.data()});
    const ptrdiff_t lead = LeadTo(ethdev::BytesOf(next), ethdev::BytesOf(mbuf));
    if (extend_(of_headers, payload, lead) != LoadIcrc(icrc)) ++bad_crcs_;
    std::memcpy(&target_->bytes[bytes_ % kBufferSize], payload.data(), payload.size());
    bytes_ += kMaxPathMtu;
  }

  const TxFrame layout_ = Prototype();
  const std::unique_ptr<Buffer> target_ = std::make_unique<Buffer>();
  uint64_t bytes_ = 0;
  uint64_t bad_crcs_ = 0;
  const PayloadIcrc extend_;
  const uint16_t port_;
};

int Report(const absl::Status& status) {
  if (!status.ok()) std::cerr << "bare_memif: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

absl::Status Measure(double seconds, const std::vector<int>& cpus, PayloadIcrc extend) {
  ASSIGN_OR_RETURN(const std::filesystem::path directory, UserDirectory());
  const std::string socket = directory / absl::StrCat("bare_memif.", getpid());
  void* shared = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t sender = shared == MAP_FAILED ? -1 : fork();
  if (sender < 0) return absl::ResourceExhaustedError("cannot start the sender");
  auto& stop = *static_cast<std::atomic<bool>*>(shared);
  if (sender == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(Report(Send(socket, cpus[1], extend, stop)));
  }

  // The receiver is the server, as it is when ib_write_bw's server starts first.
  ASSIGN_OR_RETURN(const std::unique_ptr<Port> port, Join(socket + ",role=server", cpus[0]));
  Receiver receiver(port->id(), extend);
  for (Nanos waited = 0; waited < kPatience && receiver.ReceiveFor(kWarmUp) == 0;)
    waited += kWarmUp;
  receiver.ReceiveFor(kWarmUp);
  const double gbps = receiver.ReceiveFor(seconds * kSecond);
  stop = true;
  waitpid(sender, nullptr, 0);
  RETURN_IF_ERROR(receiver.Verify());
  std::printf("%.2f Gb/s\n", gbps);
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  CLI::App app("The payload rate of bare DPDK memif, copying and checksumming as a NIC must.");
  double seconds = 0.5;
  std::vector<int> cpus = {0, 1};
  bool own_crc = false;
  app.add_flag("--own-crc", own_crc, "Use the NIC's CRC routine in place of ISA-L's");
  app.add_option("--seconds", seconds, "How long to measure")
      ->check(CLI::Range(0.01, 3600.0))
      ->capture_default_str();
  app.add_option("--cpus", cpus, "The receiver's CPU and the sender's")
      ->delimiter(',')
      ->expected(2)
      ->check(CLI::Range(0, CPU_SETSIZE - 1))
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  return Report(Measure(seconds, cpus, own_crc ? ExtendIcrc : LibraryIcrc));
}

}  // namespace
}  // namespace spraynic

int main(int argc, char** argv) {
  try {
    return spraynic::Main(argc, argv);
  } catch (const std::exception& error) {
    return spraynic::Report(absl::InternalError(error.what()));
  }
}
