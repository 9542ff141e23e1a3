#include "apps/spraynic/doctor/doctor.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "apps/spraynic/doctor/checks.h"
#include "lib/base/user_directory.h"

namespace spraynic::doctor {
namespace {

namespace fs = std::filesystem;
using Kind = ethdev::PortSpec::Kind;

constexpr unsigned kPatienceSeconds = 60;
constexpr size_t kWidth = 80;

// Returns whether the thing can be used.
bool Report(const char* subject, const Finding& finding) {
  constexpr std::array kVerdicts = {"ok", "note", "NO"};
  std::string line = absl::StrFormat("  %-4s  %-12s", kVerdicts.at(finding.verdict), subject);
  const size_t margin = line.size();
  // A command in backquotes stays on one line, so that it can be copied.
  bool quoted = false;
  for (const absl::string_view piece : absl::StrSplit(finding.text, '`')) {
    std::vector<std::string> words =
        absl::StrSplit(piece, absl::ByAnyChar(" \n"), absl::SkipEmpty());
    if (quoted) words = {absl::StrCat("`", piece, "`")};
    for (const std::string& word : words) {
      const bool punctuation = word.size() == 1 && std::strchr(",.;", word[0]) != nullptr;
      if (!punctuation && line.size() > margin && line.size() + 2 + word.size() > kWidth) {
        std::cout << std::exchange(line, std::string(margin, ' ')) << '\n';
      }
      absl::StrAppend(&line, punctuation ? "" : " ", word);
    }
    quoted = !quoted;
  }
  std::cout << line << '\n' << std::flush;
  return finding.verdict != Finding::kNo;
}

// A device option in the environment could send a trial to one of the machine's interfaces.
void ForgetDeviceOptions() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (absl::StartsWith(name, "SPRAYNIC_") && name != "SPRAYNIC_DIR") names.push_back(name);
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

// Beside the fabrics, so that trials meet the same file system.
absl::StatusOr<fs::path> MakeScratch() {
  const absl::StatusOr<fs::path> user = UserDirectory();
  if (!user.ok()) return user.status();
  std::string name = fs::absolute(*user) / "doctor-XXXXXX";
  if (mkdtemp(name.data()) != nullptr) return fs::path(name);
  return absl::ErrnoToStatus(
      errno, "cannot write in " + user->string() + ", so name another directory in SPRAYNIC_DIR");
}

bool ReportLocalFabric(const absl::StatusOr<fs::path>& scratch) {
  if (!scratch.ok()) return Report("directory", Finding::Of(scratch.status(), ""));
  bool usable = Report("directory", CheckSpace(scratch->parent_path()));
  usable &= Report("UET", CheckTransport("uet", *scratch));
  usable &= Report("MRC", CheckTransport("mrc", *scratch));
  usable &= Report("RoCEv2", CheckTransport("roce", *scratch));
  Report("fabrics", CheckFabrics());
  return usable;
}

}  // namespace

Finding Isolated(const std::function<Finding()>& check) {
  std::array<int, 2> ends{};
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) return Finding::Of(absl::ErrnoToStatus(errno, "cannot start a trial"), "");
  if (child == 0) {
    alarm(kPatienceSeconds);
    const Finding finding = check();
    dprintf(ends[1], "%s", finding.text.c_str());
    _exit(finding.verdict);
  }
  close(ends[1]);
  std::string text;
  std::array<char, 4096> block;
  for (ssize_t size = 0; (size = read(ends[0], block.data(), block.size())) > 0;) {
    text.append(block.data(), size);
  }
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFEXITED(status) && !text.empty()) {
    return {static_cast<Finding::Verdict>(WEXITSTATUS(status)), text};
  }
  return {Finding::kNo,
          absl::StrCat("the trial ended early (",
                       WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited",
                       "); try it by hand with SPRAYNIC_LOG=debug")};
}

absl::Status Run() {
  ForgetDeviceOptions();
  const absl::StatusOr<fs::path> scratch = MakeScratch();
  const absl::Cleanup remove_scratch = [&scratch] {
    std::error_code ignored;
    if (scratch.ok()) fs::remove_all(*scratch, ignored);
  };
  std::cout << "Local fabric\n";
  bool usable = ReportLocalFabric(scratch);
  std::cout << "Libraries\n";
  usable &= Report("verbs", Isolated(CheckVerbs));
  usable &= Report("rdmacm", Isolated(CheckRdmacm));
  if (scratch.ok()) Report("libfabric", Isolated([&] { return CheckLibfabric(*scratch); }));
  std::cout << "DPDK ports\n";
  if (scratch.ok()) Report("memif", Isolated([&] { return CheckMemif(*scratch); }));
  Report("af_packet", Isolated([] { return CheckKernelPort(Kind::kAfPacket); }));
  Report("af_xdp", Isolated([] { return CheckKernelPort(Kind::kAfXdp); }));
  Report("tap", Isolated([] { return CheckKernelPort(Kind::kTap); }));
  Report("PCI", CheckPci());
  std::cout << "Machine\n";
  Report("privileges", CheckPrivileges());
  Report("cores", CheckCores());
  Report("huge pages", CheckHugePages());
  Report("VFIO", CheckVfio());
  if (usable) return absl::OkStatus();
  return absl::FailedPreconditionError("programs cannot run on the local fabric; see above");
}

}  // namespace spraynic::doctor
