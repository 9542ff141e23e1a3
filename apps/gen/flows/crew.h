// A few threads, each of which polls its share of the hosts in turn.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "apps/gen/flows/host.h"

namespace spraynic::gen::flows {

class Crew {
 public:
  // One thread is pinned to each of `cores`. With none, it takes a few that the process may use.
  Crew(std::span<const std::unique_ptr<Host>> hosts, std::span<const int> cores);

  size_t size() const { return threads_.size(); }
  // The first error of any host. The thread that met it has ended.
  absl::Status status() const;

 private:
  mutable std::mutex mutex_;
  absl::Status status_;
  std::vector<std::jthread> threads_;
};

}  // namespace spraynic::gen::flows
