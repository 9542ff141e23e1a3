#include "apps/gen/generator.h"

#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace spraynic::gen {
namespace {

constexpr const char* kRetransmits = "tx_retransmits";

absl::Status Malformed(const Json::exception& error) {
  return absl::InvalidArgumentError(absl::StrCat("malformed reply from the peer: ", error.what()));
}

}  // namespace

Generator::Generator(const Device& device, Channel& channel)
    : device_(device),
      channel_(channel),
      planes_at_clear_(QueryAll(spraynic_query_planes, device.context.get())) {}

absl::StatusOr<Json> Generator::Ask(const Json& request) {
  // After one lost reply, later ones could not be matched with their requests.
  if (channel_status_.ok()) channel_status_ = channel_.Send(request);
  RETURN_IF_ERROR(channel_status_);
  absl::StatusOr<Json> reply = channel_.Receive();
  channel_status_ = reply.status();
  if (!reply.ok() || !reply->contains("error")) return reply;
  const Json& error = reply->at("error");
  return absl::UnknownError("receiver: " +
                            (error.is_string() ? error.get<std::string>() : error.dump()));
}

absl::Status Generator::Connect(const Traffic& traffic, uint64_t seed) try {
  endpoint_.reset();
  ASSIGN_OR_RETURN(std::unique_ptr<Endpoint> endpoint, Endpoint::Create(device_, traffic));
  Json request = {{"request", "connect"}, {"seed", seed}, {"endpoint", endpoint->Describe()}};
  for (const Setting& setting : Settings()) {
    request["traffic"][setting.name] = setting.format(traffic);
  }
  ASSIGN_OR_RETURN(const Json reply, Ask(request));
  RETURN_IF_ERROR(endpoint->Connect(reply.at("endpoint")));
  endpoint_ = std::move(endpoint);
  return absl::OkStatus();
} catch (const Json::exception& error) {
  return Malformed(error);
}

absl::Status Generator::ConnectIdle(const Traffic& traffic) {
  RETURN_IF_ERROR(Connect(traffic, 0));
  return Ask({{"request", "stop"}, {"messages", 0}}).status();
}

absl::Status Generator::Start(const Traffic& traffic) {
  if (running()) return absl::FailedPreconditionError("traffic is already running");
  const uint64_t seed = std::random_device()();
  RETURN_IF_ERROR(Connect(traffic, seed));
  sender_.emplace(*endpoint_, seed, statistics_.sent);
  first_wrong_in_run_.clear();
  completed_at_last_check_ = 0;
  next_check_ = MonotonicNow() + kSecond;
  return absl::OkStatus();
}

absl::Status Generator::Advance() {
  if (!running()) return absl::OkStatus();
  absl::Status status = sender_->RunUntil(MonotonicNow() + kMillisecond);
  if (status.ok()) status = CheckOnPeer();
  return status.ok() && !sender_->Finished() ? status : EndRun(status);
}

absl::Status Generator::Stop() {
  if (running()) sender_->Drain();
  while (running()) RETURN_IF_ERROR(Advance());
  return absl::OkStatus();
}

// A sender that waits for credits has no request in flight whose failure would reveal a dead peer.
// So after a second with no completion, it asks.
absl::Status Generator::CheckOnPeer() {
  const Nanos now = MonotonicNow();
  if (now < next_check_) return absl::OkStatus();
  next_check_ = now + kSecond;
  const uint64_t before = std::exchange(completed_at_last_check_, sender_->completed());
  return before == sender_->completed() ? Tally() : absl::OkStatus();
}

absl::Status Generator::EndRun(absl::Status status) {
  status.Update(Ask({{"request", "stop"}, {"messages", sender_->completed()}}).status());
  status.Update(Tally());
  statistics_.failed_requests += sender_->in_flight();
  statistics_.failed_runs += status.ok() ? 0 : 1;
  sender_.reset();
  if (!first_wrong_in_run_.empty()) status.Update(absl::DataLossError(first_wrong_in_run_));
  return status;
}

void Generator::AddFindings(const ReceiveTotals& news) {
  statistics_.received.Add(news);
  if (first_wrong_in_run_.empty()) first_wrong_in_run_ = news.first_wrong;
}

absl::Status Generator::Tally() try {
  AddFindings(sender_->TakeFindings());
  ASSIGN_OR_RETURN(const Json reply, Ask({{"request", "tally"}}));
  AddFindings(nlohmann::json(reply).get<ReceiveTotals>());
  return absl::OkStatus();
} catch (const Json::exception& error) {
  return Malformed(error);
}

Statistics Generator::Collect() {
  // A failure here recurs when the run ends, which reports it.
  if (running()) Tally().IgnoreError();
  Statistics now = statistics_;
  now.retransmits = device_.Counter(kRetransmits) - retransmits_at_clear_;
  now.planes = QueryAll(spraynic_query_planes, device_.context.get());
  for (size_t plane = 0; plane < now.planes.size(); ++plane) {
    for (const auto field : {&spraynic_plane::tx_frames, &spraynic_plane::tx_bytes,
                             &spraynic_plane::rx_frames, &spraynic_plane::rx_bytes}) {
      now.planes[plane].*field -= planes_at_clear_.at(plane).*field;
    }
  }
  return now;
}

void Generator::Clear() {
  if (running()) Tally().IgnoreError();
  statistics_ = {};
  retransmits_at_clear_ = device_.Counter(kRetransmits);
  planes_at_clear_ = QueryAll(spraynic_query_planes, device_.context.get());
}

}  // namespace spraynic::gen
