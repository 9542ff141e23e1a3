// An MRC context, and what its calls share.
#pragma once

#include <mrc.h>

#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "lib/verbs/context.h"

namespace spraynic::libmrc {

// 0, or -1 with errno set as mrc_ctl.h has it. An error with no message is not logged.
int Report(const char* call, const absl::Status& status);

// The body of a call that returns 0 or -1: `step` gives a Status.
template <typename Step>
int Attempt(const char* call, Step step) {
  return Report(call, verbs::Guarded(step));
}

// False for a device of another libibverbs.
bool IsOurs(const ibv_context* context);

absl::Status CheckGiven(const void* pointer, const char* name);

// Stores `value` unless `out` is null.
template <typename T>
void Give(T* out, T value) {
  if (out != nullptr) *out = value;
}

}  // namespace spraynic::libmrc

// Like everything made on it, it is a resource of its verbs context, and ends when that closes.
struct mrc_context : spraynic::verbs::Resource {
  // A member of each object that is made on the context.
  class Membership {
   public:
    Membership(mrc_context& context, Resource& object);
    ~Membership();

    mrc_context& context() const { return context_; }

   private:
    mrc_context& context_;
    Resource& object_;
    const Use use_;
  };

  mrc_context(spraynic::verbs::Context& parent, std::shared_ptr<spraynic::verbs::EventQueue> events,
              uint32_t version)
      : verbs(parent), async_events(std::move(events)), api_version(version) {}

  void DestroyMembers();

  spraynic::verbs::Context& verbs;
  // Apart from the verbs context's, whose reader would not know these objects.
  const std::shared_ptr<spraynic::verbs::EventQueue> async_events;
  const uint32_t api_version;  // 0 for the newest.

 private:
  std::vector<Resource*> Members();

  std::mutex mutex_;
  absl::flat_hash_set<Resource*> members_;
};
