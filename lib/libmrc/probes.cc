// A controller's endpoint operations.
#include <mrc_ctl.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/control/ev_values.h"
#include "lib/libmrc/context.h"

namespace spraynic::libmrc {
namespace {

constexpr int kMaxBatch = 4096;
constexpr uint8_t kMaxDscp = 63;
constexpr auto kCheckInterval = std::chrono::microseconds(20);
// Requests go a few at a time, so that a large batch does not overflow a queue.
constexpr size_t kRequestsPerCheck = 32;

absl::Status Check(const mrc_ctl_ep_req& request, const DriverInfo& link) {
  const control::EvLayout layout{control::FormatFor(request.ev_fmt_mode, request.req_ev)};
  RETURN_IF_ERROR(control::CheckFormat(layout.format));
  RETURN_IF_ERROR(control::CheckEv(layout, request.req_ev, link.port_count));
  const IpAddress source = IpAddress::FromV6(request.sgid.raw);
  const IpAddress target = IpAddress::FromV6(request.dgid.raw);
  if (std::ranges::any_of(link.addresses, [&](const IpAddress& own) {
        return own.is_v4() == target.is_v4() && (source == own || source == IpAddress());
      })) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the source must be a GID of this device, of the same family as ", target.ToString()));
}

class Batch {
 public:
  Batch(Device& device, mrc_ctl_ep_op_type type, uint8_t dscp,
        std::span<const mrc_ctl_ep_req> requests)
      : device_(device), type_(type), dscp_(dscp), requests_(requests) {}
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() {
    const Device::Access nic = device_.Lock();
    for (const uint16_t id : ids_) nic->endpoint().EndProbe(id);
  }

  // Sends more if there are any, and returns the responses so far, in order of arrival.
  std::vector<mrc_ctl_ep_rsp> Step() {
    const Device::Access nic = device_.Lock();
    for (size_t turn = 0; turn < kRequestsPerCheck && !all_sent(); ++turn) SendNext(*nic);
    nic->Poll(MonotonicNow());

    std::vector<std::pair<Nanos, mrc_ctl_ep_rsp>> answers;
    for (size_t index = 0; index < ids_.size(); ++index) {
      if (const auto answer = nic->endpoint().AnswerTo(ids_[index])) {
        answers.push_back({answer->arrival,
                           {.req_id = requests_[index].req_id,
                            .port = static_cast<uint8_t>(answer->port + 1),
                            .rtt = static_cast<unsigned>(answer->rtt),
                            .adj_svc_time = nic->mrc_defaults().peer.service_time}});
      }
    }
    std::ranges::sort(answers, {}, [](const auto& answer) { return answer.first; });
    std::vector<mrc_ctl_ep_rsp> responses(answers.size());
    std::ranges::transform(answers, responses.begin(),
                           [](const auto& each) { return each.second; });
    return responses;
  }

  bool all_sent() const { return ids_.size() == requests_.size(); }

 private:
  void SendNext(Nic& nic) {
    const mrc_ctl_ep_req& request = requests_[ids_.size()];
    const control::FormatRecord format = control::FormatFor(request.ev_fmt_mode, request.req_ev);
    mrc::EndpointRequest header{.op = mrc::EndpointOp::kEvProbe};
    if (type_ == MRC_CTL_EP_OP_PORT_STATUS_UPDATE) {
      header = {mrc::EndpointOp::kPortStatus, request.op.port_status_update.port_status >> 1};
    }
    ids_.push_back(nic.endpoint().StartRequest(
        IpAddress::FromV6(request.dgid.raw), control::ModeOf(format), header,
        control::PathOf(format, request.req_ev, 0), dscp_, MonotonicNow()));
  }

  Device& device_;
  const mrc_ctl_ep_op_type type_;
  const uint8_t dscp_;
  const std::span<const mrc_ctl_ep_req> requests_;
  std::vector<uint16_t> ids_;  // On the wire, of those that have been sent.
};

std::vector<mrc_ctl_ep_rsp> Await(Batch& batch, size_t expected, Nanos timeout) {
  for (Nanos until = kNever;; std::this_thread::sleep_for(kCheckInterval)) {
    // Read first, so that an answer which came while this thread was not running still counts.
    const bool last_look = MonotonicNow() >= until;
    std::vector<mrc_ctl_ep_rsp> responses = batch.Step();
    if (responses.size() == expected || last_look) return responses;
    if (batch.all_sent()) until = std::min(until, MonotonicNow() + timeout);
  }
}

}  // namespace

extern "C" int mrc_ctl_ep_batch_send_wait(mrc_context* mrc_ctx, uint8_t req_tc,
                                          mrc_ctl_ep_op_type op_type, mrc_ctl_ep_req* req,
                                          int num_req, uint32_t rsp_timeout, mrc_ctl_ep_rsp* rsp,
                                          int* num_rsp) {
  Give(num_rsp, 0);
  return Attempt(__func__, [&] {
    RETURN_IF_ERROR(mrc_ctx->verbs.CheckOwned());
    if (req == nullptr || rsp == nullptr || num_req < 1 || num_req > kMaxBatch) {
      return absl::InvalidArgumentError(
          absl::StrCat("it takes 1 to ", kMaxBatch, " requests, and room for their responses"));
    }
    if (req_tc > kMaxDscp || op_type > MRC_CTL_EP_OP_PORT_STATUS_UPDATE) {
      return absl::InvalidArgumentError("the DSCP is more than 63, or the operation is unknown");
    }
    const std::span requests(req, num_req);
    Device& device = mrc_ctx->verbs.device();
    for (const mrc_ctl_ep_req& request : requests) RETURN_IF_ERROR(Check(request, device.link()));

    Batch batch(device, op_type, req_tc, requests);
    const std::vector<mrc_ctl_ep_rsp> responses = Await(batch, requests.size(), rsp_timeout);
    std::ranges::copy(responses, rsp);
    Give<int>(num_rsp, responses.size());
    return responses.size() == requests.size() ? absl::OkStatus() : absl::DeadlineExceededError("");
  });
}

}  // namespace spraynic::libmrc
