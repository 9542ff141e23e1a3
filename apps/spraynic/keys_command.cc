// spraynic keys: makes, rotates and describes the key files of UET's encryption.
#include <ctime>
#include <iostream>
#include <map>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "apps/spraynic/commands.h"
#include "lib/base/status.h"
#include "lib/keys/key_file.h"
#include "lib/tss/crypto.h"
#include "lib/wire/uet_tss.h"

namespace spraynic {
namespace {

using tss::KeyFile;
using tss::Mode;

constexpr uint32_t kLongestRotation = 7 * 24 * 3600;

struct KeysOptions {
  std::string path;
  std::string mode = "cluster";
  tss::Domain domain;
  uint32_t seconds = 10;
  std::string address;
  std::string client_path;
};

const std::map<std::string, Mode> kModes = {
    {"cluster", Mode::kCluster}, {"direct", Mode::kDirect}, {"server", Mode::kServer}};

void Describe(const std::string& path, const KeyFile& file) {
  const tss::Domain& domain = file.set.domain;
  const std::time_t now = std::time(nullptr);
  const tss::KeySet in_force = file.InForce(now);
  const int newer = file.set.sending, older = newer ^ 1;
  std::string text = absl::StrCat(path, ": ", NameOf(domain.mode));
  if (domain.mode == Mode::kClient) absl::StrAppend(&text, " ", domain.client.ToString());
  absl::StrAppend(&text, ", domain ", domain.id, ", sends with key ", in_force.sending);
  if (in_force.sending != newer) {
    absl::StrAppend(&text, ", and from ", tss::TimeText(*file.switch_at), " with key ", newer);
  }
  if (in_force.keys[older]) {
    absl::StrAppend(&text, "; accepts key ", older,
                    file.retire_at ? " until " + tss::TimeText(*file.retire_at) : " too");
  }
  std::cout << text << '\n';
}

absl::Status Save(const KeyFile& file, const std::string& path, bool replace) {
  RETURN_IF_ERROR(file.Write(path, replace));
  Describe(path, file);
  return absl::OkStatus();
}

absl::Status Create(const KeysOptions& options, bool has_rekey_shift) {
  tss::Domain domain = options.domain;
  domain.mode = kModes.at(options.mode);
  if (has_rekey_shift && domain.mode != Mode::kCluster) {
    return absl::InvalidArgumentError("--rekey-shift is for --mode cluster only");
  }
  ASSIGN_OR_RETURN(const KeyFile file, KeyFile::Create(domain));
  return Save(file, options.path, false);
}

absl::Status Rotate(const KeysOptions& options) {
  ASSIGN_OR_RETURN(KeyFile file, KeyFile::Read(options.path));
  RETURN_IF_ERROR(file.Rotate(std::time(nullptr), options.seconds));
  return Save(file, options.path, true);
}

absl::Status MakeClient(const KeysOptions& options) {
  ASSIGN_OR_RETURN(KeyFile file, KeyFile::Read(options.path));
  tss::Domain& domain = file.set.domain;
  if (domain.mode != Mode::kServer) {
    return absl::InvalidArgumentError(absl::StrCat(
        options.path, " is not a server's; make one with `spraynic keys create --mode server`"));
  }
  domain.mode = Mode::kClient;
  ASSIGN_OR_RETURN(domain.client, IpAddress::Parse(options.address));
  ASSIGN_OR_RETURN(const tss::Crypto* crypto, tss::LoadCrypto());
  for (std::optional<tss::Key>& key : file.set.keys) {
    if (!key) continue;
    key = crypto->ClientKey(*key, domain.client);
    if (!key) return absl::InternalError("OpenSSL could not derive the client's key");
  }
  // Only what this command can make again is replaced.
  const absl::StatusOr<KeyFile> former = KeyFile::Read(options.client_path);
  absl::Status status =
      Save(file, options.client_path, former.ok() && former->set.domain.mode == Mode::kClient);
  if (!absl::IsAlreadyExists(status)) return status;
  return absl::AlreadyExistsError(absl::StrCat(
      options.client_path, " exists and is not a client's key file; name another, or remove it"));
}

absl::Status Show(const KeysOptions& options) {
  ASSIGN_OR_RETURN(const KeyFile file, KeyFile::Read(options.path));
  Describe(options.path, file);
  return absl::OkStatus();
}

}  // namespace

void AddKeysCommand(CLI::App& app) {
  CLI::App& keys = *app.add_subcommand("keys", "Make and rotate the keys that encrypt UET");
  keys.require_subcommand(1);
  const auto options = std::make_shared<KeysOptions>();
  const auto add = [&](const char* name, const char* help) -> CLI::App& {
    CLI::App& command = *keys.add_subcommand(name, help);
    command.add_option("FILE", options->path, "The key file")->required();
    return command;
  };

  CLI::App& create = add("create", "Make a key file with a random key");
  create.add_option("--mode", options->mode, "How packets' keys come from that key")
      ->transform(CLI::IsMember(kModes, CLI::ignore_case))
      ->capture_default_str();
  create.add_option("--domain", options->domain.id, "The secure domain's identifier")
      ->check(CLI::Range(1U, uet::TssHeader::kMaxDomain))
      ->capture_default_str();
  const CLI::Option* shift =
      create
          .add_option("--rekey-shift", options->domain.rekey_shift,
                      "A cluster's sender derives a new key every 2^N packets")
          ->check(CLI::Range(tss::Domain::kLeastRekeyShift, tss::Domain::kMostRekeyShift))
          ->capture_default_str();
  OnCommand(create, [options, shift] { return Create(*options, !shift->empty()); });

  CLI::App& rotate = add("rotate", "Bring in a new key, which running programs take up");
  rotate
      .add_option("--after", options->seconds,
                  "Seconds in which every holder must get the file; 0 drops the old key at once")
      ->check(CLI::Range(0U, kLongestRotation))
      ->capture_default_str();
  OnCommand(rotate, [options] { return Rotate(*options); });

  CLI::App& client = add("client", "Derive a client's key file from its server's");
  client.add_option("ADDRESS", options->address, "The client's IP address")->required();
  client.add_option("OUTPUT", options->client_path, "The file to give that client")->required();
  OnCommand(client, [options] { return MakeClient(*options); });

  OnCommand(add("show", "Check a key file and describe it, without its keys"),
            [options] { return Show(*options); });
}

}  // namespace spraynic
