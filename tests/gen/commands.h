// Running `spraynic` from a line of words, with or without a terminal.
#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pty.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "apps/common/wait_for_input.h"
#include "lib/base/clock.h"
#include "tests/support/process.h"

namespace spraynic::gen {

inline Command Spraynic(const std::string& words, const std::string& input = "") {
  Command command = testing::Spraynic(absl::StrSplit(words, ' ', absl::SkipEmpty()));
  command.input = input;
  return command;
}

inline ProcessResult Succeed(const Command& command) {
  ProcessResult result = testing::Finish(command);
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_FALSE(result.left_children);
  return result;
}

class Terminal {
 public:
  Terminal(const std::string& words, const winsize& size) {
    int device = -1;
    if (openpty(&keyboard_, &device, nullptr, nullptr, &size) != 0) throw std::runtime_error("pty");
    fcntl(keyboard_, F_SETFD, FD_CLOEXEC);
    Command command = Spraynic(words);
    command.environment = {{"TERM", "xterm"}};
    command.input_fd = command.output_fd = command.error_fd = device;
    process = testing::Start(command);
    close(device);
  }
  ~Terminal() { HangUp(); }

  // Returns what appears on the screen after `keys`, once that includes `awaited`.
  std::string Type(const std::string& keys, const std::string& awaited) const {
    EXPECT_EQ(write(keyboard_, keys.data(), keys.size()), std::ssize(keys));
    std::string screen;
    std::array<char, 4096> block;
    const Nanos deadline = MonotonicNow() + testing::kPatience;
    while (!absl::StrContains(screen, awaited) &&
           WaitForInput(keyboard_, deadline - MonotonicNow())) {
      const ssize_t length = read(keyboard_, block.data(), block.size());
      if (length <= 0) break;
      screen.append(block.data(), length);
    }
    EXPECT_THAT(screen, ::testing::HasSubstr(awaited));
    return screen;
  }

  bool Echoes() const {
    termios modes{};
    return tcgetattr(keyboard_, &modes) == 0 && (modes.c_lflag & ECHO) != 0;
  }

  void HangUp() { close(std::exchange(keyboard_, -1)); }

  std::unique_ptr<Process> process;

 private:
  int keyboard_ = -1;
};

}  // namespace spraynic::gen
