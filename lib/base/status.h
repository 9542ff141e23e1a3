// Early returns for set-up code that reports through absl::Status.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define RETURN_IF_ERROR(expression)                                                              \
  do {                                                                                           \
    if (absl::Status returned_error = (expression); !returned_error.ok()) return returned_error; \
  } while (false)

#define SPRAYNIC_JOIN_EXPANDED(a, b) a##b
#define SPRAYNIC_JOIN(a, b) SPRAYNIC_JOIN_EXPANDED(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, expression)                                                    \
  auto SPRAYNIC_JOIN(result_, __LINE__) = (expression);                                         \
  if (!SPRAYNIC_JOIN(result_, __LINE__).ok()) return SPRAYNIC_JOIN(result_, __LINE__).status(); \
  target = *std::move(SPRAYNIC_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
