// What each fuzzer defines. Its checks are GoogleTest's, and the first to fail ends the run.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/bytes.h"

namespace spraynic::testing {

using Data = std::vector<uint8_t>;

struct Corpus {
  void Add(uint8_t first, Bytes rest) {
    seeds.push_back({first});
    seeds.back().insert(seeds.back().end(), rest.begin(), rest.end());
  }
  void Add(uint8_t first, const std::string& text) { Add(first, Data(text.begin(), text.end())); }

  std::vector<Data> seeds;
  std::vector<std::string> words;  // For mutations to insert.
  size_t longest = 0;              // Of the inputs to try.
};

Corpus MakeCorpus();
void Fuzz(Bytes input);

}  // namespace spraynic::testing
