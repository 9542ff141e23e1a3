#include "lib/verbs/errors.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <functional>
#include <string>

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"

namespace spraynic::verbs {
namespace {

constexpr size_t kMaxMessages = 64;

void LogOnce(const std::string& message) {
  static std::array<std::atomic<size_t>, kMaxMessages> logged;
  const size_t hash = std::hash<std::string>()(message) | 1;
  for (std::atomic<size_t>& slot : logged) {
    size_t found = 0;
    if (slot.compare_exchange_strong(found, hash)) {
      LogError(message);
      if (&slot == &logged.back()) LogError("further refused calls will not be reported");
      return;
    }
    if (found == hash) return;
  }
}

int ErrnoFor(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return EINVAL;
    case absl::StatusCode::kResourceExhausted:
      return ENOMEM;
    case absl::StatusCode::kUnimplemented:
      return EOPNOTSUPP;
    case absl::StatusCode::kNotFound:
      return ENODEV;
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kFailedPrecondition:
      return EBUSY;
    case absl::StatusCode::kPermissionDenied:
      return EACCES;
    default:
      return EIO;
  }
}

}  // namespace

int Fail(int error) { return errno = error; }

int Refuse(const char* call, int error, absl::string_view reason) {
  LogOnce(absl::StrCat(call, ": ", reason));
  return Fail(error);
}

int Refuse(const char* call, const absl::Status& status) {
  return Refuse(call, ErrnoFor(status.code()), status.message());
}

int RefusePost(const char* call, const absl::Status& status) {
  return absl::IsResourceExhausted(status) ? Fail(ENOMEM) : Refuse(call, status);
}

absl::Status CheckOffered(const char* name, uint64_t bits, uint64_t offered) {
  if ((bits & ~offered) == 0) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("the device does not offer bits 0x", absl::Hex(bits & ~offered), " of ", name));
}

}  // namespace spraynic::verbs
