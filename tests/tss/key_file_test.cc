#include "lib/keys/key_file.h"

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/keys/key_watcher.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace spraynic::tss {
namespace {

using ::testing::HasSubstr;
using testing::Must;
using ::testing::Not;

const std::string kHex = "34448a064292601b11a0978f56a2d34cf3fc35ede1a6bc04f8db3e5243a2b0ca";
const std::string kStart = "spraynic-keys 1\n";
const std::string kWhole =
    kStart +
    "mode client\ndomain 7\naddress 2001:db8::a\nsend 1\nswitch-at 2030-01-31T12:00:00Z\n" +
    "retire-at 2030-01-31T12:00:10Z\nkey0 " + kHex + "\nkey1 " + kHex + kHex.substr(0, 24) + "\n";

std::string Formatted(const KeyFile& file) {
  KeyText buffer;
  return std::string(FormatKeyFile(file, buffer));
}

template <typename Result>
std::string ErrorOf(const Result& result) {
  return std::string(result.status().message());
}

TEST(KeyText, ReadsTheSameHoweverItWasSaved) {
  const KeyFile file = Must(ParseKeyFile(kWhole, "k"));
  EXPECT_EQ(file.switch_at, 1896091200);
  EXPECT_EQ(file.set.keys[1]->at(0), 0x34);
  EXPECT_EQ(file.set.keys[1]->back(), 0x8f);
  for (const std::string& text :
       {kWhole, absl::AsciiStrToUpper(kWhole), absl::AsciiStrToLower(kWhole),
        "\xef\xbb\xbf" + absl::StrReplaceAll(kWhole, {{"\n", "\r\n\r\n"}}),
        "# Ours.\n" + absl::StrReplaceAll(kWhole, {{" ", " \t"}, {"\n", " # A note.\n "}}),
        kWhole.substr(0, kWhole.size() - 1)}) {
    EXPECT_EQ(Formatted(Must(ParseKeyFile(text, "k"))), kWhole) << text;
  }
}

TEST(KeyText, ErrorsGiveThePlaceAndNeverTheKey) {
  const std::string key = "key0 " + kHex + "\n";
  const std::pair<std::string, const char*> cases[] = {
      {"", "k: expected keys"},
      {kHex, "k:1: expected `spraynic-keys 1` first"},
      {"spraynic-keys " + kHex, "k:1: expected version 1"},
      {kStart + "\n" + kHex, "k:3: expected mode, domain"},
      {kStart + "key0 " + kHex + "0", "k:2: expected 64 hexadecimal digits"},
      {kStart + "key0 " + kHex.substr(0, 63) + "g", "k:2: expected 64 hexadecimal digits"},
      {kStart + "key 0 " + kHex, "k:2: expected mode, domain"},
      {kStart + "key0 0 " + kHex, "k:2: expected one value after key0"},
      {kStart + key + key, "k:3: expected only one key0 line"},
      {kStart + "mode " + kHex, "k:2: expected direct, cluster"},
      {kStart + "address " + kHex.substr(0, 20), "k:2: expected an IP address"},
      {kStart + "retire-at " + kHex, "k:2: expected a time"},
      {kStart + "domain 0", "k:2: expected a number from 1 to 16777215"},
      {kStart + key + "send 1", "k: expected a key1 line"},
      {kStart + key + "switch-at 2030-01-31T12:00:00Z", "k: expected two keys"},
      {kStart + key + "mode client", "k: expected an address line"}};
  for (const auto& [text, message] : cases) {
    const std::string error = ErrorOf(ParseKeyFile(text, "k"));
    EXPECT_THAT(error, HasSubstr(message));
    EXPECT_THAT(error, Not(HasSubstr(kHex.substr(0, 6))));
  }
}

bool Hears(const KeySet& receiver, const KeySet& sender) {
  return receiver.keys[sender.sending] == sender.keys[sender.sending];
}

TEST(Rotation, HoldersHearEachOtherIfFileAndClockAreNoLaterThanTheDelay) {
  KeyFile before = Must(KeyFile::Create({}));
  for (const std::time_t start : {1000, 1021, 5000}) {
    KeyFile after = before;
    ASSERT_OK(after.Rotate(start, 10));
    for (std::time_t now = start; now < start + 40; ++now) {
      const KeySet prompt = after.InForce(now);
      const KeySet late = (now <= start + 10 ? before : after).InForce(now);
      const KeySet slow = after.InForce(now - 10);
      EXPECT_TRUE(Hears(prompt, late) && Hears(late, prompt)) << now;
      EXPECT_TRUE(Hears(prompt, slow) && Hears(slow, prompt)) << now;
    }
    EXPECT_FALSE(Hears(after.InForce(start + 21), before.InForce(start)));
    EXPECT_THAT(std::string(KeyFile(after).Rotate(start + 20, 10).message()), HasSubstr("in use"));
    before = after;
  }
}

TEST(Rotation, WithNoDelayNoFormerKeyIsLeft) {
  KeyFile file = Must(KeyFile::Create({}));
  ASSERT_OK(file.Rotate(0, 10));
  const KeySet former = file.set;
  ASSERT_OK(file.Rotate(1, 0));
  const KeySet keys = file.InForce(1);
  EXPECT_NE(keys.keys[keys.sending], former.keys[keys.sending]);
  EXPECT_FALSE(keys.keys[keys.sending ^ 1].has_value());
}

class KeyFiles : public ::testing::Test {
 protected:
  KeyFiles() { Must(file_.Write(path_, false)); }

  testing::TemporaryDirectory directory_;
  std::string path_ = directory_.path() / "keys";
  KeyFile file_ = Must(KeyFile::Create({}));
};

TEST_F(KeyFiles, OnlyAPrivateRegularShortFileIsRead) {
  EXPECT_TRUE(absl::IsAlreadyExists(Must(KeyFile::Create({})).Write(path_, false)));
  EXPECT_EQ(Must(KeyFile::Read(path_)).set, file_.set);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory_.path()), {}), 1);
  std::filesystem::resize_file(path_, 1 << 30);
  EXPECT_THAT(ErrorOf(KeyFile::Read(path_)), HasSubstr("shorter than 4096 bytes"));
  for (const mode_t mode : {0640, 0604, 0620}) {
    chmod(path_.c_str(), mode);
    EXPECT_THAT(ErrorOf(KeyFile::Read(path_)), HasSubstr("chmod 600"));
  }
  ASSERT_EQ(mkfifo((path_ + ".fifo").c_str(), 0600), 0);
  EXPECT_THAT(ErrorOf(KeyFile::Read(path_ + ".fifo")), HasSubstr("not a regular file"));
  EXPECT_THAT(ErrorOf(KeyFile::Read(path_ + ".none")), HasSubstr("No such file"));
}

TEST_F(KeyFiles, AWatcherKeepsTheLastGoodFileAndTakesUpTheNext) {
  const std::shared_ptr<const Keyring> keyring = Must(WatchKeyFile(path_));
  const uint64_t version = keyring->version();
  std::ofstream(path_) << "spraynic-keys 1\nkey0 12";
  usleep(500'000);
  EXPECT_EQ(keyring->version(), version);

  Must(file_.Rotate(0, 0));
  Must(file_.Write(path_, true));
  EXPECT_TRUE(testing::Eventually([&] { return keyring->version() != version; }));
  EXPECT_EQ(keyring->Get(), file_.set);
}

}  // namespace
}  // namespace spraynic::tss
