#include "lib/provider/completions.h"

#include <algorithm>
#include <utility>

namespace spraynic::provider {
namespace {

// Programs ask for far smaller queues than they fill.
constexpr size_t kLeastLimit = 1 << 16;

// 0 for a format that does not exist.
size_t EntrySize(fi_cq_format& format) {
  switch (format) {
    case FI_CQ_FORMAT_UNSPEC:
      format = FI_CQ_FORMAT_CONTEXT;
      [[fallthrough]];
    case FI_CQ_FORMAT_CONTEXT:
      return sizeof(fi_cq_entry);
    case FI_CQ_FORMAT_MSG:
      return sizeof(fi_cq_msg_entry);
    case FI_CQ_FORMAT_DATA:
      return sizeof(fi_cq_data_entry);
    case FI_CQ_FORMAT_TAGGED:
      return sizeof(fi_cq_tagged_entry);
    default:
      return 0;
  }
}

// For fi_trywait.
bool ArmIf(const FiDomain& domain, Wakeup& wakeup, absl::FunctionRef<bool()> idle) {
  return domain.Locked([&](const Device::Access& /*nic*/) {
    wakeup.ArmDescriptor();
    return idle();
  }) > 0;
}

using Cq = FiCompletionQueue;

// A threshold is only a hint, and a blocking read returns as soon as there is anything.
fi_ops_cq queue_operations = {
    .size = sizeof(fi_ops_cq),
    .read = [](fid_cq* cq, void* out,
               size_t count) { return Cq::Of(cq).Read(out, count, nullptr); },
    .readfrom = [](fid_cq* cq, void* out, size_t count,
                   fi_addr_t* sources) { return Cq::Of(cq).Read(out, count, sources); },
    .readerr = [](fid_cq* cq, fi_cq_err_entry* out,
                  uint64_t /*flags*/) { return Cq::Of(cq).ReadError(*out); },
    .sread = [](fid_cq* cq, void* out, size_t count, const void* /*threshold*/,
                int timeout) { return Cq::Of(cq).ReadOrWait(out, count, nullptr, timeout); },
    .sreadfrom = [](fid_cq* cq, void* out, size_t count, fi_addr_t* sources,
                    const void* /*threshold*/,
                    int timeout) { return Cq::Of(cq).ReadOrWait(out, count, sources, timeout); },
    .signal = [](fid_cq* cq) { return Cq::Of(cq).Interrupt(); },
    .strerror = [](fid_cq* /*cq*/, int code, const void* /*data*/, char* text,
                   size_t room) { return DescribeReturnCode(code, text, room); }};

template <auto kMethod, FiCounter::Tally kTally, typename... Arguments>
auto OnTally(fid_cntr* counter, Arguments... arguments) {
  return (FiCounter::Of(counter).*kMethod)(kTally, arguments...);
}

fi_ops_cntr counter_operations = {
    .size = sizeof(fi_ops_cntr),
    .read = OnTally<&FiCounter::Read, FiCounter::kSuccesses>,
    .readerr = OnTally<&FiCounter::Read, FiCounter::kErrors>,
    .add = OnTally<&FiCounter::Add, FiCounter::kSuccesses, uint64_t>,
    .set = OnTally<&FiCounter::Set, FiCounter::kSuccesses, uint64_t>,
    .wait = [](fid_cntr* counter, uint64_t threshold,
               int timeout) { return FiCounter::Of(counter).Wait(threshold, timeout); },
    .adderr = OnTally<&FiCounter::Add, FiCounter::kErrors, uint64_t>,
    .seterr = OnTally<&FiCounter::Set, FiCounter::kErrors, uint64_t>};

}  // namespace

FiCompletionQueue::FiCompletionQueue(FiDomain& domain, fi_cq_attr& attributes)
    : domain_(domain.Hold()),
      entry_size_(EntrySize(attributes.format)),
      limit_(std::max(attributes.size, kLeastLimit)),
      wakeup_(attributes.wait_obj) {
  ops = &queue_operations;
}

int FiCompletionQueue::Start() {
  if (entry_size_ == 0) return Refuse("fi_cq_open", FI_EINVAL, "there is no such format");
  return wakeup_.Open("fi_cq_open");
}

void FiCompletionQueue::PushError(const fi_cq_err_entry& entry) {
  errors_.push_back({entry, taken_ + entries_.size()});
  wakeup_.Notify();
}

ssize_t FiCompletionQueue::Take(void* out, size_t count, fi_addr_t* sources) {
  const size_t ready = errors_.empty() ? entries_.size() : errors_.front().after - taken_;
  if (ready == 0) return errors_.empty() ? -FI_EAGAIN : -FI_EAVAIL;
  count = std::min(count, ready);
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(static_cast<char*>(out) + i * entry_size_, &entries_.front().fields, entry_size_);
    if (sources != nullptr) sources[i] = entries_.front().source;
    entries_.pop_front();
  }
  taken_ += count;
  return count;
}

ssize_t FiCompletionQueue::Read(void* out, size_t count, fi_addr_t* sources) {
  return domain_->Poll([&] { return count != 0 && entries_.size() >= count; },
                       [&] { return Take(out, count, sources); });
}

// A signal ends every wait that has begun, or else the next.
ssize_t FiCompletionQueue::ReadOrWait(void* out, size_t count, fi_addr_t* sources, int timeout) {
  std::optional<uint64_t> known;
  const ssize_t result = domain_->Await(wakeup_, timeout, [&] {
    if (!known) known = signals_seen_;
    const ssize_t taken = Take(out, count, sources);
    if (taken != -FI_EAGAIN || signals_ == known) return taken;
    signals_seen_ = signals_;
    return ssize_t{-FI_EINTR};
  });
  return result == -FI_EINTR ? -FI_EAGAIN : result;
}

ssize_t FiCompletionQueue::ReadError(fi_cq_err_entry& out) {
  return domain_->Locked([&](const Device::Access& /*nic*/) {
    if (errors_.empty()) return -FI_EAGAIN;
    CopyErrorEntry(errors_.front().fields, domain_->fabric(), out);
    errors_.pop_front();
    return 1;
  });
}

int FiCompletionQueue::Interrupt() {
  return domain_->Locked([&](const Device::Access& /*nic*/) {
    ++signals_;
    wakeup_.Notify();
    return 0;
  });
}

bool FiCompletionQueue::PrepareToBlock() {
  return ArmIf(*domain_, wakeup_, [&] { return entries_.empty() && errors_.empty(); });
}

FiCounter::FiCounter(FiDomain& domain, fi_wait_obj wait) : domain_(domain.Hold()), wakeup_(wait) {
  ops = &counter_operations;
}

uint64_t FiCounter::Read(Tally tally) {
  uint64_t value = 0;
  domain_->Poll([] { return false; },
                [&] {
                  value = values_[tally];
                  if (tally == kErrors) errors_seen_ = value;
                  return std::exchange(unread_, false) ? 0 : -FI_EAGAIN;
                });
  return value;
}

int FiCounter::Add(Tally tally, uint64_t amount) {
  return domain_->Locked([&](const Device::Access& /*nic*/) {
    Count(tally, amount);
    return 0;
  });
}

int FiCounter::Set(Tally tally, uint64_t value) {
  return domain_->Locked([&](const Device::Access& /*nic*/) {
    Count(tally, value - values_[tally]);
    if (tally == kErrors) errors_seen_ = std::min(errors_seen_, value);
    return 0;
  });
}

// The helper thread may count an error just before the call, so any that is new ends the wait.
int FiCounter::Wait(uint64_t threshold, int timeout) {
  std::optional<uint64_t> known;
  const ssize_t result = domain_->Await(wakeup_, timeout, [&] {
    if (!known) known = errors_seen_;
    unread_ = false;
    if (values_[kSuccesses] >= threshold) return 0;
    errors_seen_ = values_[kErrors];
    return errors_seen_ != known ? -FI_EAVAIL : -FI_EAGAIN;
  });
  return result == -FI_EAGAIN ? -FI_ETIMEDOUT : result;
}

bool FiCounter::PrepareToBlock() {
  return ArmIf(*domain_, wakeup_, [&] { return !std::exchange(unread_, false); });
}

}  // namespace spraynic::provider
