// Everything that the generator prints, as text and as JSON.
#pragma once

#include <string>

#include "apps/gen/generator.h"

namespace spraynic::gen {

std::string ConfigText(const Device& device, const Traffic& traffic);
std::string StatisticsText(const Statistics& statistics);
Json StatisticsJson(const Device& device, const Traffic& traffic, const Statistics& statistics);

// The listener's account of a session.
std::string ReceivedText(const Device& device, const ReceiveTotals& totals);
Json ReceivedJson(const Device& device, const ReceiveTotals& totals);

absl::StatusOr<std::string> QpTable(const Endpoint& endpoint);
std::string EvTable(ibv_qp* qp);

}  // namespace spraynic::gen
