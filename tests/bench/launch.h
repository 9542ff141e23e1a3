// Starts the programs that are measured, and reads their output. Whatever fails throws
// std::runtime_error, with the command.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tests/support/process.h"

namespace spraynic::bench {

using Words = std::vector<std::string>;

inline constexpr int kClient = 0, kServer = 1;  // Each is also its core, and its side of a wire.

Words operator+(Words first, const Words& second);

// From now on, each command goes to standard error as it starts.
void ShowCommands();

Command OnCore(int core, const Words& words);
// The path of another program of this folder.
std::string OwnProgram(const char* name);

// These give standard output: for a pair, the client's.
std::string Run(const Command& command);
std::string RunPair(const Command& server, uint16_t port, const Command& client);
// For two that can start in either order.
std::string RunTogether(const Command& server, const Command& client);

// A field of the last line that starts with `first` and has a number there.
double FieldOf(const std::string& output, const std::string& first, size_t field);

// For programs that take a count and no time limit: how many messages last about 0.3 s, if each
// takes `microseconds` and then its bytes move at `gbps`.
std::string CountFor(uint64_t size, double microseconds, double gbps);

// A program that reads its orders from standard input.
class Prompt {
 public:
  explicit Prompt(Command command);
  Prompt(const Prompt&) = delete;
  Prompt& operator=(const Prompt&) = delete;
  ~Prompt();

  Process& process() const { return *process_; }
  void Type(const char* lines) const;
  void Await(const char* text) const;

 private:
  std::array<int, 2> pipe_{};
  std::unique_ptr<Process> process_;
};

}  // namespace spraynic::bench
