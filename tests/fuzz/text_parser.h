// For fuzzers of text. An input is the number of a parser, and then what it is given.
#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "tests/fuzz/target.h"
#include "tests/support/process.h"

namespace spraynic::testing {

struct TextParser {
  void (*check)(const std::string& text);
  std::vector<std::string> examples;
};

// Its words are those of the examples, and numbers at the edges of their types.
inline Corpus CorpusOf(std::span<const TextParser> parsers, size_t longest) {
  std::set<std::string> words = absl::StrSplit(
      "0 1 -1 255 256 65535 65536 2147483647 2147483648 4294967295 4294967296 9223372036854775807 "
      "18446744073709551615 1e308 1e-320 1e19 inf nan 0x10 % on off , = : + \xef\xbb\xbf \r\n",
      ' ');
  Corpus corpus{.longest = longest};
  for (size_t number = 0; number < parsers.size(); ++number) {
    for (const std::string& example : parsers[number].examples) {
      corpus.Add(number, example);
      for (const auto word :
           absl::StrSplit(example, absl::ByAnyChar(" ,=:+'\n"), absl::SkipEmpty())) {
        if (word.size() <= 32) words.emplace(word);
      }
    }
  }
  corpus.words.assign(words.begin(), words.end());
  return corpus;
}

// The parser runs in a scratch directory, where the names of files that it is given are harmless.
inline void ParseWithOneOf(std::span<const TextParser> parsers, Bytes input) {
  static const TemporaryDirectory scratch;
  static const std::filesystem::path home = std::filesystem::current_path();
  std::filesystem::current_path(scratch.path());
  const absl::Cleanup go_home = [] { std::filesystem::current_path(home); };
  parsers[input[0] % parsers.size()].check({input.begin() + 1, input.end()});
}

}  // namespace spraynic::testing
