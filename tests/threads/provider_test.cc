// The libfabric provider from many threads.
#include <gtest/gtest.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "tests/provider/rig.h"
#include "tests/threads/together.h"

namespace spraynic::testing {
namespace {

constexpr int kTransfers = 24;

Info ThreadSafeInfo() {
  return Find([](fi_info& hints) { hints.domain_attr->threading = FI_THREAD_SAFE; });
}

// Opens and closes one of everything on the domain of `rig`.
void ChurnDomain(const Rig& rig) {
  std::array<char, 64> memory{};
  fid_mr* region = nullptr;
  Ok(fi_mr_reg(rig.domain, memory.data(), memory.size(), FI_REMOTE_WRITE, 0, 0, 0, &region,
               nullptr));
  fid_cntr* counter = nullptr;
  fi_cntr_attr plain{.wait_obj = FI_WAIT_UNSPEC};
  Ok(fi_cntr_open(rig.domain, &plain, &counter, nullptr));
  fid_ep* ep = nullptr;
  Ok(fi_endpoint(rig.domain, rig.info.get(), &ep, nullptr));
  Ok(fi_ep_bind(ep, &rig.av->fid, 0));
  Ok(fi_ep_bind(ep, &rig.cq->fid, FI_TRANSMIT | FI_RECV));
  Ok(fi_ep_bind(ep, &counter->fid, FI_SEND));
  Ok(fi_enable(ep));
  Name name{};
  size_t size = name.size();
  Ok(fi_getname(&ep->fid, name.data(), &size));
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  Ok(fi_av_insert(rig.av, name.data(), 1, &address, 0, nullptr));
  Ok(fi_av_remove(rig.av, &address, 1, 0));
  for (fid_t made : {&ep->fid, &counter->fid, &region->fid}) Ok(fi_close(made));
}

TEST(ThreadedProvider, ShareEndpointsAndTheirQueues) {
  Rig sender(ThreadSafeInfo()), receiver(ThreadSafeInfo());
  sender.Open();
  receiver.Open();
  const fi_addr_t peer = sender.Meet(receiver);
  // Small ones go at once, and large ones may wait at the sender for their receive.
  std::vector<std::string> sent, received;
  for (int tag = 0; tag < kThreads * kTransfers; ++tag) {
    sent.emplace_back(tag % 16 == 0 ? 140'000 : tag % 8 == 0 ? 50'000 : 1 + tag, 'a' + tag % 26);
    received.emplace_back(sent.back().size(), ' ');
  }
  const std::array others = {Meanwhile([&] { ChurnDomain(sender); }),
                             Meanwhile([&] { ChurnDomain(receiver); })};
  Together(kThreads, [&](int thread) {
    for (size_t tag = thread; tag < sent.size(); tag += kThreads) {
      Ok(fi_tsend(sender.ep, sent[tag].data(), sent[tag].size(), nullptr, peer, tag, nullptr));
      Ok(fi_trecv(receiver.ep, received[tag].data(), received[tag].size(), nullptr, FI_ADDR_UNSPEC,
                  tag, 0, nullptr));
      const fi_cq_err_entry arrival = receiver.Next();
      ASSERT_EQ(arrival.err, 0);
      EXPECT_EQ(received[arrival.tag], sent[arrival.tag]);
      ASSERT_EQ(sender.Next().err, 0);
    }
  });
  EXPECT_EQ(received, sent);
}

TEST(ThreadedProvider, WaitOnOneCounterWithADomainEach) {
  Rig target(ThreadSafeInfo());
  fid_cntr* writes = target.NewCounter();
  target.Open(0, FI_CQ_FORMAT_TAGGED,
              [&] { Ok(fi_ep_bind(target.ep, &writes->fid, FI_REMOTE_WRITE)); });
  std::vector<uint64_t> words(kThreads * kTransfers);
  const uint64_t key = fi_mr_key(target.Register(words.data(), words.size() * sizeof(uint64_t)));
  std::array<Info, kThreads> infos = {ThreadSafeInfo(), ThreadSafeInfo(), ThreadSafeInfo(),
                                      ThreadSafeInfo()};
  Together(kThreads, [&](int thread) {
    Rig own(std::move(infos[thread]));
    own.Open();
    const fi_addr_t peer = own.Meet(target);
    for (uint64_t index = thread; index < words.size(); index += kThreads) {
      Ok(fi_write(own.ep, &index, sizeof index, nullptr, peer, index * sizeof index, key, nullptr));
      ASSERT_EQ(own.Next().err, 0);
    }
    ASSERT_EQ(fi_cntr_wait(writes, words.size(), kWaitMs), 0);
    for (uint64_t index = 0; index < words.size(); ++index) EXPECT_EQ(words[index], index);
  });
}

}  // namespace
}  // namespace spraynic::testing
