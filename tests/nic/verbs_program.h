// A random verbs program, for every transport that has all of RC's operations.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <vector>

#include "tests/nic/cluster.h"
#include "tests/nic/random_faults.h"
#include "tests/support/status.h"

namespace spraynic::testing {

using Data = std::vector<uint8_t>;

inline Data Part(const Data& bytes, size_t offset, size_t size) {
  return {bytes.begin() + offset, bytes.begin() + offset + size};
}

// Random operations of every kind on one QP, checked against running them one after another.
class Program {
 public:
  Program(End sender, End receiver, uint32_t mtu, uint64_t seed)
      : sender_(sender),
        receiver_(receiver),
        random_(seed),
        count_(1 + random_.Below(kMostOperations)),
        local_(sender.host->Register(count_ * kLongest)),
        inbox_(receiver.host->Register(count_ * kLongest)),
        target_(receiver.host->Register(2 * kLongest)),
        model_(target_.bytes) {
    while (posted_ < count_) Post(mtu);
  }

  bool done() const { return fetched_.empty() && messages_.empty(); }
  bool MemoryIsRight() const { return target_.bytes == model_; }

  void Step(Nanos now) {
    // Receives come late, so that senders meet RNR.
    for (; receives_posted_ < receives_needed_ && now >= next_receive_; ++receives_posted_) {
      const size_t at = receives_posted_ * kLongest;
      std::array<ibv_sge, 2> pieces = {{{inbox_.address(at), 100, inbox_.key},
                                        {inbox_.address(at + 100), kLongest - 100, inbox_.key}}};
      Must(receiver_.qp->PostReceive({.wr_id = at, .sg_list = pieces.data(), .num_sge = 2}));
      if (random_.Chance(0.2)) next_receive_ = now + random_.Below(100 * kMicrosecond);
    }
    for (const ibv_wc& completion : sender_.TakeSendCompletions()) CheckSend(completion);
    for (const ibv_wc& completion : receiver_.TakeReceiveCompletions()) CheckReceive(completion);
  }

 private:
  static constexpr uint32_t kLongest = 24 << 10;
  static constexpr uint32_t kMostOperations = 80;

  struct Message {
    Data sent;  // Empty for a Write.
    uint32_t length;
    uint32_t immediate;  // 0 for none.
  };

  bool IsOneWord() const { return IsAtomic(opcode_) || opcode_ == IBV_WR_ATOMIC_WRITE; }

  void Choose(uint32_t mtu) {
    opcode_ =
        Pick(random_, {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                       IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
                       IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_WRITE});
    size_ = IsOneWord()
                ? 8
                : Pick(random_, {0U, 1U, 67U, mtu - 1, mtu, mtu + 1, random_.Below(kLongest)});
  }

  void Post(uint32_t mtu) {
    if (posted_ == 0 || !random_.Chance(repetition_)) Choose(mtu);
    const ibv_wr_opcode opcode = opcode_;
    const uint32_t size = size_;
    const uint32_t from = posted_++ * kLongest;
    const uint32_t to = IsOneWord() ? 8 * random_.Below(4) : random_.Below(kLongest);
    FillRandomly({&local_.bytes[from], size}, random_);

    const uint32_t cut = IsOneWord() || random_.Chance(0.5) ? size : random_.Below(size + 1);
    std::array<ibv_sge, 2> pieces = {{{local_.address(from), cut, local_.key},
                                      {local_.address(from + cut), size - cut, local_.key}}};
    ibv_send_wr request{.wr_id = from,
                        .sg_list = pieces.data(),
                        .num_sge = cut == size ? 1 : 2,
                        .opcode = opcode,
                        .send_flags = IBV_SEND_SIGNALED,
                        .imm_data = htobe32(posted_),
                        .wr = {.rdma = {target_.address(to), target_.key}}};
    if (size <= 256 && random_.Chance(0.3)) request.send_flags |= IBV_SEND_INLINE;
    if (IsAtomic(opcode)) {
      const uint64_t operand =
          random_.Chance(0.5) ? LoadRaw<uint64_t>(&model_[to]) : random_.Next();
      request.wr.atomic = {target_.address(to), operand, random_.Next(), target_.key};
    }
    // Without a fence, a Read may see what later requests wrote.
    if (opcode != IBV_WR_RDMA_READ && !IsSend(opcode) && std::exchange(read_unfenced_, false)) {
      request.send_flags |= IBV_SEND_FENCE;
    }
    read_unfenced_ |= opcode == IBV_WR_RDMA_READ;
    Model(request, Part(local_.bytes, from, size), to);
    Must(sender_.host->nic.PostSend(*sender_.qp, request));
  }

  void Model(const ibv_send_wr& request, const Data& data, uint32_t to) {
    const ibv_wr_opcode opcode = request.opcode;
    fetched_.push_back(FetchesData(opcode) ? Part(model_, to, data.size()) : Data());
    const auto word = LoadRaw<uint64_t>(&model_[to]);
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      StoreRaw(&model_[to], word + request.wr.atomic.compare_add);
    } else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
      if (word == request.wr.atomic.compare_add) StoreRaw(&model_[to], request.wr.atomic.swap);
    } else if (!IsSend(opcode) && opcode != IBV_WR_RDMA_READ) {
      std::ranges::copy(data, &model_[to]);
    }
    if (IsSend(opcode) || opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
      ++receives_needed_;
      messages_.push_back({IsSend(opcode) ? data : Data(), static_cast<uint32_t>(data.size()),
                           opcode == IBV_WR_SEND ? 0 : posted_});
    }
  }

  void CheckSend(const ibv_wc& completion) {
    ASSERT_EQ(completion.status, IBV_WC_SUCCESS) << Summary(sender_.host->counters);
    ASSERT_EQ(completion.wr_id, (posted_ - fetched_.size()) * kLongest);
    EXPECT_TRUE(Part(local_.bytes, completion.wr_id, fetched_.front().size()) == fetched_.front());
    fetched_.pop_front();
  }

  void CheckReceive(const ibv_wc& completion) {
    ASSERT_EQ(completion.status, IBV_WC_SUCCESS);
    ASSERT_FALSE(messages_.empty());
    const Message& message = messages_.front();
    EXPECT_EQ(completion.byte_len, message.length);
    EXPECT_EQ((completion.wc_flags & IBV_WC_WITH_IMM) != 0 ? be32toh(completion.imm_data) : 0,
              message.immediate);
    EXPECT_TRUE(Part(inbox_.bytes, completion.wr_id, message.sent.size()) == message.sent);
    messages_.pop_front();
  }

  End sender_;
  End receiver_;
  Random random_;
  // How often a request has the opcode and size of the one before.
  double repetition_ = Pick(random_, {0.0, 0.85});
  ibv_wr_opcode opcode_ = IBV_WR_SEND;
  uint32_t size_ = 0;
  uint32_t count_;
  Buffer& local_;
  Buffer& inbox_;
  Buffer& target_;
  Data model_;
  std::deque<Data> fetched_;  // What each unfinished request must bring back.
  std::deque<Message> messages_;
  uint32_t posted_ = 0;
  bool read_unfenced_ = false;
  size_t receives_needed_ = 0;
  size_t receives_posted_ = 0;
  Nanos next_receive_ = 0;
};

}  // namespace spraynic::testing
