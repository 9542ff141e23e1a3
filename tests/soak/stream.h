// Numbered messages over one connection, of which every byte is checked.
#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>

#include "drivers/local/shared_file.h"

namespace spraynic::testing {

// Each message is a Write or a Send, with its number as the immediate, and may follow a Read or a
// fetch-add. MRC has only the Write. The receiver writes back how many it has checked. A wrong byte
// or number throws.
class Stream {
 public:
  // What each end tells the other.
  struct Terms {
    uint64_t seed;  // Of every size, opcode and byte.
    uint32_t length;
    uint32_t peer;  // Which process this end is in, and in which of its lives.
    uint32_t life;
    uint32_t rkey;
    uint64_t address;
  };

  // Owns `id`.
  Stream(rdma_cm_id* id, bool sends) : id_(id), sends_(sends) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // Makes the QP, and gives `own` with its memory filled in.
  Terms Open(Terms own);
  void Start(const Terms& theirs);

  struct Progress {
    uint64_t messages = 0;  // Received and checked.
    uint64_t bytes = 0;
    ibv_wc_status status = IBV_WC_SUCCESS;
  };
  Progress Advance();

  rdma_cm_id* id() const { return id_; }
  bool sends() const { return sends_; }
  // Whether this end knows that every message has been checked.
  bool finished() const;

 private:
  struct Memory;
  struct Message;

  Memory& memory() const;
  Message MessageAt(uint64_t number) const;
  void Post(ibv_send_wr request, const void* local, uint32_t size, const void* remote) const;
  void PostMessage(uint64_t number);
  void PostReceive(uint64_t number) const;
  void CheckFetched(const ibv_wc& completion);
  void CheckReceived(const ibv_wc& completion) const;

  rdma_cm_id* const id_;
  const bool sends_;
  bool writes_only_ = false;
  bool started_ = false;
  Terms own_{};
  Terms theirs_{};
  Mapping mapping_;
  ibv_mr* region_ = nullptr;
  ibv_cq* cq_ = nullptr;

  uint64_t posted_ = 0;
  uint64_t completed_ = 0;  // Messages sent, or received and checked.
  uint64_t additions_ = 0;
  uint64_t reported_ = 0;
  bool reporting_ = false;
};

// Throws unless a call of verbs or the CM gave 0.
void Require(int result, const char* call);

}  // namespace spraynic::testing
