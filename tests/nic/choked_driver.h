// A driver whose rings can be full for a while.
#pragma once

#include "drivers/driver.h"

namespace spraynic::testing {

class ChokedDriver final : public Driver {
 public:
  // The NIC has two ways to place payloads, and `frames_are_cached` chooses one.
  ChokedDriver(Driver& inner, bool frames_are_cached) : inner_(inner), info_(inner.info()) {
    info_.frames_are_cached = frames_are_cached;
  }

  // There is no room for data until then. Frames that go without asking may be lost too.
  void Choke(Nanos until, bool loses_frames) {
    full_until_ = until;
    loses_frames_ = loses_frames;
  }

  void CacheFrames() { info_.frames_are_cached = true; }
  void SetBacklog(uint32_t bytes) { backlog_ = bytes; }

  uint32_t Backlog(NextHop /*next_hop*/, Nanos /*now*/) override { return backlog_; }
  TxRoom Room(NextHop next_hop, Nanos now) override {
    return now < full_until_ ? TxRoom{.retry_at = full_until_} : inner_.Room(next_hop, now);
  }
  size_t Transmit(std::span<TxFrame> frames, Nanos now) override {
    return now < full_until_ && loses_frames_ ? frames.size() : inner_.Transmit(frames, now);
  }

  const DriverInfo& info() const override { return info_; }
  MacAddress PortMac(int port) const override { return inner_.PortMac(port); }
  Route RouteTo(const IpAddress& to, uint32_t qpn) override { return inner_.RouteTo(to, qpn); }
  PortMask LivePorts(Nanos now) override { return inner_.LivePorts(now); }
  size_t Receive(std::span<RxFrame> into, Nanos now) override { return inner_.Receive(into, now); }
  void Release() override { inner_.Release(); }
  void Flush() override { inner_.Flush(); }
  Nanos PrepareToWait(Nanos now) override { return inner_.PrepareToWait(now); }
  void Wait(Nanos until) override { inner_.Wait(until); }
  void Interrupt() override { inner_.Interrupt(); }

 private:
  Driver& inner_;
  DriverInfo info_;
  Nanos full_until_ = 0;
  uint32_t backlog_ = 0;
  bool loses_frames_ = false;
};

}  // namespace spraynic::testing
