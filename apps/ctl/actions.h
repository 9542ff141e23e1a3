// What each subcommand does.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "apps/ctl/controller.h"

namespace spraynic::ctl {

// Each subcommand fills the part that it has arguments for.
struct Request {
  bool json = false;
  uint64_t id = 0;
  std::string word;                // A kind of profile, a format or an address.
  std::vector<std::string> items;  // Widths, EVs, settings or ports.
  bool allow = false;

  uint64_t format_id = 0;
  std::vector<std::string> fields;
  uint32_t count = 0;
  uint32_t min_active = 0;
  uint16_t port_step = 0;
  bool no_congestion_control = false;
  double timeout_ms = 100;
};

// changes.cc
absl::Status CreateFormat(Controller& controller, const Request& request);
absl::Status CreateEvProfile(Controller& controller, const Request& request);
absl::Status CreateCcProfile(Controller& controller, const Request& request);
absl::Status Delete(Controller& controller, const Request& request);
absl::Status Tune(Controller& controller, const Request& request);
absl::Status AdmitEvs(Controller& controller, const Request& request);
absl::Status AdmitPorts(Controller& controller, const Request& request);
absl::Status Replace(Controller& controller, const Request& request);

// reports.cc
absl::Status List(Controller& controller, const Request& request);
absl::Status Show(Controller& controller, const Request& request);
absl::Status Probe(Controller& controller, const Request& request);
absl::Status Watch(Controller& controller, const Request& request);

}  // namespace spraynic::ctl
