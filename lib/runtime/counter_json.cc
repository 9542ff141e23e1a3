#include "lib/runtime/counter_json.h"

#include <nlohmann/json.hpp>

namespace spraynic {

using Json = nlohmann::ordered_json;

std::string ToValidUtf8(const std::string& text) {
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::string ToJson(const CounterSnapshot& snapshot) {
  Json object = {{"pid", snapshot.pid},
                 {"program", snapshot.program},
                 {"queue", snapshot.queue},
                 {"description", snapshot.description},
                 {"addresses", snapshot.addresses}};
  for (size_t index = 0; index < kCounterCount; ++index) {
    object["counters"][CounterName(static_cast<Counter>(index))] = snapshot.counters[index];
  }
  for (const PlaneTraffic& plane : snapshot.planes) {
    object["planes"].push_back({{"tx_frames", plane.tx_frames},
                                {"tx_bytes", plane.tx_bytes},
                                {"rx_frames", plane.rx_frames},
                                {"rx_bytes", plane.rx_bytes}});
  }
  // A program's name need not be UTF-8.
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace spraynic
