// Kills a process at a chosen point of its run.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace spraynic::testing {

struct KillPoint {
  int call;   // Counted from 1 over all threads. With no `steps`, that system call is not made.
  int steps;  // Instructions that its thread then runs.
};

// The reason to skip, if this system forbids ptrace.
std::optional<std::string> TracingUnavailable();

// Runs `body` in a child, and at `point` calls `before_kill` and kills it. False if the child ended
// before that call. Throws if it failed.
bool KillAt(
    KillPoint point, const std::function<void()>& body,
    const std::function<void()>& before_kill = [] {});

}  // namespace spraynic::testing
