#include "tests/soak/stream.h"

#include <rdma/rdma_verbs.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/random.h"

namespace spraynic::testing {
namespace {

constexpr uint32_t kSlots = 8;
constexpr uint32_t kSizeBits = 17, kLongestRead = 3 * 4096;
constexpr uint32_t kGuardSize = 64;  // After a message, and not to be written.
constexpr uint8_t kBlank = 0xa5;
constexpr uint64_t kReadable = UINT64_MAX;  // In place of a message's number.

uint8_t ByteAt(uint64_t key, size_t offset) { return MixBits(key + offset / 8) >> offset % 8 * 8; }

void Fill(std::span<uint8_t> bytes, uint64_t key) {
  for (size_t offset = 0; offset < bytes.size(); ++offset) bytes[offset] = ByteAt(key, offset);
}

void CheckBytes(std::span<const uint8_t> place, size_t size, uint64_t key, uint64_t number) {
  for (size_t offset = 0; offset < size + kGuardSize; ++offset) {
    if (place[offset] != (offset < size ? ByteAt(key, offset) : kBlank)) {
      throw std::runtime_error(
          absl::StrCat("byte ", offset, " of ", size, " is wrong in message ", number));
    }
  }
}

void CheckNumber(const char* what, uint64_t found, uint64_t expected) {
  if (found != expected)
    throw std::runtime_error(absl::StrCat(what, " is ", found, ", not ", expected));
}

}  // namespace

void Require(int result, const char* call) {
  if (result != 0)
    throw std::system_error(result > 0 ? result : errno, std::generic_category(), call);
}

// The same at both ends.
struct Stream::Memory {
  struct Slot {
    std::array<uint8_t, (1 << kSizeBits) + kGuardSize> message;
    std::array<uint8_t, kLongestRead + kGuardSize> read;
    uint64_t sum;
  };

  std::atomic<uint64_t> checked;
  uint64_t sum;
  std::array<uint8_t, kLongestRead> readable;
  std::array<Slot, kSlots> slots;
};

struct Stream::Message {
  uint64_t key;
  uint32_t size;
  uint32_t read_size;
  ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  std::optional<ibv_wr_opcode> fetch;
};

Stream::~Stream() {
  rdma_destroy_ep(id_);
  if (cq_ != nullptr) ibv_destroy_cq(cq_);
  if (region_ != nullptr) ibv_dereg_mr(region_);
}

Stream::Memory& Stream::memory() const { return *reinterpret_cast<Memory*>(mapping_.get()); }

Stream::Message Stream::MessageAt(uint64_t number) const {
  Random random(MixBits(own_.seed) + number);
  Message message{.key = random.Next(),
                  .size = random.Below(2 << random.Below(kSizeBits)),
                  .read_size = 1 + random.Below(kLongestRead)};
  if (writes_only_) return message;
  if (random.Chance(0.5)) message.opcode = IBV_WR_SEND_WITH_IMM;
  if (random.Chance(0.5)) {
    message.fetch = random.Chance(0.5) ? IBV_WR_RDMA_READ : IBV_WR_ATOMIC_FETCH_AND_ADD;
  }
  return message;
}

Stream::Terms Stream::Open(Terms own) {
  // Shared, so that the process's anonymous memory is the library's alone.
  void* start =
      mmap(nullptr, sizeof(Memory), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Require(start == MAP_FAILED ? -1 : 0, "mmap");
  mapping_ = Mapping(static_cast<uint8_t*>(start), Unmapper{sizeof(Memory)});
  region_ = ibv_reg_mr(id_->pd, start, sizeof(Memory),
                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                           IBV_ACCESS_REMOTE_ATOMIC);
  cq_ = ibv_create_cq(id_->verbs, 3 * kSlots, nullptr, nullptr, 0);
  Require(region_ == nullptr || cq_ == nullptr ? -1 : 0, "ibv_reg_mr or ibv_create_cq");
  ibv_qp_init_attr request{.send_cq = cq_,
                           .recv_cq = cq_,
                           .cap = {2 * kSlots, kSlots, 1, 1, 8},
                           .qp_type = IBV_QPT_RC,
                           .sq_sig_all = 1};
  Require(rdma_create_qp(id_, nullptr, &request), "rdma_create_qp");
  ibv_device_attr device{};
  Require(ibv_query_device(id_->verbs, &device), "ibv_query_device");
  writes_only_ = device.atomic_cap == IBV_ATOMIC_NONE;

  own.address = reinterpret_cast<uintptr_t>(start);
  own.rkey = region_->rkey;
  own_ = own;
  if (!sends_) {
    Fill(memory().readable, MessageAt(kReadable).key);
    for (uint64_t number = 0; number < std::min(kSlots, own.length); ++number) PostReceive(number);
  }
  return own;
}

void Stream::Start(const Terms& theirs) {
  theirs_ = theirs;
  started_ = true;
}

bool Stream::finished() const {
  return started_ && completed_ == own_.length && (!sends_ || memory().checked == own_.length);
}

// `remote` is the same place in this end's memory.
void Stream::Post(ibv_send_wr request, const void* local, uint32_t size, const void* remote) const {
  const uint64_t address = theirs_.address + (static_cast<const uint8_t*>(remote) - mapping_.get());
  ibv_sge segment{reinterpret_cast<uintptr_t>(local), size, region_->lkey};
  request.sg_list = &segment;
  request.num_sge = 1;
  if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    request.wr.atomic = {address, 1, 0, theirs_.rkey};
  } else {
    request.wr.rdma = {address, theirs_.rkey};
  }
  Require(ibv_post_send(id_->qp, &request, nullptr), "ibv_post_send");
}

void Stream::PostMessage(uint64_t number) {
  const Message message = MessageAt(number);
  Memory::Slot& slot = memory().slots[number % kSlots];
  if (message.fetch == IBV_WR_RDMA_READ) {
    std::ranges::fill_n(slot.read.begin(), message.read_size + kGuardSize, kBlank);
    Post({.wr_id = number, .opcode = *message.fetch}, &slot.read, message.read_size,
         &memory().readable);
  } else if (message.fetch) {
    Post({.wr_id = number, .opcode = *message.fetch}, &slot.sum, sizeof slot.sum, &memory().sum);
  }
  Fill(std::span(slot.message).first(message.size), message.key);
  Post({.wr_id = number, .opcode = message.opcode, .imm_data = static_cast<uint32_t>(number)},
       &slot.message, message.size, &slot.message);
}

void Stream::PostReceive(uint64_t number) const {
  auto& place = memory().slots[number % kSlots].message;
  std::ranges::fill_n(place.begin(), MessageAt(number).size + kGuardSize, kBlank);
  Require(rdma_post_recv(id_, nullptr, place.data(), place.size(), region_), "rdma_post_recv");
}

void Stream::CheckFetched(const ibv_wc& completion) {
  Memory::Slot& slot = memory().slots[completed_ % kSlots];
  if (completion.opcode == IBV_WC_FETCH_ADD) return CheckNumber("a sum", slot.sum, additions_++);
  CheckBytes(slot.read, MessageAt(completed_).read_size, MessageAt(kReadable).key, completed_);
}

void Stream::CheckReceived(const ibv_wc& completion) const {
  const Message message = MessageAt(completed_);
  CheckNumber("a message's number", completion.imm_data, completed_);
  CheckNumber("a message's size", completion.byte_len, message.size);
  CheckBytes(memory().slots[completed_ % kSlots].message, message.size, message.key, completed_);
}

Stream::Progress Stream::Advance() {
  Progress progress;
  for (ibv_wc completion{}; started_ && ibv_poll_cq(cq_, 1, &completion) == 1;) {
    progress.status = completion.status;
    if (completion.status != IBV_WC_SUCCESS) return progress;
    if ((completion.opcode & IBV_WC_RECV) != 0) {
      CheckReceived(completion);
      if (completed_ + kSlots < own_.length) PostReceive(completed_ + kSlots);
      ++completed_;
      ++progress.messages;
      progress.bytes += completion.byte_len;
    } else if (!sends_) {
      reporting_ = false;
    } else {
      CheckNumber("a completion's number", completion.wr_id, completed_);
      const bool fetched =
          completion.opcode == IBV_WC_RDMA_READ || completion.opcode == IBV_WC_FETCH_ADD;
      fetched ? CheckFetched(completion) : static_cast<void>(++completed_);
    }
  }
  if (sends_ && started_) {
    const uint64_t free_to = std::min(completed_, memory().checked.load()) + kSlots;
    while (posted_ < std::min<uint64_t>(free_to, own_.length)) PostMessage(posted_++);
  } else if (!sends_ && reported_ != completed_ && !std::exchange(reporting_, true)) {
    reported_ = completed_;
    Post({.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_INLINE}, &reported_, sizeof reported_,
         &memory().checked);
  }
  return progress;
}

}  // namespace spraynic::testing
