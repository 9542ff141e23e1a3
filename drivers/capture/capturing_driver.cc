// The capture module: a driver that records what passes through another.
#include <array>
#include <chrono>
#include <cstring>
#include <deque>
#include <memory>
#include <utility>

#include "drivers/capture/pcap_writer.h"
#include "drivers/driver.h"
#include "drivers/module.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/wire/ip.h"

namespace spraynic {
namespace {

// What to add to a driver's time to get a timestamp. Virtual time is recorded as it is.
Nanos ClockOffset(const DriverInfo& info) {
  if (info.host_delay == 0) return 0;
  const std::chrono::nanoseconds wall = std::chrono::system_clock::now().time_since_epoch();
  return wall.count() - MonotonicNow();
}

class CapturingDriver final : public Driver {
 public:
  CapturingDriver(PcapWriter writer, std::unique_ptr<Driver> inner)
      : writer_(std::move(writer)),
        inner_(std::move(inner)),
        clock_offset_(ClockOffset(inner_->info())) {}

  size_t Receive(std::span<RxFrame> frames, Nanos now) override {
    const size_t count = inner_->Receive(frames, now);
    // Stamped with `now`, not the arrival, so that time never runs backwards in the file.
    for (const RxFrame& frame : frames.first(count))
      writer_.Write(frame.bytes, now + clock_offset_);
    return count;
  }

  void Release() override {
    inner_->Release();
    writer_.Flush();
  }

  uint32_t Backlog(NextHop next_hop, Nanos now) override { return inner_->Backlog(next_hop, now); }

  size_t Transmit(std::span<TxFrame> frames, Nanos now) override {
    size_t sealed = 0;
    for (TxFrame& frame : frames) {
      if (frame.sealed()) {
        if (sealed == ciphertexts_.size()) ciphertexts_.emplace_back();
        frame.SealInto(ciphertexts_[sealed++].data());
      }
      Record(frame, now);
    }
    return inner_->Transmit(frames, now);
  }

  void Flush() override {
    // The file first: once the peer has the frames, this process may be ended at any moment.
    writer_.Flush();
    inner_->Flush();
  }

  const DriverInfo& info() const override { return inner_->info(); }
  MacAddress PortMac(int port) const override { return inner_->PortMac(port); }
  Route RouteTo(const IpAddress& destination, uint32_t qpn) override {
    return inner_->RouteTo(destination, qpn);
  }
  PortMask LivePorts(Nanos now) override { return inner_->LivePorts(now); }
  TxRoom Room(NextHop next_hop, Nanos now) override { return inner_->Room(next_hop, now); }
  std::vector<SendRing> SendRings() override { return inner_->SendRings(); }
  Nanos PrepareToWait(Nanos now) override { return inner_->PrepareToWait(now); }
  void Wait(Nanos until) override { inner_->Wait(until); }
  void Interrupt() override { inner_->Interrupt(); }

 private:
  void Record(const TxFrame& frame, Nanos now) {
    frame.WriteTo(scratch_.data());
    // The next hop's address is for the inner driver to choose, and is not known yet.
    StoreRaw(&scratch_[ethernet::kDestination], MacAddress{});
    StoreRaw(&scratch_[ethernet::kSource], inner_->PortMac(frame.port));
    writer_.Write({scratch_.data(), frame.size()}, now + clock_offset_);
  }

  PcapWriter writer_;
  std::unique_ptr<Driver> inner_;
  Nanos clock_offset_;
  std::array<uint8_t, kMaxFrameSize> scratch_{};
  // So that the file has the very bytes that are sent.
  std::deque<std::array<uint8_t, kMaxFrameSize>> ciphertexts_;
};

absl::StatusOr<std::unique_ptr<Driver>> Capture(const std::string& path,
                                                std::unique_ptr<Driver> inner) {
  ASSIGN_OR_RETURN(PcapWriter writer, PcapWriter::Create(path));
  return std::make_unique<CapturingDriver>(std::move(writer), std::move(inner));
}

}  // namespace

SPRAYNIC_MODULE_ENTRY(Capture);

}  // namespace spraynic
