// `spraynic keys`, and real programs with --uet-keys.
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_cat.h"
#include "tests/cli/installation.h"

namespace spraynic::testing {
namespace {

using Json = nlohmann::json;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

class Encryption : public InstalledTest {
 protected:
  Encryption() { Succeed("keys create", {keys_}); }

  std::string Refusal(const std::string& line) const {
    const ProcessResult result = Finish(Installed(line));
    EXPECT_NE(result.exit_code, 0) << line << result;
    return result.err;
  }

  // The client's result, and then the server's.
  std::pair<ProcessResult, ProcessResult> Perftest(const std::string& server_options,
                                                   const std::string& client_options,
                                                   const std::string& test) const {
    const uint16_t port = FreeTcpPort();
    const auto side = [&](const char* name, const std::string& options, const Words& peer) {
      return Installed(
          absl::StrCat("run --stats ", File(name), " ", options, " -- ", test, " -F -p ", port),
          peer);
    };
    const std::unique_ptr<Process> server = Start(side("server", server_options, {}));
    if (!WaitUntilListening(*server, port)) throw std::runtime_error(server->err());
    ProcessResult client = Finish(side("client", client_options, {"127.0.0.1"}));
    return {std::move(client), Finish(*server)};
  }

  uint64_t Count(const char* device, const char* counter) const {
    return Json::parse(std::ifstream(File(device))).at("counters").at(counter);
  }

  // The values that a field takes in a capture.
  std::set<Json> Values(const std::string& options, const char* field) const {
    std::set<Json> values;
    const std::string lines = Succeed("decode --json " + options, {File("pcap")});
    for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
      values.insert(Json::parse(line).value(field, Json()));
    }
    return values;
  }

  const std::string keys_ = File("keys");
  const std::string with_keys_ = "--uet-keys " + keys_;
};

TEST_F(Encryption, PerftestRunsOnAFaultyFabricAndOnlyTheKeysOpenItsCapture) {
  Succeed("fabric create rough --loss 1% --reorder 5% --duplicate 5% --corrupt 2%");
  const std::string options = "--fabric rough " + with_keys_;
  const auto [client, server] =
      Perftest(options, options + " --pcap " + File("pcap"), "ib_write_bw -s 65536 -n 100");
  ASSERT_EQ(client.exit_code, 0) << client << server;
  EXPECT_EQ(Count("server", "rx_payload_bytes"), 100 * 65536);
  EXPECT_GT(Count("server", "drop_replayed"), 0);
  EXPECT_GT(Count("server", "drop_unauthentic"), 0);

  EXPECT_THAT(Values("", "opcode"), Not(Contains("write")));
  EXPECT_THAT(Values(with_keys_, "opcode"), Contains("write"));
  EXPECT_THAT(Values(with_keys_, "reason"), Contains("new_start_psn"));
  Succeed("keys rotate --after 0", {keys_});
  EXPECT_THAT(Values(with_keys_, "authentic"), Not(Contains(true)));
}

TEST_F(Encryption, AClientNeedsItsOwnFileAndAddress) {
  const std::string server_keys = File("server.keys"), client_keys = File("client.keys");
  Succeed("keys create --mode Server --domain 9", {server_keys});
  Succeed("keys client", {server_keys, "10.200.0.5", client_keys});
  EXPECT_THAT(Succeed("keys client", {server_keys, "10.200.0.9", client_keys}),
              HasSubstr("client 10.200.0.9, domain 9, sends with key 0"));
  const auto [client, server] = Perftest("--uet-keys " + server_keys,
                                         "--host 8 --uet-keys " + client_keys, "ib_read_bw -n 50");
  EXPECT_EQ(client.exit_code, 0) << client << server;

  EXPECT_THAT(Refusal("run --host 3 --uet-keys " + client_keys + " -- ibv_devinfo"),
              HasSubstr("is for the client at 10.200.0.9"));
  EXPECT_THAT(Refusal("keys rotate " + client_keys), HasSubstr("its server's"));
  EXPECT_THAT(Refusal(absl::StrCat("keys client ", server_keys, " ::1 ", server_keys)),
              HasSubstr("is not a client's key file"));
  EXPECT_THAT(Refusal(absl::StrCat("keys client ", keys_, " ::1 ", client_keys)),
              HasSubstr("is not a server's"));
}

TEST_F(Encryption, APeerWithoutKeysGetsAnErrorAndPlacesNothing) {
  const auto [client, server] = Perftest(with_keys_, "", "ib_write_bw -n 5");
  EXPECT_NE(client.exit_code, 0) << client;
  EXPECT_GT(Count("server", "drop_unauthentic"), 0);
  EXPECT_EQ(Count("server", "rx_payload_bytes"), 0);
}

TEST_F(Encryption, RunningProgramsTakeUpANewKeyAndFailNoRequest) {
  const std::unique_ptr<Process> generator =
      Start(Installed("gen --transport uet --verify --size 256 --rate 200 --seconds none " +
                      with_keys_ + " --pcap " + File("pcap")));
  const auto sent_with = [&](int key) {
    return Eventually([&] {
      const ProcessResult decoded = Finish(Installed("decode --json", {File("pcap")}));
      return !generator->Running() ||
             decoded.out.find(absl::StrCat("\"tss_key\":", key)) != std::string::npos;
    });
  };
  ASSERT_TRUE(sent_with(0));
  EXPECT_THAT(Succeed("keys rotate --after 1", {keys_}), HasSubstr("accepts key 0 until"));
  EXPECT_TRUE(Eventually([&] {
    usleep(200'000);
    return Succeed("keys show", {keys_}).ends_with("sends with key 1\n");
  }));
  EXPECT_TRUE(sent_with(1));
  usleep(300'000);
  generator->Kill(SIGINT);
  const ProcessResult result = Finish(*generator);
  EXPECT_EQ(result.exit_code, 0) << result;
  // One for each process.
  EXPECT_EQ(Values("", "tss_source").size(), 2);
}

TEST_F(Encryption, WhatItCannotProtectIsRefusedOrAnnounced) {
  EXPECT_THAT(Refusal("run --transport roce " + with_keys_ + " -- true"),
              HasSubstr("only UET can be encrypted"));
  const auto [client, server] = Perftest(with_keys_, with_keys_, "ib_send_bw -c UD -s 8 -n 5");
  EXPECT_THAT(client.err, HasSubstr("are not encrypted")) << server;
  EXPECT_THAT(Refusal("keys create " + keys_), HasSubstr("exists"));
  std::filesystem::permissions(keys_, std::filesystem::perms::others_read,
                               std::filesystem::perm_options::add);
  EXPECT_THAT(Refusal("run " + with_keys_ + " -- true"), HasSubstr("chmod 600"));
}

TEST_F(Encryption, OpenSslIsLoadedOnlyForKeys) {
  const auto libraries = [&](const std::string& options) {
    Command command = Installed("run " + options + " -- ibv_devinfo");
    command.environment["LD_DEBUG"] = "files";
    return Finish(command).err;
  };
  EXPECT_THAT(libraries(""), Not(HasSubstr("libcrypto")));
  EXPECT_THAT(libraries(with_keys_), HasSubstr("libcrypto"));
}

}  // namespace
}  // namespace spraynic::testing
