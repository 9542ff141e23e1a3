#include "apps/gen/server.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace spraynic::gen {

absl::Status Server::Run() {
  absl::Status first_error;
  while (!quit_) {
    ASSIGN_OR_RETURN(const Json request, channel_.Receive());
    const absl::StatusOr<Json> reply = Answer(request);
    first_error.Update(reply.status());
    RETURN_IF_ERROR(channel_.Send(
        reply.ok() ? *reply : Json{{"error", std::string(reply.status().message())}}));
    if (!quit_) PollUntilRequest();
  }
  return first_error;
}

ReceiveTotals Server::Totals() const {
  ReceiveTotals totals = tallied_;
  totals.Add(untallied_);
  return totals;
}

void Server::PollUntilRequest() {
  while (!WaitForInput(channel_.fd(), receiver_ && run_status_.ok() ? 0 : kNever)) {
    const Nanos next_look = MonotonicNow() + kMillisecond;
    while (receiver_ && run_status_.ok() && MonotonicNow() < next_look) {
      run_status_ = receiver_->Poll();
    }
  }
}

absl::StatusOr<Json> Server::Answer(const Json& request) try {
  const std::string name = request.at("request");
  if (name == "connect") return Connect(request);
  if (name == "stop") return Stop(request.at("messages"));
  if (name == "tally") {
    if (receiver_) RETURN_IF_ERROR(run_status_);
    tallied_.Add(untallied_);
    return Json(nlohmann::json(std::exchange(untallied_, {})));
  }
  if (name == "hello") return Greet(request.value("transport", device_.transport));
  quit_ = name == "quit";
  if (quit_) return Json::object();
  return absl::InvalidArgumentError(absl::StrCat("unknown request '", name, "'"));
} catch (const Json::exception& error) {
  return absl::InvalidArgumentError(absl::StrCat("malformed request: ", error.what()));
}

absl::StatusOr<Json> Server::Greet(const std::string& transport) {
  if (transport == device_.transport) return Json::object();
  quit_ = true;
  return absl::FailedPreconditionError(absl::StrCat("the listener is on ", device_.transport,
                                                    " and the sender on ", transport,
                                                    "; give both the same --transport"));
}

absl::StatusOr<Json> Server::Connect(const Json& request) {
  receiver_.reset();
  endpoint_.reset();
  run_status_ = absl::OkStatus();
  Traffic traffic;
  for (const auto& [name, value] : request.at("traffic").items()) {
    RETURN_IF_ERROR(Set(traffic, name, value.get<std::string>()));
  }
  ASSIGN_OR_RETURN(endpoint_, Endpoint::Create(device_, traffic));
  RETURN_IF_ERROR(endpoint_->Connect(request.at("endpoint")));
  receiver_.emplace(*endpoint_, request.at("seed"), untallied_);
  return Json{{"endpoint", endpoint_->Describe()}};
}

absl::StatusOr<Json> Server::Stop(uint64_t messages) {
  if (!receiver_) return absl::FailedPreconditionError("there is no run to stop");
  const uint64_t due = endpoint_->traffic().UsesReceives() ? messages : 0;
  const Nanos deadline = MonotonicNow() + kAnswerTimeout / 2;
  absl::Status status = run_status_;
  while (status.ok() && receiver_->consumed() < due && MonotonicNow() < deadline) {
    status = receiver_->Poll();
  }
  const uint64_t consumed = receiver_->consumed();
  receiver_.reset();
  RETURN_IF_ERROR(status);
  if (consumed == due) return Json::object();
  return absl::DataLossError(absl::StrCat(due, " messages completed, but ", consumed, " arrived"));
}

}  // namespace spraynic::gen
