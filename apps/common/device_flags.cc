#include "apps/common/device_flags.h"

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/runtime/options.h"

namespace spraynic {
namespace {

void Export(const DeviceOption& option, const std::vector<std::string>& values) {
  std::string text = absl::StrJoin(values, {&DeviceOption::kListSeparator, 1});
  DeviceOptions trial;
  if (const absl::Status status = option.Apply(text, trial); !status.ok()) {
    throw CLI::ValidationError(option.flag, std::string(status.message()));
  }
  if (option.kind == DeviceOption::Kind::kFile && !text.empty()) {
    text = std::filesystem::absolute(text);
  }
  setenv(option.variable, text.c_str(), 1);
}

}  // namespace

void AddDeviceFlags(CLI::App& app) {
  for (const DeviceOption& option : AllDeviceOptions()) {
    const auto export_values = [&option](const CLI::results_t& values) {
      Export(option, values);
      return true;
    };
    app.add_option(option.flag, export_values,
                   absl::StrCat(option.help, " [", option.variable, "]"))
        ->type_name(option.value_name)
        ->multi_option_policy(option.kind == DeviceOption::Kind::kList
                                  ? CLI::MultiOptionPolicy::TakeAll
                                  : CLI::MultiOptionPolicy::TakeLast)
        ->group("Device");
  }
}

}  // namespace spraynic
