// What every object of the provider has in common.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>
#include <utility>

#include "lib/verbs/errors.h"

namespace spraynic::provider {

// Stands for any entry of a table of operations.
struct Unsupported {
  template <typename Result, typename... Arguments>
  using Entry = Result (*)(Arguments...);

  template <typename Result, typename... Arguments>
  constexpr operator Entry<Result, Arguments...>() const {  // NOLINT(google-explicit-constructor)
    return [](Arguments...) -> Result { return -FI_ENOSYS; };
  }
};
inline constexpr Unsupported kUnsupported;

// Logs why a call fails, once, and gives what it returns.
inline int Refuse(const char* call, int error, absl::string_view reason) {
  return -verbs::Refuse(call, error, reason);
}

// Runs `step`, which gives what a call returns, and lets no exception reach a C caller.
template <typename Step>
auto Guarded(Step step) -> decltype(step()) {
  try {
    return step();
  } catch (const std::exception&) {
    return -FI_ENOMEM;
  }
}

// `Fid` is the structure that the program sees. Closing an object fails while another holds it.
// `Self` may have Start, Bind and Control, each of which gives what its libfabric call returns.
template <typename Self, typename Fid, size_t kClass>
class Object : public Fid {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  static Self& Of(Fid* object) { return *static_cast<Self*>(object); }
  static Self& Of(fid_t object) { return Of(reinterpret_cast<Fid*>(object)); }
  // Null unless it is one of these.
  static Self* As(fid_t object) {
    return object != nullptr && object->ops == &base_operations ? &Of(object) : nullptr;
  }

  // Makes one, and hands it to the program unless its Start fails.
  template <typename... Arguments>
  static int Open(Fid** out, void* context, Arguments&&... arguments) {
    return Guarded([&] {
      const auto self = std::make_shared<Self>(std::forward<Arguments>(arguments)...);
      self->fid = {kClass, context, &base_operations};
      if constexpr (requires { &Self::Start; }) {
        if (const int error = self->Start(); error != 0) return error;
      }
      self->self_ = self;
      *out = self.get();
      return 0;
    });
  }

  std::shared_ptr<Self> Hold() const { return self_; }

 private:
  friend Self;
  Object() : Fid() {}

  static int Close(fid_t object) {
    std::shared_ptr<Self>& self = Of(object).self_;
    if (self.use_count() > 1) return -FI_EBUSY;
    const std::shared_ptr<Self> last = std::move(self);
    return 0;
  }

  static int BindIfOffered(fid_t object, fid_t other, uint64_t flags) {
    if constexpr (requires { &Self::Bind; }) {
      return Guarded([&] { return Of(object).Bind(other, flags); });
    }
    return -FI_ENOSYS;
  }
  static int ControlIfOffered(fid_t object, int command, void* argument) {
    if constexpr (requires { &Self::Control; }) return Of(object).Control(command, argument);
    return -FI_ENOSYS;
  }

  static inline fi_ops base_operations = {.size = sizeof(fi_ops),
                                          .close = Close,
                                          .bind = BindIfOffered,
                                          .control = ControlIfOffered,
                                          .ops_open = kUnsupported};

  std::shared_ptr<Self> self_;
};

}  // namespace spraynic::provider
