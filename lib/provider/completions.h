// Completion queues and counters.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>

#include "lib/provider/domain.h"

namespace spraynic::provider {

// It grows as needed and never overruns. Past a limit, its endpoints take no more work.
class FiCompletionQueue : public Object<FiCompletionQueue, fid_cq, FI_CLASS_CQ> {
 public:
  FiCompletionQueue(FiDomain& domain, fi_cq_attr& attributes);
  int Start();
  int Control(int command, void* argument) const { return wakeup_.Control(command, argument); }
  const FiDomain& domain() const { return *domain_; }

  // These three need the lock.
  bool HasRoom() const { return entries_.size() + errors_.size() < limit_; }
  void Push(const fi_cq_tagged_entry& entry, fi_addr_t source) {
    entries_.push_back({entry, source});
    wakeup_.Notify();
  }
  void PushError(const fi_cq_err_entry& entry);

  // `sources` may be null.
  ssize_t Read(void* out, size_t count, fi_addr_t* sources);
  ssize_t ReadOrWait(void* out, size_t count, fi_addr_t* sources, int timeout);
  ssize_t ReadError(fi_cq_err_entry& out);
  int Interrupt();
  // Whether it is empty, and so the program may block on its descriptor.
  bool PrepareToBlock();

 private:
  // Every other format is the start of the tagged one.
  struct Entry {
    fi_cq_tagged_entry fields;
    fi_addr_t source;
  };
  struct Error {
    fi_cq_err_entry fields;
    uint64_t after;  // This many successes come before it.
  };

  ssize_t Take(void* out, size_t count, fi_addr_t* sources);

  const std::shared_ptr<FiDomain> domain_;
  const size_t entry_size_;
  const size_t limit_;
  std::deque<Entry> entries_;
  std::deque<Error> errors_;
  uint64_t taken_ = 0;
  uint64_t signals_ = 0;
  uint64_t signals_seen_ = 0;
  Wakeup wakeup_;
};

class FiCounter : public Object<FiCounter, fid_cntr, FI_CLASS_CNTR> {
 public:
  enum Tally : uint8_t { kSuccesses, kErrors };

  FiCounter(FiDomain& domain, fi_wait_obj wait);
  int Start() { return wakeup_.Open("fi_cntr_open"); }
  int Control(int command, void* argument) const { return wakeup_.Control(command, argument); }
  const FiDomain& domain() const { return *domain_; }

  // Needs the lock.
  void Count(Tally tally, uint64_t amount = 1) {
    values_[tally] += amount;
    unread_ = true;
    wakeup_.Notify();
  }

  uint64_t Read(Tally tally);
  int Add(Tally tally, uint64_t amount);
  int Set(Tally tally, uint64_t value);
  int Wait(uint64_t threshold, int timeout);
  // Whether it has not changed since it was last read, and so the program may block.
  bool PrepareToBlock();

 private:
  const std::shared_ptr<FiDomain> domain_;
  uint64_t values_[2] = {};
  uint64_t errors_seen_ = 0;
  bool unread_ = false;
  Wakeup wakeup_;
};

}  // namespace spraynic::provider
