#include "lib/base/counters.h"

namespace spraynic {
namespace {

struct Description {
  const char* name;
  const char* help;
};

constexpr std::array<Description, kCounterCount> kDescriptions = {{
#define SPRAYNIC_COUNTER_DESCRIPTION(id, name, help) {name, help},
    SPRAYNIC_COUNTERS(SPRAYNIC_COUNTER_DESCRIPTION)
#undef SPRAYNIC_COUNTER_DESCRIPTION
}};

}  // namespace

const char* CounterName(Counter counter) {
  return kDescriptions[static_cast<size_t>(counter)].name;
}

const char* CounterHelp(Counter counter) {
  return kDescriptions[static_cast<size_t>(counter)].help;
}

}  // namespace spraynic
