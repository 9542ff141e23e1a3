// Who is attached to a local fabric.
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/ring_files.h"
#include "drivers/local/share.h"
#include "lib/base/status.h"

namespace spraynic {

LocalFabric::~LocalFabric() {
  // A forked child must not give up its parent's seat.
  if (self_.id == 0 || self_.pid != getpid()) return;
  seat(self_.id).member = 0;
  seat_locks_.Unlock(SeatOf(self_.id));
  AnnounceDeparture();
}

bool LocalFabric::IsPresent(MemberId id) const {
  return id != 0 && seat(id).member == id &&
         (id == self_.id || seat_locks_.LockedByAnother(SeatOf(id)));
}

std::vector<Member> LocalFabric::Members() const {
  std::vector<Member> members;
  for (const Seat& each : std::span(header_.seats).first(seats_used())) {
    const Member member{each.member, each.host, each.share, each.pid};
    if (IsPresent(member.id)) members.push_back(member);
  }
  std::ranges::sort(members, {},
                    [](const Member& each) { return std::pair(each.host, each.share); });
  return members;
}

MemberId LocalFabric::MemberAt(uint32_t host, uint32_t share) const {
  for (const Seat& each : std::span(header_.seats).first(seats_used())) {
    const MemberId id = each.member;
    if (each.host == host && each.share == share && IsPresent(id)) return id;
  }
  return 0;
}

size_t LocalFabric::SeatsTaken() const {
  return std::ranges::count_if(std::span(header_.seats).first(seats_used()),
                               [](const Seat& each) { return each.member != 0; });
}

absl::StatusOr<uint32_t> LocalFabric::ChooseHost(std::optional<int> wanted) const {
  if (wiring_) return ChooseWiredHost(wanted);
  const uint32_t count = topology_.host_count();
  if (!wanted.has_value()) {
    absl::flat_hash_set<uint32_t> taken;
    for (const Member& member : Members()) taken.insert(member.host);
    for (uint32_t turn = 0; turn < count; ++turn) {
      if (const uint32_t host = topology_.SpreadHost(turn); !taken.contains(host)) return host;
    }
    return absl::ResourceExhaustedError(absl::StrCat("all ", count, " hosts of fabric '", name_,
                                                     "' are taken; make a fabric of larger radix"));
  }
  const auto host = static_cast<uint32_t>(*wanted);
  if (host >= count) {
    return absl::OutOfRangeError(absl::StrCat("fabric '", name_, "' has no host ", *wanted,
                                              "; choose from 0 to ", count - 1));
  }
  return host;
}

// The switch has links to only some hosts, so programs share them once all are taken.
absl::StatusOr<uint32_t> LocalFabric::ChooseWiredHost(std::optional<int> wanted) const {
  const std::span<const uint32_t> hosts = wiring_->hosts();
  if (!wanted.has_value()) {
    const std::vector<Member> members = Members();
    return std::ranges::min(hosts, {}, [&](uint32_t host) {
      return std::ranges::equal_range(members, host, {}, &Member::host).size();
    });
  }
  if (std::ranges::count(hosts, static_cast<uint32_t>(*wanted)) != 0) return *wanted;
  return absl::OutOfRangeError(absl::StrCat("the switch of fabric '", name_,
                                            "' has no link to host ", *wanted,
                                            " there; name no host, or host ", hosts[0]));
}

absl::StatusOr<uint32_t> LocalFabric::ChooseShare(uint32_t host) const {
  for (uint32_t share = 0; share < kSharesPerHost; ++share) {
    if (MemberAt(host, share) == 0) return share;
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("host ", host, " of fabric '", name_, "' has ", kSharesPerHost,
                   " processes, which is the limit; choose another, or none for a free one"));
}

absl::Status LocalFabric::TakeSeat(uint32_t host, uint32_t share) {
  for (uint32_t index = 0; index < kMaxAttachments; ++index) {
    Seat& chosen = header_.seats[index];
    if (chosen.member != 0 || !seat_locks_.TryLock(index)) continue;
    // Watchers read every seat below this one, even one whose taker died before it got this far.
    RETURN_IF_ERROR(file_.Reserve(layout_.counters_start, (index + 1) * layout_.counters_size));
    header_.seats_used = std::max(seats_used(), index + 1);
    header_.last_member += kMaxAttachments;
    self_ = {.id = header_.last_member + index, .host = host, .share = share, .pid = getpid()};
    chosen.host = self_.host;
    chosen.share = self_.share;
    chosen.pid = self_.pid;
    chosen.member = self_.id;
    ++header_.membership;
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("fabric '", name_, "' has ", kMaxAttachments,
                   " programs attached, which is the limit; end one, or use another fabric"));
}

void LocalFabric::ClearSeatsOfTheKilled() {
  bool cleared = false;
  for (Seat& each : header_.seats) {
    if (const MemberId id = each.member; id != 0 && !IsPresent(id)) {
      each.member = 0;
      cleared = true;
    }
  }
  if (cleared) AnnounceDeparture();
}

// Sleepers are woken so that they let go of the rings that they shared with the departed.
void LocalFabric::AnnounceDeparture() const {
  ++header_.membership;
  WakeMembers();
  RemoveUnclaimedRings(*this);
}

void LocalFabric::WakeMembers() const {
  for (Seat& each : header_.seats) {
    if (each.member != 0) each.doorbell.Ring();
  }
}

}  // namespace spraynic
