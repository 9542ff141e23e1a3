#include "drivers/capture/pcap_writer.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"

namespace spraynic {
namespace {

constexpr int kSnapLength = 65535;

// Null with errno set on failure, to EWOULDBLOCK if another writer has the file.
FILE* OpenExclusively(const std::string& path) {
  // Append mode, because nothing may be erased until the lock is held.
  FILE* file = std::fopen(path.c_str(), "ae");
  if (file == nullptr) return nullptr;
  const int fd = fileno(file);
  struct stat status{};
  if (flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &status) == 0 &&
      (!S_ISREG(status.st_mode) || ftruncate(fd, 0) == 0)) {
    return file;
  }
  const int error = errno;
  std::fclose(file);
  errno = error;
  return nullptr;
}

// a.pcap gives a.PID.pcap, then a.PID-2.pcap and so on for a process with several NICs.
std::string OtherName(std::filesystem::path path, int attempt) {
  const std::string serial = attempt == 1 ? "" : absl::StrCat("-", attempt);
  return path.replace_extension(absl::StrCat(getpid(), serial, path.extension().string()));
}

absl::Status CannotWrite(const std::string& path, const char* cause) {
  return absl::FailedPreconditionError(absl::StrCat("cannot write the capture ", path, ": ", cause,
                                                    "; name a file in a writable directory"));
}

}  // namespace

absl::StatusOr<PcapWriter> PcapWriter::Create(const std::string& path) {
  std::string chosen = path;
  FILE* file = OpenExclusively(chosen);
  for (int attempt = 1; file == nullptr && errno == EWOULDBLOCK; ++attempt) {
    chosen = OtherName(path, attempt);
    file = OpenExclusively(chosen);
  }
  if (file == nullptr) return CannotWrite(chosen, std::strerror(errno));
  if (chosen != path) {
    LogWarning(absl::StrCat("another capture is writing ", path, ", so this one goes to ", chosen));
  }

  const std::unique_ptr<pcap_t, decltype(&pcap_close)> format(
      pcap_open_dead_with_tstamp_precision(DLT_EN10MB, kSnapLength, PCAP_TSTAMP_PRECISION_NANO),
      pcap_close);
  pcap_dumper_t* dumper = pcap_dump_fopen(format.get(), file);
  if (dumper == nullptr) return CannotWrite(chosen, pcap_geterr(format.get()));
  PcapWriter writer(chosen, dumper);
  if (pcap_dump_flush(dumper) != 0) return CannotWrite(chosen, std::strerror(errno));
  return writer;
}

void PcapWriter::Write(Bytes frame, Nanos time) {
  if (dumper_ == nullptr) return;
  const auto size = static_cast<uint32_t>(frame.size());
  // At nanosecond precision, libpcap takes tv_usec as nanoseconds.
  const pcap_pkthdr header{
      .ts = {.tv_sec = time / kSecond, .tv_usec = time % kSecond}, .caplen = size, .len = size};
  pcap_dump(reinterpret_cast<u_char*>(dumper_.get()), &header, frame.data());
  unflushed_ = true;
}

void PcapWriter::Flush() {
  if (!std::exchange(unflushed_, false) || dumper_ == nullptr) return;
  if (pcap_dump_flush(dumper_.get()) == 0 && std::ferror(pcap_dump_file(dumper_.get())) == 0) {
    return;
  }
  LogError(absl::StrCat("the capture ", path_, " ends here: ", std::strerror(errno)));
  dumper_.reset();
}

}  // namespace spraynic
