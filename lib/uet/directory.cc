#include "lib/uet/directory.h"

#include "absl/strings/str_cat.h"

namespace spraynic::uet {
namespace {

uint64_t JobIn(uint64_t key) { return key >> 24; }
uint64_t PidIn(uint64_t key) { return key >> Request::kIndexBits; }

}  // namespace

const Directory::Entry Directory::kNone;

absl::Status Directory::Add(Resource& resource) {
  const Resource::Spec& spec = resource.spec();
  const bool relative = spec.job && spec.relative;
  if (Has(spec.number) || (relative && entries_.contains(RelativeKey(*spec.job, *spec.relative)))) {
    return absl::AlreadyExistsError("another endpoint has that UET address");
  }
  const Entry entry{&resource, ++serials_};
  Insert(spec.number, entry);
  if (relative) Insert(RelativeKey(*spec.job, *spec.relative), entry);
  return absl::OkStatus();
}

void Directory::Remove(const Resource& resource) {
  const Resource::Spec& spec = resource.spec();
  const auto found = entries_.find(spec.number);
  if (found == entries_.end() || found->second.resource != &resource) return;
  Erase(spec.number);
  if (spec.job && spec.relative) Erase(RelativeKey(*spec.job, *spec.relative));
  latest_ = {};
  ++removals_;
}

void Directory::Insert(uint64_t key, const Entry& entry) {
  entries_[key] = entry;
  ++jobs_[JobIn(key)];
  ++pids_[PidIn(key)];
}

void Directory::Erase(uint64_t key) {
  entries_.erase(key);
  if (--jobs_[JobIn(key)] == 0) jobs_.erase(JobIn(key));
  if (--pids_[PidIn(key)] == 0) pids_.erase(PidIn(key));
}

void Directory::Recall(uint64_t key) {
  const auto found = entries_.find(key);
  latest_ = found == entries_.end() ? kNone : found->second;
  latest_key_ = key;
}

ReturnCode Directory::WhyNotFound(const Request& request) const {
  const uint64_t key = KeyOf(request);
  const bool unknown_job = request.Has(Request::kRelative) && !jobs_.contains(JobIn(key));
  if (unknown_job || entries_.contains(key)) return ReturnCode::kBadJob;
  return pids_.contains(PidIn(key)) ? ReturnCode::kBadIndex : ReturnCode::kBadPid;
}

}  // namespace spraynic::uet
