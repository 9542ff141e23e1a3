// An open device, and the base of everything that a program makes on it.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "lib/base/status.h"
#include "lib/runtime/process_device.h"
#include "lib/verbs/errors.h"
#include "lib/verbs/event_queue.h"

namespace spraynic::verbs {

inline constexpr uint8_t kPort = 1;

template <typename T>
using Made = absl::StatusOr<std::unique_ptr<T>>;

// A domain, region, CQ, QP or the like. Each also derives from its ibv structure, which is all that
// the program sees.
class Resource {
 public:
  // While one lives, destroying the resource gives EBUSY.
  class Use {
   public:
    explicit Use(Resource* resource) : resource_(resource) {
      if (resource_ != nullptr) ++resource_->users_;
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() {
      if (resource_ != nullptr) --resource_->users_;
    }

   private:
    Resource* resource_;
  };

  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

 private:
  friend class Context;

  // The first step of destruction, for a resource that the NIC may refuse to let go.
  virtual bool Release() { return true; }
  bool ReleaseIfUnused() { return users_ == 0 && Release(); }

  std::atomic<int> users_{0};
};

class Context : public verbs_context {
 public:
  static absl::StatusOr<ibv_context*> Open(ibv_device& listed);
  static Context& Of(ibv_context* context) { return *static_cast<Context*>(Extended(context)); }

  // Destroys what the program left, as the kernel would.
  ~Context();

  // In a forked child, the parent's contexts refuse all work and destroying their objects does
  // nothing.
  bool inherited() const { return process_device_->inherited(); }
  absl::Status CheckOwned() const { return inherited() ? InheritedError() : absl::OkStatus(); }

  Device& device() const { return process_device_->device(); }
  ProcessDevice& process_device() const { return *process_device_; }
  const CounterPage& page() const { return process_device_->page(); }
  EventQueue& async_events() const { return *async_events_; }

  // The body of a call that makes a resource: `make` gives a Made<T>, and the context keeps it.
  // Null, with errno set, on failure.
  template <typename T, typename Make>
  T* Create(const char* call, Make make) {
    return PointerOrErrno(call, [&]() -> absl::StatusOr<T*> {
      RETURN_IF_ERROR(CheckOwned());
      ASSIGN_OR_RETURN(std::unique_ptr<T> resource, make());
      return static_cast<T*>(Adopt(std::move(resource)));
    });
  }
  // The body of a call that needs the NIC to itself: `step` takes it and gives a Status. Returns 0
  // or an errno value.
  template <typename Step>
  int WithNic(const char* call, Step step) const {
    return ErrnoOf(call, Guarded([&]() -> absl::Status {
                     RETURN_IF_ERROR(CheckOwned());
                     return step(*device().Lock());
                   }));
  }
  // 0 or EBUSY.
  int Destroy(Resource& resource);

  // For the destructor of a resource that raises no more events. Drops those not yet taken from
  // `queue`, and waits until the rest are acknowledged.
  void Retire(EventSource& source, EventQueue& queue) const;

 private:
  Context(ibv_device& listed, ProcessDevice::Handle process_device,
          std::shared_ptr<EventQueue> async_events);

  static verbs_context* Extended(ibv_context* context) {
    return reinterpret_cast<verbs_context*>(reinterpret_cast<char*>(context) -
                                            offsetof(verbs_context, context));
  }
  [[gnu::cold]] static absl::Status InheritedError();
  Resource* Adopt(std::unique_ptr<Resource> resource);

  const ProcessDevice::Handle process_device_;
  const std::shared_ptr<EventQueue> async_events_;
  bool closing_ = false;

  std::mutex mutex_;
  absl::flat_hash_set<std::unique_ptr<Resource>> resources_;
};

}  // namespace spraynic::verbs
