// libFuzzer's entry points.
#include "tests/fuzz/target.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/support/process.h"

namespace spraynic::testing {
namespace {

namespace fs = std::filesystem;

// Returns libFuzzer's options for it. Their last is the directory of the seeds.
std::vector<std::string> WriteCorpus(const Corpus& corpus, const fs::path& directory) {
  const fs::path seeds = directory / "seeds", words = directory / "words";
  fs::create_directory(seeds);
  for (size_t i = 0; i < corpus.seeds.size(); ++i) {
    std::ofstream file(seeds / std::to_string(i));
    std::ranges::copy(corpus.seeds[i], std::ostreambuf_iterator(file));
  }
  std::vector<std::string> options = {absl::StrCat("-max_len=", corpus.longest), "-len_control=0"};
  std::ofstream dictionary(words);
  for (const std::string& word : corpus.words) {
    dictionary << '"';
    for (const uint8_t byte : word) dictionary << absl::StrFormat("\\x%02x", byte);
    dictionary << "\"\n";
  }
  if (!corpus.words.empty()) options.push_back("-dict=" + words.string());
  options.push_back(seeds);
  return options;
}

}  // namespace
}  // namespace spraynic::testing

// New inputs go to the first directory, which is the user's if there is one. Files among the
// arguments are only replayed.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  namespace testing = spraynic::testing;
  GTEST_FLAG_SET(throw_on_failure, true);
  static const testing::TemporaryDirectory directory;
  static std::vector<char*> arguments(*argv, *argv + *argc);
  const auto is_file = [](const char* path) { return std::filesystem::is_regular_file(path); };
  if (std::any_of(arguments.begin() + 1, arguments.end(), is_file)) return 0;

  static std::vector<std::string> added =
      testing::WriteCorpus(testing::MakeCorpus(), directory.path());
  for (std::string& each : added) {
    arguments.insert(each.starts_with('-') ? arguments.begin() + 1 : arguments.end(), each.data());
  }
  *argc = arguments.size();
  *argv = arguments.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size != 0) spraynic::testing::Fuzz({data, size});
  return 0;
}
