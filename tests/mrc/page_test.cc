// Keeps docs/conformance.md from citing tests that do not exist.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <regex>
#include <set>
#include <string>

namespace spraynic::testing {
namespace {

// "A.B" for each match of `pattern`, which captures A and B.
void CollectNames(const std::filesystem::path& file, const std::regex& pattern,
                  std::set<std::string>& names) {
  std::ifstream in(file);
  const std::string text(std::istreambuf_iterator<char>(in), {});
  for (std::sregex_iterator at(text.begin(), text.end(), pattern), end; at != end; ++at) {
    names.insert(at->str(1) + "." + at->str(2));
  }
}

TEST(ConformancePage, CitesOnlyTestsThatExist) {
  const std::filesystem::path root = SPRAYNIC_SOURCE_DIR;
  const std::regex definition(R"(\nTEST(?:_F|_P)?\((\w+),\s*(\w+)\))");
  std::set<std::string> defined;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root / "tests")) {
    if (entry.path().extension() == ".cc") CollectNames(entry.path(), definition, defined);
  }
  std::set<std::string> cited;
  CollectNames(root / "docs/conformance.md", std::regex(R"(`([A-Z]\w*)\.([A-Z]\w*)`)"), cited);
  EXPECT_FALSE(cited.empty());
  for (const std::string& name : cited) EXPECT_TRUE(defined.contains(name)) << name;
}

}  // namespace
}  // namespace spraynic::testing
