// The parts of the generator that need no device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <string>
#include <vector>

#include "apps/gen/histogram.h"
#include "apps/gen/pattern.h"
#include "apps/gen/traffic.h"
#include "tests/support/status.h"

namespace spraynic::gen {
namespace {

Traffic With(std::initializer_list<std::pair<const char*, const char*>> settings) {
  Traffic traffic;
  for (const auto& [name, value] : settings) testing::Must(Set(traffic, name, value));
  return traffic;
}

TEST(Traffic, ReadsSizesAsTheyAreTyped) {
  for (const char* text : {"65536", "64K", "64k", " 64 KiB\r", "64KB", "0.0625M"}) {
    EXPECT_EQ(With({{" Size", text}}).size, 65536) << text;
  }
  EXPECT_EQ(With({{"size", "0"}}).size, 0);
  EXPECT_EQ(With({{"size", "1G"}}).size, 1 << 30);
}

TEST(Traffic, ReadsRatesInMessagesOrBits) {
  EXPECT_EQ(With({{"rate", "2.5k"}}).MessagesPerSecond(), 2500);
  for (const char* text : {"8Gbps", "8 Gb/s", "8000Mbit/s", "8gbit"}) {
    EXPECT_EQ(With({{"size", "1000"}, {"rate", text}}).MessagesPerSecond(), 1e6) << text;
  }
  EXPECT_EQ(With({{"rate", "1Gbps"}, {"rate", "None"}}).rate, 0);
}

TEST(Traffic, RefusesBadValuesAndKeepsTheOldOnes) {
  const std::pair<const char*, const char*> refused[] = {
      {"size", ""},       {"size", "-1"},     {"size", "1.5"},     {"size", "1025M"},
      {"size", "nan"},    {"size", "4Q"},     {"depth", "0"},      {"depth", "4097"},
      {"qps", "0"},       {"qps", "1025"},    {"rate", "inf"},     {"rate", "fast"},
      {"op", "erase"},    {"verify", "both"}, {"count", "0"},      {"count", "1e30"},
      {"seconds", "nan"}, {"seconds", "-1"},  {"seconds", "1e99"}, {"colour", "red"}};
  for (const auto& [name, value] : refused) {
    Traffic traffic = With({{"verify", "on"}, {"seconds", "3"}});
    EXPECT_THAT(std::string(Set(traffic, name, value).message()), ::testing::HasSubstr(name))
        << value;
    EXPECT_TRUE(traffic.verify);
    EXPECT_EQ(traffic.seconds, 3);
  }
  EXPECT_FALSE(With({{"size", "0"}, {"rate", "1Gbps"}}).Check().ok());
  EXPECT_FALSE(With({{"size", "1G"}, {"qps", "5"}}).Check().ok());
}

TEST(Traffic, ParsesWhatItFormats) {
  const Traffic changed = With({{"size", "3"},
                                {"depth", "5"},
                                {"qps", "7"},
                                {"rate", "1.5Gbps"},
                                {"op", "write_imm"},
                                {"verify", "yes"},
                                {"count", "1000000G"},
                                {"seconds", "0.25"}});
  for (const Setting& setting : Settings()) {
    Traffic copy;
    ASSERT_NE(setting.format(copy), setting.format(changed)) << setting.name;
    ASSERT_OK(Set(copy, setting.name, setting.format(changed)));
    EXPECT_EQ(setting.format(copy), setting.format(changed));
  }
}

TEST(Traffic, StaysWithinTheLimitOnImmediates) {
  EXPECT_EQ(With({{"depth", "100"}}).InFlightLimit(), 100);
  EXPECT_EQ(With({{"depth", "100"}, {"op", "write_imm"}}).InFlightLimit(), 32);
  EXPECT_EQ(With({{"depth", "100"}, {"verify", "on"}}).InFlightLimit(), 32);
  EXPECT_EQ(With({{"size", "1G"}, {"verify", "on"}}).InFlightLimit(), 1);
}

TEST(Histogram, PercentilesAreNeverLowAndBarelyHigh) {
  for (const Nanos step : {Nanos{1}, Nanos{37}, kSecond}) {
    Histogram histogram;
    for (int i = 1; i <= 1000; ++i) histogram.Record(i * step);
    for (const int percent : {1, 50, 90, 99}) {
      const Nanos exact = 10 * percent * step;
      EXPECT_GE(histogram.Percentile(percent), exact);
      EXPECT_LE(histogram.Percentile(percent), exact + exact / 64);
    }
    EXPECT_EQ(histogram.Percentile(100), 1000 * step);
  }
}

TEST(Histogram, WeighsRepeatsAndTakesTheExtremes) {
  Histogram histogram;
  EXPECT_EQ(histogram.Percentile(50), 0);
  histogram.Record(0, 99);
  histogram.Record(kNever);
  EXPECT_EQ(histogram.Percentile(99), 0);
  EXPECT_EQ(histogram.Percentile(99.9), kNever);
}

TEST(Pattern, FindsOneWrongBitAtAnyOffset) {
  const Pattern pattern(1, 2, 3);
  std::vector<uint8_t> buffer(77);
  pattern.Fill(buffer);
  EXPECT_EQ(pattern.Compare(buffer).bytes, 0);
  for (size_t offset = 0; offset < buffer.size(); ++offset) {
    buffer[offset] ^= 1;
    EXPECT_EQ(pattern.Compare(buffer).bytes, 1);
    EXPECT_EQ(pattern.Compare(buffer).first_offset, offset);
    buffer[offset] ^= 1;
  }
}

TEST(Pattern, NoWordRecursInAnotherPlace) {
  std::set<uint64_t> seen;
  for (const Pattern& pattern :
       {Pattern(0, 0, 0), Pattern(1, 0, 0), Pattern(0, 1, 0), Pattern(0, 0, 1)}) {
    std::vector<uint64_t> words(4096);
    pattern.Fill({reinterpret_cast<uint8_t*>(words.data()), words.size() * sizeof(uint64_t)});
    seen.insert(words.begin(), words.end());
  }
  EXPECT_EQ(seen.size(), 4 * 4096);
}

}  // namespace
}  // namespace spraynic::gen
