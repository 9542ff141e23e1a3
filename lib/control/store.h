// The controller state of one network: a directory that its NICs and controllers share.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/local/file_locks.h"
#include "drivers/local/owned_file.h"
#include "lib/base/status.h"
#include "lib/control/event_log.h"
#include "lib/control/records.h"

namespace spraynic::control {

// One host, or with none all of them.
using Scope = std::optional<int>;

// Each record is a file that is replaced whole, so readers take no lock and a killed writer leaves
// nothing half done. Thread-safe.
class Store {
 public:
  // Shows, for as long as it and its process live, that a NIC uses a profile.
  class Claim {
   public:
    // For each EV, how many of the NIC's QPs assume that it is bad.
    using BadCounts = std::array<std::atomic<uint32_t>, kMaxEvs>;

    Claim(std::unique_ptr<OwnedFile> file, Mapping mapping)
        : file_(std::move(file)), mapping_(std::move(mapping)) {}

    BadCounts& bad_counts() const { return *reinterpret_cast<BadCounts*>(mapping_.get()); }

   private:
    const std::unique_ptr<OwnedFile> file_;
    const Mapping mapping_;
  };

  // What all the claims on one profile say.
  struct Usage {
    int nics = 0;
    std::bitset<kMaxEvs> bad;
  };

  // Makes the directory if it is missing, and removes the claims of processes that have ended.
  static absl::StatusOr<std::shared_ptr<Store>> Open(const std::filesystem::path& directory);

  // Grows with each change to a record.
  const std::atomic<uint64_t>& generation() const { return board().generation; }
  EventLog& events() const { return board().events; }

  // A record that was never written has its default value.
  template <typename Record>
  absl::StatusOr<std::unique_ptr<Record>> Read(Scope scope, uint64_t id) const {
    static_assert(std::is_trivially_copyable_v<Record>);
    auto record = std::make_unique<Record>();
    RETURN_IF_ERROR(ReadBytes(Name<Record>(scope, id), record.get(), sizeof(Record)));
    return record;
  }
  // In rising order.
  template <typename Record>
  std::vector<uint64_t> Ids(Scope scope) const {
    return IdsAfter(Prefix(Record::kKind, scope));
  }

  // Excludes other controllers, and is held over each Write and Remove. NICs never wait for it.
  absl::StatusOr<ExclusiveSection> Lock() const;
  template <typename Record>
  absl::Status Write(Scope scope, uint64_t id, const Record& record) {
    return WriteBytes(Name<Record>(scope, id), &record, sizeof record);
  }
  template <typename Record>
  absl::Status Remove(Scope scope, uint64_t id) {
    return RemoveFile(Name<Record>(scope, id));
  }

  template <typename Record>
  absl::StatusOr<std::unique_ptr<Claim>> MakeClaim(Scope scope, uint64_t id) const {
    return ClaimOn(Name<Record>(scope, id));
  }
  // Also removes the claims of processes that have died.
  template <typename Record>
  Usage UsageOf(Scope scope, uint64_t id) const {
    return UsageOfName(Name<Record>(scope, id));
  }

 private:
  struct Board {
    alignas(128) std::atomic<uint64_t> generation;  // Alone, since every poll reads it.
    alignas(128) EventLog events;
  };

  Store(std::filesystem::path directory, Mapping board)
      : directory_(std::move(directory)), board_(std::move(board)) {}

  Board& board() const { return *reinterpret_cast<Board*>(board_.get()); }

  static std::string Prefix(const char* kind, Scope scope);
  template <typename Record>
  static std::string Name(Scope scope, uint64_t id) {
    return Prefix(Record::kKind, scope) + std::to_string(id);
  }

  std::vector<uint64_t> IdsAfter(const std::string& prefix) const;
  absl::Status ReadBytes(const std::string& name, void* out, size_t size) const;
  absl::Status WriteBytes(const std::string& name, const void* bytes, size_t size);
  absl::Status RemoveFile(const std::string& name);
  absl::StatusOr<std::unique_ptr<Claim>> ClaimOn(const std::string& name) const;
  Usage UsageOfName(const std::string& name) const;

  const std::filesystem::path directory_;
  const Mapping board_;
};

}  // namespace spraynic::control
