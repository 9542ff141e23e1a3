#include "lib/control/subscriber.h"

#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"
#include "lib/control/ev_values.h"

namespace spraynic::control {

// One profile, claimed and kept up to date.
template <typename R>
class Subscriber::Subscription {
 public:
  using Record = R;

  struct Source {
    std::shared_ptr<Store> store;
    std::unique_ptr<Store::Claim> claim;
    Scope scope;
    uint64_t id;
    int host;
  };

  explicit Subscription(Source source) : source_(std::move(source)) {}
  virtual ~Subscription() = default;

  // If the record cannot be had, the last one stays in force.
  absl::Status Reload() {
    ASSIGN_OR_RETURN(auto next, source_.store->template Read<Record>(source_.scope, source_.id));
    if (next->state != MRC_CTL_PROFILE_ONLINE) {
      return absl::InvalidArgumentError(absl::StrCat(Record::kKind, " profile ", source_.id,
                                                     " is not ONLINE; see `spraynic ctl list`"));
    }
    const auto same_bytes = [](const void* a, const void* b) {
      return std::memcmp(a, b, sizeof(Record)) == 0;
    };
    if (record_ != nullptr && same_bytes(record_.get(), next.get())) return absl::OkStatus();
    record_ = std::move(next);
    Adopt(*record_);
    return absl::OkStatus();
  }

 protected:
  const Source& source() const { return source_; }
  const Record& record() const { return *record_; }

 private:
  virtual void Adopt(const Record& next) = 0;

  const Source source_;
  std::unique_ptr<Record> record_;
};

class Subscriber::EvSubscription final : public Subscription<EvRecord>, public mrc::EvProfile {
 public:
  using Subscription::Subscription;

  // The controller hears of the first QP to give an EV up, and of the last to take it back.
  void OnHealthChange(uint16_t number, bool bad) override {
    std::atomic<uint32_t>& qps = source().claim->bad_counts()[number];
    const uint32_t other_qps = bad ? qps.fetch_add(1) : qps.fetch_sub(1) - 1;
    if (other_qps != 0) return;
    const mrc_ctl_ev_state state = bad ? MRC_CTL_EV_ASSUMED_BAD : MRC_CTL_EV_GOOD;
    const EvRecord::Entry& entry = record().ev_array[number];
    if ((record().event_mask & state) == 0 || entry.denied) return;
    source().store->events().Add({.profile_id = source().id, .ev = entry.ev, .state = state},
                                 source().host);
  }

 private:
  void Adopt(const EvRecord& next) override {
    const bool derived = next.mode == MRC_CTL_EV_MODE_AUTO;
    std::vector<PathTable::Entry> entries;
    for (const EvRecord::Entry& entry : next.evs()) {
      const auto number = static_cast<uint16_t>(entries.size());
      const Path path = derived ? Path{.port = static_cast<uint8_t>(entry.ev.port - 1)}
                                : PathOf(next.layout.format, Expand(next.layout, entry.ev), number);
      entries.push_back({path, number, entry.denied});
    }
    if (next.has_format) mode = ModeOf(next.layout.format);
    min_active = next.min_active;
    table = std::make_shared<PathTable>(entries, derived);
  }
};

class Subscriber::CcSubscription final : public Subscription<CcRecord> {
 public:
  using Subscription::Subscription;

  const Nscc::Tuning& tuning() const { return tuning_; }

 private:
  void Adopt(const CcRecord& next) override {
    const mrc_ctl_cc_nscc_cfg& nscc = next.nscc;
    tuning_ = {.enabled = next.enabled,
               .quick_adapt = nscc.disable_qa == 0,
               .quick_adapt_gate = nscc.qa_gate,
               .quick_adapt_delay = nscc.qa_threshold,
               .base_rtt = nscc.base_rtt,
               .target_delay = nscc.target_delay,
               .growth_period = nscc.adjust_period_threshold,
               .growth_bytes = nscc.adjust_bytes_threshold,
               .max_window = nscc.max_cwnd,
               .eta = nscc.eta,
               .fair_increase = nscc.fi,
               .fast_increase = nscc.fi_scale,
               .gamma = nscc.gamma,
               .max_decrease = nscc.max_md_jump};
  }

  Nscc::Tuning tuning_;
};

Subscriber::Subscriber(std::shared_ptr<Store> store, int host)
    : Controller(store->generation()), store_(std::move(store)), host_(host) {}

template <typename T>
absl::StatusOr<std::shared_ptr<T>> Subscriber::Use(InUse<T>& in_use, uint64_t id) {
  using Record = T::Record;
  if (const auto found = in_use.find(id); found != in_use.end()) {
    if (std::shared_ptr<T> shared = found->second.lock()) return shared;
  }
  const auto exists = [&](Scope scope) {
    return std::ranges::binary_search(store_->Ids<Record>(scope), id);
  };
  const Scope scope = exists(host_) ? Scope(host_) : std::nullopt;
  if (id == 0 && !exists(scope)) return nullptr;
  // Claimed first, so that what is read next cannot be taken offline afterwards.
  ASSIGN_OR_RETURN(auto claim, store_->MakeClaim<Record>(scope, id));
  auto made = std::make_shared<T>(typename T::Source{store_, std::move(claim), scope, id, host_});
  RETURN_IF_ERROR(made->Reload());
  in_use[id] = made;
  return made;
}

absl::StatusOr<std::shared_ptr<mrc::EvProfile>> Subscriber::UseEvProfile(uint64_t id) {
  return Use(ev_profiles_, id);
}

absl::StatusOr<std::shared_ptr<const Nscc::Tuning>> Subscriber::UseCcProfile(uint64_t id) {
  ASSIGN_OR_RETURN(const std::shared_ptr<CcSubscription> profile, Use(cc_profiles_, id));
  if (profile == nullptr) return nullptr;
  return std::shared_ptr<const Nscc::Tuning>(profile, &profile->tuning());
}

PortMask Subscriber::Refresh() {
  absl::Status status;
  const auto reload = [&status](auto& in_use) {
    std::erase_if(in_use, [](const auto& entry) { return entry.second.expired(); });
    for (const auto& [id, known] : in_use) {
      if (const auto profile = known.lock()) status.Update(profile->Reload());
    }
  };
  reload(ev_profiles_);
  reload(cc_profiles_);

  PortMask disabled = 0;
  for (const Scope scope : {Scope(), Scope(host_)}) {
    const auto ports = store_->Read<PortRecord>(scope, 0);
    status.Update(ports.status());
    if (ports.ok()) disabled |= (*ports)->disabled;
  }
  if (!status.ok()) LogWarning(absl::StrCat("cannot follow the controller: ", status.message()));
  return disabled;
}

}  // namespace spraynic::control
