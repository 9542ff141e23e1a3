// Assertions on absl::Status and absl::StatusOr that print the error.
#pragma once

#include <gtest/gtest.h>

#include <stdexcept>
#include <utility>

#include "absl/status/statusor.h"

namespace spraynic::testing {

inline ::testing::AssertionResult IsOk(const absl::Status& status) {
  if (status.ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << status.ToString();
}

// The value of a set-up step. An error ends the test with its message.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace spraynic::testing

#define ASSERT_OK(status) ASSERT_TRUE(::spraynic::testing::IsOk(status))
#define EXPECT_OK(status) EXPECT_TRUE(::spraynic::testing::IsOk(status))
