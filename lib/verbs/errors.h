// Turns failures into errno values, and tells the user why.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <exception>
#include <new>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace spraynic::verbs {

// Each sets errno and returns it. A message is logged once, however often the call is repeated.
[[gnu::cold]] int Refuse(const char* call, int error, absl::string_view reason);
[[gnu::cold]] int Refuse(const char* call, const absl::Status& status);

// The same, but silent about a full queue, which is part of a program's flow control.
[[gnu::cold]] int RefusePost(const char* call, const absl::Status& status);

// Sets errno and returns it, for a failure that programs expect and handle.
int Fail(int error);

// 0, or what Refuse gives.
inline int ErrnoOf(const char* call, const absl::Status& status) {
  return status.ok() ? 0 : Refuse(call, status);
}

// Unimplemented if the field `name` has bits that are not `offered`.
absl::Status CheckOffered(const char* name, uint64_t bits, uint64_t offered);

// InvalidArgument unless the field `name` points to an object that was made on `context`.
template <typename Object>
absl::Status CheckMember(const char* name, const Object* object, const ibv_context* context) {
  if (object != nullptr && object->context == context) return absl::OkStatus();
  return absl::InvalidArgumentError(std::string(name) + " is missing, or of another context");
}

// Runs `step`, which returns a Status or a StatusOr, and lets no exception reach a C caller.
template <typename Step>
auto Guarded(Step step) -> decltype(step()) {
  try {
    return step();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::ResourceExhaustedError(error.what());
  }
}

// The pointer that `make` gives in a StatusOr, or null with errno set.
template <typename Make>
auto PointerOrErrno(const char* call, Make make) {
  const auto result = Guarded(make);
  if (!result.ok()) Refuse(call, result.status());
  return result.value_or(nullptr);
}

}  // namespace spraynic::verbs
