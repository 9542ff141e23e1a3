#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>

#include "lib/base/bytes.h"
#include "lib/base/counters.h"
#include "lib/base/random.h"
#include "lib/base/user_directory.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

namespace fs = std::filesystem;

TEST(Bytes, AreBigEndianAtAnyAlignment) {
  std::array<uint8_t, 15> bytes{};
  Store64(&bytes[1], 0x0102030405060708);
  Store32(&bytes[9], 0x090a0b0c);
  Store16(&bytes[13], 0x0d0e);
  for (size_t i = 0; i < bytes.size(); ++i) EXPECT_EQ(bytes[i], i);
  EXPECT_EQ(Load16(&bytes[1]), 0x0102);
  EXPECT_EQ(Load32(&bytes[3]), 0x03040506);
  EXPECT_EQ(Load64(&bytes[7]), 0x0708090a0b0c0d0e);
}

TEST(Random, IsSplitMix64) {
  Random random(0);
  EXPECT_EQ(random.Next(), 0xe220a8397b1dcdaf);
  EXPECT_EQ(random.Next(), 0x6e789e6aa1b965f4);
}

TEST(Random, DrawsEvenly) {
  Random random(1);
  std::array<int, 3> counts{};
  int hits = 0;
  for (int i = 0; i < 30'000; ++i) {
    ++counts.at(random.Below(3));
    hits += random.Chance(0.1);
    ASSERT_TRUE(random.Chance(1) && !random.Chance(0));
  }
  for (const int count : counts) EXPECT_NEAR(count, 10'000, 400);
  EXPECT_NEAR(hits, 3'000, 250);
}

TEST(Counters, HaveDistinctNamesAndValues) {
  Counters counters;
  std::set<std::string> names;
  for (size_t i = 0; i < kCounterCount; ++i) counters.Add(static_cast<Counter>(i), i);
  for (size_t i = 0; i < kCounterCount; ++i) {
    EXPECT_EQ(counters[static_cast<Counter>(i)], i);
    EXPECT_TRUE(names.insert(CounterName(static_cast<Counter>(i))).second);
  }
}

TEST(UserDirectory, IsMadePrivateAndMustStaySo) {
  const TemporaryDirectory parent;
  const fs::path path = parent.path() / "new";
  setenv("SPRAYNIC_DIR", path.c_str(), 1);
  EXPECT_EQ(Must(UserDirectory()), path);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
  fs::permissions(path, fs::perms::group_read, fs::perm_options::add);
  EXPECT_EQ(UserDirectory().status().code(), absl::StatusCode::kPermissionDenied);
}

TEST(UserDirectory, IsNeverAnotherUsersLink) {
  const TemporaryDirectory parent;
  fs::create_directory_symlink(parent.path(), parent.path() / "link");
  setenv("SPRAYNIC_DIR", (parent.path() / "link").c_str(), 1);
  EXPECT_TRUE(UserDirectory().ok());
  if (geteuid() != 0) GTEST_SKIP() << "only root can give a link away";
  ASSERT_EQ(lchown((parent.path() / "link").c_str(), 1, 1), 0);
  EXPECT_FALSE(UserDirectory().ok());
}

}  // namespace
}  // namespace spraynic::testing
