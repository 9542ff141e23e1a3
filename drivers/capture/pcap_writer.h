// A pcap file of Ethernet frames with nanosecond timestamps.
#pragma once

#include <pcap/pcap.h>

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "lib/base/bytes.h"
#include "lib/base/nanos.h"

namespace spraynic {

class PcapWriter {
 public:
  // Replaces `path`, unless another writer has it; then the process id goes before the extension.
  static absl::StatusOr<PcapWriter> Create(const std::string& path);

  void Write(Bytes frame, Nanos time);

  // Hands what was written to the kernel. The first error is logged, and ends the capture.
  void Flush();

 private:
  PcapWriter(std::string path, pcap_dumper_t* dumper)
      : path_(std::move(path)), dumper_(dumper, pcap_dump_close) {}

  std::string path_;
  std::unique_ptr<pcap_dumper_t, decltype(&pcap_dump_close)> dumper_;
  bool unflushed_ = false;
};

}  // namespace spraynic
