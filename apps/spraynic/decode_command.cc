// spraynic decode: shows the frames of a capture.
#include <pcap/pcap.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "apps/spraynic/commands.h"
#include "apps/spraynic/frame_fields.h"
#include "lib/base/status.h"
#include "lib/keys/key_file.h"

namespace spraynic {
namespace {

using Capture = std::unique_ptr<pcap_t, decltype(&pcap_close)>;

struct DecodeOptions {
  std::string path;
  bool json = false;
  std::string key_file;
  FrameReading reading;
};

// What a readable line shows, of the fields that a frame has and that are not false.
constexpr const char* kSummaryFields[] = {"qpn",
                                          "source_qpn",
                                          "psn",
                                          "source_pdc",
                                          "destination_pdc",
                                          "syn",
                                          "ack_psn",
                                          "return_code",
                                          "message_id",
                                          "message_offset",
                                          "tss_counter",
                                          "message_length",
                                          "msn",
                                          "payload_length",
                                          "immediate",
                                          "syndrome",
                                          "cumulative_psn",
                                          "bitmap_offset",
                                          "bitmap",
                                          "answers_probe",
                                          "reason",
                                          "nack_psn",
                                          "probe_id",
                                          "operation",
                                          "port_mask",
                                          "retransmission",
                                          "trimmed",
                                          "entropy",
                                          "srv6_dst",
                                          "dscp",
                                          "ecn",
                                          "length",
                                          "captured_length"};

absl::StatusOr<Capture> OpenCapture(const std::string& path) {
  FILE* file = path == "-" ? stdin : std::fopen(path.c_str(), "re");
  if (file == nullptr) {
    return absl::NotFoundError(absl::StrCat("cannot open ", path, ": ", std::strerror(errno)));
  }
  char error[PCAP_ERRBUF_SIZE] = "";
  Capture capture(pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, error),
                  pcap_close);
  if (capture == nullptr) {
    std::fclose(file);
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is not a pcap or pcapng file (", error, ")"));
  }
  if (const int link = pcap_datalink(capture.get()); link != DLT_EN10MB) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " holds ", pcap_datalink_val_to_description_or_dlt(link),
                     " frames, not Ethernet; capture on one Ethernet interface"));
  }
  return capture;
}

std::string Text(const Fields& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string Summary(const Fields& fields) {
  std::string line = absl::StrCat(Text(fields["frame"]), " ", Text(fields["time"]));
  if (fields.contains("src")) {
    absl::StrAppend(&line, " ", Text(fields["src"]), " > ", Text(fields["dst"]));
  }
  absl::StrAppend(&line, " ", Text(fields["protocol"]));
  if (!fields["opcode"].is_null()) absl::StrAppend(&line, " ", Text(fields["opcode"]));
  for (const char* name : kSummaryFields) {
    const auto value = fields.find(name);
    if (value == fields.end() || value->is_null() || *value == false) continue;
    absl::StrAppend(&line, " ", name, value->is_boolean() ? "" : "=" + Text(*value));
  }
  if (fields["crc_ok"] == false) line += fields["protocol"] == "uet" ? " BAD_CRC" : " BAD_ICRC";
  if (!fields.value("authentic", true)) line += " NOT_AUTHENTIC";
  return line;
}

// A capture may be older than a rotation, so both keys serve, whatever the time.
absl::StatusOr<std::unique_ptr<tss::Observer>> ObserverWith(const std::string& key_file) {
  if (key_file.empty()) return nullptr;
  ASSIGN_OR_RETURN(const tss::KeyFile keys, tss::KeyFile::Read(key_file));
  ASSIGN_OR_RETURN(const tss::Crypto* crypto, tss::LoadCrypto());
  return crypto->Observe(keys.set);
}

absl::Status Decode(DecodeOptions options) {
  ASSIGN_OR_RETURN(const std::unique_ptr<tss::Observer> observer, ObserverWith(options.key_file));
  options.reading.observer = observer.get();
  ASSIGN_OR_RETURN(const Capture capture, OpenCapture(options.path));
  pcap_pkthdr* header = nullptr;
  const u_char* bytes = nullptr;
  uint64_t count = 0;
  int result = 0;
  while (std::cout && (result = pcap_next_ex(capture.get(), &header, &bytes)) == 1) {
    Fields fields = {{"frame", ++count},
                     {"time", absl::StrFormat("%d.%09d", header->ts.tv_sec, header->ts.tv_usec)},
                     {"length", header->len}};
    if (header->caplen != header->len) fields["captured_length"] = header->caplen;
    AddFrameFields({bytes, header->caplen}, options.reading, fields);
    std::cout << (options.json ? fields.dump() : Summary(fields)) << '\n';
  }
  if (!std::cout.flush()) return absl::UnavailableError("cannot write to standard output");
  if (result == PCAP_ERROR_BREAK) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(options.path, " is cut short or damaged after frame ",
                                          count, " (", pcap_geterr(capture.get()), ")"));
}

}  // namespace

void AddDecodeCommand(CLI::App& app) {
  auto options = std::make_shared<DecodeOptions>();
  CLI::App& command = *app.add_subcommand("decode", "Show the frames of a pcap or pcapng file");
  command.add_option("FILE", options->path, "The capture, or - for standard input")->required();
  command.add_flag("--json", options->json, "Print every field, as one JSON object per line");
  command
      .add_option("--udp-port", options->reading.udp_port,
                  "The UDP destination port of MRC and RoCEv2")
      ->check(CLI::Range(1, 65535))
      ->capture_default_str();
  command.add_option("--uet-port", options->reading.uet_port, "UET's UDP destination port")
      ->check(CLI::Range(1, 65535))
      ->capture_default_str();
  command.add_option("--uet-keys", options->key_file, "Decrypt UET with the keys in this file")
      ->type_name("FILE");
  OnCommand(command, [options] { return Decode(*options); });
}

}  // namespace spraynic
