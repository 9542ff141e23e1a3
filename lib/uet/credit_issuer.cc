#include "lib/uet/credit_issuer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "lib/transport/nscc.h"

namespace spraynic::uet {
namespace {

constexpr uint32_t kPacketsPerGrant = 4;

std::shared_ptr<CreditAccount> AccountOf(const Link& link, uint8_t ccc_id) {
  absl::erase_if(link.peer.accounts, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<CreditAccount>& known =
      link.peer.accounts[{BlockOf(NumberOfPdc(link.peer_id)), ccc_id}];
  if (!known.expired()) return known.lock();
  const DriverInfo& info = link.node().link;
  const uint32_t mtu = link.channel().nominal_mtu();
  const Nscc sender({info.gbps, link.channel().base_rtt(), info.host_delay, mtu});
  auto account = std::make_shared<CreditAccount>();
  account->window = sender.max_window() / kByteCountUnit;
  account->packet = (mtu + kByteCountUnit - 1) / kByteCountUnit;
  account->share_on_wire = link.channel().ShareOnWire();
  known = account;
  return account;
}

}  // namespace

void CreditIssuer::OnTarget(const Link& link, const Received& received,
                            std::shared_ptr<CreditAccount>& account) {
  const uint32_t field = received.packet.pds.payload;
  if (account == nullptr) account = AccountOf(link, field >> 24);
  account->link = &link;
  account->entropy = received.entropy();
  account->port = received.port;

  const uint32_t target = Widen24(field, account->target);
  // A context can outlive its account, and then meets a new one with counts that are far on.
  const auto far = static_cast<int32_t>(4 * account->window + kPacketsPerGrant * account->packet);
  const int32_t ahead = Distance(account->credit, target);
  const bool asks = received.packet.pds.type == Type::kControl;
  if (ahead > far || (asks && ahead < -far)) {
    account->credit = target - account->packet;
    account->target = target;
  }
  account->target = Later(account->target, target);
  Enqueue(account);
  // Only a lost credit packet leaves a sender asking for what it has been given.
  if (asks && !account->active) Tell(*account);
  node_.scheduler.Update(*this);
}

void CreditIssuer::Enqueue(const std::shared_ptr<CreditAccount>& account) {
  if (account->active || account->link == nullptr) return;
  if (Before(account->credit, account->target)) {
    account->active = true;
    active_.push_back(account);
  } else if (!account->idle && Before(account->credit, account->target + account->window)) {
    account->idle = true;
    idle_.push_back(account);
  }
}

void CreditIssuer::OnTimer(Nanos now) {
  const double live_share =
      std::max(std::popcount(node_.live_ports), 1) / static_cast<double>(node_.link.port_count);
  const double bytes_per_nano = live_share * node_.link.gbps / 8;
  // Software comes by too seldom for one grant at a time, so it may catch up on a few.
  next_grant_at_ = std::max(next_grant_at_, now - node_.link.host_delay);
  while (next_grant_at_ <= now && deadline() != kNever) {
    const bool spare = active_.empty();
    Line& line = spare ? idle_ : active_;
    const std::shared_ptr<CreditAccount> account = std::move(line.front());
    line.pop_front();
    (spare ? account->idle : account->active) = false;

    // Credit beyond the end of a message would leave the link idle.
    const uint32_t whole = kPacketsPerGrant * account->packet;
    const uint32_t units = spare ? whole : std::min(whole, account->target - account->credit);
    account->credit += units;
    next_grant_at_ +=
        1 + static_cast<Nanos>(units * kByteCountUnit * account->share_on_wire / bytes_per_nano);
    if (!std::exchange(account->untold, true)) untold_.push_back(account);
    Enqueue(account);
  }
  for (const std::shared_ptr<CreditAccount>& account : untold_) {
    account->untold = false;
    Tell(*account);
  }
  untold_.clear();
}

void CreditIssuer::Tell(const CreditAccount& account) {
  if (account.link == nullptr) return;
  const Channel& channel = account.link->channel();
  account.link->SendControl(Control::kCredit, {.payload = account.credit << 8},
                            channel.PathBack(account.entropy, account.port),
                            channel.ControlClass());
}

}  // namespace spraynic::uet
