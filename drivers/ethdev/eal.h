// DPDK's environment, started inside a program that knows nothing of it.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "drivers/ethdev/port_spec.h"

namespace spraynic::ethdev {

// Whether any of the EAL arguments starts with any of `options`.
bool HasAny(const std::vector<std::string>& arguments, std::initializer_list<const char*> options);

// Starts EAL with `arguments` and whatever else `ports` need. DPDK can start only once in a
// process, so a later call just checks that it asks for nothing new.
absl::Status StartEal(const std::vector<std::string>& arguments, const std::vector<PortSpec>& ports,
                      int queue_count = 1);

// "cannot `action`", with what DPDK last logged or else the meaning of its error `code`.
absl::Status DpdkError(absl::string_view action, int code);
// The same for a call's result, which is good unless it is negative.
inline absl::Status DpdkResult(int result, absl::string_view action) {
  return result < 0 ? DpdkError(action, result) : absl::OkStatus();
}

// So that DpdkError does not quote the complaint of some earlier step.
void ForgetDpdkLog();

}  // namespace spraynic::ethdev
