// The provider, as stock libfabric loads it.
#include <gtest/gtest.h>
#include <poll.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <spraynic/fi_ext_spraynic.h>
#include <spraynic/spraynic.h>

#include <algorithm>
#include <complex>
#include <cstring>
#include <thread>
#include <tuple>

#include "drivers/local/local_fabric.h"
#include "tests/provider/atomic_model.h"
#include "tests/provider/rig.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

constexpr int kBadJob = 0x1b, kBadKey = 0x1c, kBadAddress = 0x1d, kTooLong = 0x22;

// For the whole process, since libfabric's other providers open the device and keep it.
const TemporaryDirectory kDirectory;

std::string Text(size_t size) {
  std::string text(size, 0);
  for (size_t i = 0; i < size; ++i) text[i] = 'a' + (i + i / 251) % 26;
  return text;
}

TEST(GetInfo, GivesWhatWasAskedForAndNoMore) {
  const Info info = Find([](fi_info& hints) {
    hints.caps = FI_TAGGED | FI_SEND;
    hints.mode = FI_CONTEXT;
    hints.domain_attr->mr_mode = 0;
    hints.tx_attr->msg_order = FI_ORDER_SAS;
    hints.tx_attr->size = 5000;
  });
  ASSERT_NE(info, nullptr);
  EXPECT_EQ(info->next, nullptr);
  EXPECT_STREQ(info->fabric_attr->prov_name, "spraynic");
  EXPECT_EQ(info->caps & (FI_TAGGED | FI_SEND | FI_RECV | FI_MSG | FI_RMA | FI_DIRECTED_RECV),
            FI_TAGGED | FI_SEND);
  EXPECT_EQ(info->mode | info->domain_attr->mr_mode, 0);
  EXPECT_EQ(info->rx_attr->msg_order, FI_ORDER_SAS);
  EXPECT_EQ(info->tx_attr->size, 5000);
}

TEST(GetInfo, RefusesWhatIsNotOffered) {
  const std::vector<Edit> edits = {
      [](fi_info& hints) { hints.caps |= FI_HMEM; },
      [](fi_info& hints) { hints.ep_attr->type = FI_EP_MSG; },
      [](fi_info& hints) { hints.ep_attr->type = FI_EP_DGRAM; },
      [](fi_info& hints) { hints.ep_attr->max_msg_size = size_t{1} << 32; },
      [](fi_info& hints) { hints.ep_attr->auth_key_size = 8; },
      [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IN; },
      [](fi_info& hints) { hints.tx_attr->iov_limit = 5; },
      [](fi_info& hints) { hints.tx_attr->comp_order = FI_ORDER_STRICT; },
      [](fi_info& hints) { hints.domain_attr->mr_mode = 0; },
      [](fi_info& hints) { hints.domain_attr->name = strdup("mlx5_0"); }};
  for (size_t i = 0; i < edits.size(); ++i) EXPECT_EQ(Find(edits[i]), nullptr) << i;
  EXPECT_EQ(Find(nullptr, "16777216"), nullptr);
}

class Provider : public ::testing::Test {
 protected:
  Provider() {
    a_.Open();
    b_.Open();
    to_b_ = a_.Meet(b_);
  }

  ssize_t Probe(uint64_t tag, uint64_t flags, void* context, std::string* into = nullptr) const {
    const iovec piece = into != nullptr ? iovec{into->data(), into->size()} : iovec{};
    const fi_msg_tagged message{&piece, nullptr, 1, FI_ADDR_UNSPEC, tag, 0, context};
    return fi_trecvmsg(b_.ep, &message, flags);
  }

  // Runs each operation on every triple of `values`, in each call that it belongs to.
  template <typename T>
  void CheckAtomics(fi_datatype type, std::initializer_list<T> values) {
    alignas(16) std::array<T, 2> cells;
    const uint64_t key = fi_mr_key(b_.Register(cells.data(), sizeof cells));
    for (int number = 0; number < FI_ATOMIC_OP_LAST; ++number) {
      const auto op = static_cast<fi_op>(number);
      const bool defined = Apply<T>(op, T(1), T(1), T(1)).has_value();
      size_t count = 0;
      const int valid = op >= FI_CSWAP ? fi_compare_atomicvalid(a_.ep, type, op, &count)
                                       : fi_fetch_atomicvalid(a_.ep, type, op, &count);
      ASSERT_EQ(valid, defined ? 0 : -FI_EOPNOTSUPP) << type << " " << op;
      for (size_t i = 0; defined && i < values.size() * values.size() * 2; ++i) {
        const T* value = values.begin();
        ASSERT_TRUE(DoesAsDefined(type, op, cells, key, value[i / 2 % values.size()],
                                  value[(i / 2 + i % 2 + 1) % values.size()],
                                  value[i / 2 / values.size()]))
            << "type " << type << ", operation " << op << ", case " << i;
      }
    }
  }

  template <typename T>
  bool DoesAsDefined(fi_datatype type, fi_op op, std::array<T, 2>& cells, uint64_t key, T target,
                     T operand, T compare) {
    const T expected = *Apply(op, target, operand, compare);
    T fetched{};
    cells = {target, target};
    Ok(op >= FI_CSWAP ? fi_compare_atomic(a_.ep, &operand, 1, nullptr, &compare, nullptr, &fetched,
                                          nullptr, to_b_, 0, key, type, op, nullptr)
                      : fi_fetch_atomic(a_.ep, &operand, 1, nullptr, &fetched, nullptr, to_b_, 0,
                                        key, type, op, nullptr));
    if (a_.Next().err != 0 || fetched != target || cells != std::array{expected, target})
      return false;
    if (op >= FI_CSWAP || op == FI_ATOMIC_READ) return true;
    cells = {target, target};
    const std::array operands{operand, operand};
    Ok(fi_atomic(a_.ep, operands.data(), 2, nullptr, to_b_, 0, key, type, op, nullptr));
    return a_.Next().err == 0 && cells == std::array{expected, expected};
  }

  Rig a_;
  Rig b_;
  fi_addr_t to_b_;
  std::string in_ = std::string(100, '.');
};

TEST_F(Provider, SendsFromAndToUnregisteredPieces) {
  b_.Meet(b_);
  const fi_addr_t from_a = b_.Meet(a_);
  for (const size_t size : {0, 1, 4096, 16385, 3'000'000}) {
    std::string out = Text(size), in(size, 0);
    const std::array<iovec, 2> from{{{out.data(), size / 3}, {&out[size / 3], size - size / 3}}};
    const std::array<iovec, 2> to{{{in.data(), size / 2}, {&in[size / 2], size - size / 2}}};
    Ok(fi_recvv(b_.ep, to.data(), nullptr, 2, FI_ADDR_UNSPEC, &in));
    Ok(fi_sendv(a_.ep, from.data(), nullptr, 2, to_b_, &out));
    fi_addr_t source = 0;
    const fi_cq_err_entry received = b_.Next(&source), sent = a_.Next();
    EXPECT_EQ(std::tuple(received.op_context, received.flags, received.len, source),
              std::tuple(&in, FI_MSG | FI_RECV, size, from_a));
    EXPECT_EQ(std::tuple(sent.op_context, sent.flags), std::tuple(&out, FI_MSG | FI_SEND));
    EXPECT_TRUE(in == out);
  }
}

TEST_F(Provider, MatchesByTagAndSourceAndReportsTruncation) {
  const fi_addr_t from_a = b_.Meet(a_), from_b = b_.Meet(b_);
  int from_other = 0;
  Ok(fi_trecv(b_.ep, nullptr, 0, nullptr, from_b, 0, ~uint64_t{0}, &from_other));
  Ok(fi_trecv(b_.ep, in_.data(), 4, nullptr, from_a, 0x10, 0xf, &in_));
  Ok(fi_tinject(a_.ep, "wrong", 5, to_b_, 0x27));
  Ok(fi_tinjectdata(a_.ep, "too long", 8, 99, to_b_, 0x17));
  const fi_cq_err_entry cut = b_.Next();
  EXPECT_EQ(
      std::tuple(cut.op_context, cut.err, cut.prov_errno, cut.len, cut.olen, cut.tag, cut.data),
      std::tuple(&in_, FI_ETRUNC, kTooLong, 4, 4, 0x17, 99));
  EXPECT_EQ(cut.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
  EXPECT_EQ(in_.substr(0, 6), "too ..");

  Ok(fi_cancel(&b_.ep->fid, &from_other));
  const fi_cq_err_entry cancelled = b_.Next();
  EXPECT_EQ(std::tuple(cancelled.op_context, cancelled.err), std::tuple(&from_other, FI_ECANCELED));
  EXPECT_EQ(fi_cancel(&b_.ep->fid, &from_other), -FI_ENOENT);
  EXPECT_EQ(fi_cq_read(a_.cq, in_.data(), 1), -FI_EAGAIN);
}

TEST_F(Provider, PeeksClaimsAndDiscards) {
  for (const size_t size : {10, 50'000, 200'000}) {
    std::string out = Text(size), in(size, 0);
    for (const uint64_t tag : {1, 2, 3})
      Ok(fi_tsend(a_.ep, out.data(), size, nullptr, to_b_, tag, nullptr));
    fi_context claim, other;
    ASSERT_TRUE(
        Eventually([&] { return Probe(3, FI_PEEK, nullptr) == 0 && b_.Next().len == size; }));
    Ok(Probe(1, FI_PEEK | FI_CLAIM, &claim));
    EXPECT_EQ(b_.Next().len, size);
    Ok(Probe(1, FI_PEEK, nullptr));
    EXPECT_EQ(b_.Next().err, FI_ENOMSG);
    EXPECT_EQ(Probe(1, FI_CLAIM, &other, &in), -FI_EINVAL);
    Ok(Probe(1, FI_CLAIM, &claim, &in));
    EXPECT_EQ(b_.Next().err, 0);
    EXPECT_TRUE(in == out);

    Ok(Probe(2, FI_PEEK | FI_DISCARD, &other));
    Ok(Probe(3, FI_PEEK | FI_CLAIM, &claim));
    Ok(Probe(3, FI_CLAIM | FI_DISCARD, &claim));
    for (int i = 0; i < 3; ++i) EXPECT_EQ(b_.Next().err + a_.Next().err, 0);
    Ok(Probe(2, FI_PEEK, nullptr));
    EXPECT_EQ(b_.Next().err, FI_ENOMSG);
  }
}

TEST_F(Provider, AnEndpointThatClosesStillAnswersASendThatItDiscarded) {
  const auto set_loss = [fabric = Must(LocalFabric::Open(kDefaultFabric))](double loss) {
    Must(fabric->EditImpairments([&](FabricConfig& config) {
      config.impairments.loss = loss;
      return absl::OkStatus();
    }));
  };
  std::string out = Text(200'000);
  Ok(fi_tsend(a_.ep, out.data(), out.size(), nullptr, to_b_, 1, nullptr));
  ASSERT_TRUE(Eventually([&] { return Probe(1, FI_PEEK, nullptr) == 0 && b_.Next().err == 0; }));
  set_loss(1);
  fi_context context;
  EXPECT_EQ(Probe(1, FI_PEEK | FI_DISCARD, &context), 0);
  const std::jthread repair([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    set_loss(0);
  });
  Ok(fi_close(&std::exchange(b_.ep, nullptr)->fid));
  EXPECT_EQ(a_.Next().err, 0);
}

TEST_F(Provider, InjectsUpToTheSizeThatItOffers) {
  const size_t most = a_.info->tx_attr->inject_size;
  EXPECT_EQ(most, 16 << 10);
  std::string out = Text(most + 1), in(most, 0);
  EXPECT_EQ(fi_inject(a_.ep, out.data(), most + 1, to_b_), -FI_EMSGSIZE);
  Ok(fi_inject(a_.ep, out.data(), most, to_b_));
  std::ranges::fill(out, 0);
  Ok(fi_recv(b_.ep, in.data(), most, nullptr, FI_ADDR_UNSPEC, nullptr));
  EXPECT_EQ(b_.Next().len, most);
  EXPECT_TRUE(in == Text(most));
}

TEST_F(Provider, AMultiReceiveTakesMessagesUntilLittleIsLeft) {
  const size_t least = 30;
  Ok(fi_setopt(&b_.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least));
  const std::string out = Text(75);
  Ok(fi_send(a_.ep, out.data(), 25, nullptr, to_b_, nullptr));
  a_.Next();
  const iovec piece{in_.data(), in_.size()};
  const fi_msg message{&piece, nullptr, 1, FI_ADDR_UNSPEC};
  Ok(fi_recvmsg(b_.ep, &message, FI_MULTI_RECV));
  for (const size_t at : {25, 50, 0}) Ok(fi_inject(a_.ep, &out[at], 25, to_b_));
  for (const size_t at : {0, 25, 50}) {
    const fi_cq_err_entry entry = b_.Next();
    EXPECT_EQ(entry.buf, &in_[at]);
    EXPECT_EQ(entry.flags & FI_MULTI_RECV, at == 50 ? FI_MULTI_RECV : 0);
  }
  EXPECT_EQ(in_, out + std::string(25, '.'));
}

TEST_F(Provider, CountersSeeWhatASelectiveQueueLeavesOut) {
  Rig quiet;
  fid_cntr* done = quiet.NewCounter();
  quiet.Open(FI_SELECTIVE_COMPLETION, FI_CQ_FORMAT_CONTEXT,
             [&] { Ok(fi_ep_bind(quiet.ep, &done->fid, FI_SEND | FI_WRITE)); });
  const fi_addr_t peer = quiet.Meet(b_);
  Ok(fi_send(quiet.ep, "x", 1, nullptr, peer, nullptr));
  Ok(fi_inject(quiet.ep, "x", 1, peer));
  const fi_msg message{.addr = peer, .context = &quiet};
  Ok(fi_sendmsg(quiet.ep, &message, FI_COMPLETION));
  EXPECT_EQ(fi_cntr_wait(done, 3, kWaitMs), 0);
  std::array<fi_cq_entry, 3> entries{};
  ASSERT_EQ(fi_cq_read(quiet.cq, entries.data(), 3), 1);
  EXPECT_EQ(std::tuple(entries[0].op_context, entries[1].op_context), std::tuple(&quiet, nullptr));
  EXPECT_EQ(fi_cntr_wait(done, 4, 5), -FI_ETIMEDOUT);

  Ok(fi_inject_write(quiet.ep, "x", 1, peer, 0, 12345));
  EXPECT_EQ(fi_cntr_wait(done, 4, kWaitMs), -FI_EAVAIL);
  EXPECT_EQ(fi_cntr_readerr(done), 1);
  const fi_cq_err_entry error = quiet.Next();
  EXPECT_EQ(std::tuple(error.err, error.prov_errno), std::tuple(FI_EKEYREJECTED, kBadKey));
  EXPECT_EQ(fi_close(&done->fid), -FI_EBUSY);
}

TEST_F(Provider, WritesAndReads) {
  std::string out = Text(100'000), region(out.size() + 8, 0), in(out.size(), 0);
  fid_cntr* writes = b_.NewCounter();
  fid_mr* counted = b_.Register(region.data(), region.size());
  Ok(fi_mr_bind(counted, &writes->fid, FI_REMOTE_WRITE));
  const uint64_t key = fi_mr_key(counted);
  Ok(fi_writedata(a_.ep, out.data(), out.size(), nullptr, 7, to_b_, 8, key, nullptr));
  const fi_cq_err_entry notice = b_.Next();
  EXPECT_EQ(std::tuple(notice.flags, notice.data, notice.len),
            std::tuple(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, 7, out.size()));
  EXPECT_TRUE(region.substr(8) == out);
  EXPECT_EQ(a_.Next().flags, FI_RMA | FI_WRITE);
  Ok(fi_read(a_.ep, in.data(), in.size(), nullptr, to_b_, 8, key, nullptr));
  EXPECT_EQ(a_.Next().flags, FI_RMA | FI_READ);
  EXPECT_TRUE(in == out);
  EXPECT_EQ(fi_cntr_read(writes), 1);

  Ok(fi_write(a_.ep, out.data(), out.size(), nullptr, to_b_, 9, key, nullptr));
  EXPECT_EQ(a_.Next().prov_errno, kBadAddress);
  const uint64_t foreign = fi_mr_key(a_.Register(in.data(), in.size()));
  Ok(fi_write(a_.ep, out.data(), 1, nullptr, to_b_, 0, foreign, nullptr));
  EXPECT_EQ(a_.Next().prov_errno, kBadKey);
}

// As verbs reads it.
uint64_t DeviceCounter(const std::string& name) {
  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_context* context = ibv_open_device(devices[0]);
  std::vector<spraynic_counter> counters(1000);
  size_t count = 0;
  spraynic_query_counters(context, counters.data(), counters.size(), &count);
  ibv_close_device(context);
  ibv_free_device_list(devices);
  counters.resize(count);
  std::erase_if(counters, [&](const spraynic_counter& counter) { return counter.name != name; });
  return counters.at(0).value;
}

TEST_F(Provider, SharesItsDeviceWithVerbsAndReachesSafeRegionsByRudi) {
  Rig owner(Find([](fi_info& hints) { hints.domain_attr->mr_mode |= FI_MR_VIRT_ADDR; }));
  owner.Open();
  const uint64_t key =
      fi_mr_key(owner.Register(in_.data(), in_.size(), FI_SPRAYNIC_IDEMPOTENT_SAFE));
  // RUD has SACKs instead.
  const uint64_t responses = DeviceCounter("rx_acks");
  Ok(fi_write(a_.ep, "safe", 4, nullptr, a_.Meet(owner), reinterpret_cast<uintptr_t>(&in_[1]), key,
              nullptr));
  EXPECT_EQ(a_.Next().err, 0);
  EXPECT_EQ(in_.substr(0, 6), ".safe.");
  EXPECT_EQ(DeviceCounter("rx_acks"), responses + 1);
}

TEST_F(Provider, EveryAtomicOfEveryType) {
  using Wide = unsigned __int128;
  constexpr Wide kPattern = Wide{0x8123456789abcdef} << 64 | 0xfedcba9876543290;
  const auto integers = [&]<typename T>(fi_datatype type, T) {
    CheckAtomics<T>(type, {T(0), T(3), T(-2), T(kPattern)});
  };
  integers(FI_INT8, int8_t());
  integers(FI_UINT8, uint8_t());
  integers(FI_INT16, int16_t());
  integers(FI_UINT16, uint16_t());
  integers(FI_INT32, int32_t());
  integers(FI_UINT32, uint32_t());
  integers(FI_INT64, int64_t());
  integers(FI_UINT64, uint64_t());
  integers(FI_INT128, __int128());
  integers(FI_UINT128, Wide());
  CheckAtomics<float>(FI_FLOAT, {0, 1.5, -2.25, 1e10});
  CheckAtomics<double>(FI_DOUBLE, {0, 1.5, -2.25, 1e100});
  CheckAtomics<std::complex<float>>(FI_FLOAT_COMPLEX, {{0, 0}, {0, 1.5}, {-2, 3}});
  CheckAtomics<std::complex<double>>(FI_DOUBLE_COMPLEX, {{0, 0}, {0, 1.5}, {-2, 3}});
  size_t count = 0;
  EXPECT_EQ(fi_atomicvalid(a_.ep, FI_LONG_DOUBLE, FI_SUM, &count), -FI_EOPNOTSUPP);
}

TEST_F(Provider, AServiceIsAnAddressWithinTheJobOfTheAuthKey) {
  const auto in_job = [](fi_info& hints) {
    hints.ep_attr->auth_key = reinterpret_cast<uint8_t*>(strdup("job"));
    hints.ep_attr->auth_key_size = FI_SPRAYNIC_AUTH_KEY_SIZE;
  };
  Rig server(Find(in_job, "4097")), client(Find(in_job));
  server.Open();
  client.Open();
  fid_ep* twin = nullptr;
  EXPECT_EQ(fi_endpoint(server.domain, server.info.get(), &twin, nullptr), -FI_EADDRINUSE);

  std::array<char, 100> text;
  size_t size = text.size();
  const std::string shown = fi_av_straddr(a_.av, server.name().data(), text.data(), &size);
  const std::string host = shown.substr(6, shown.rfind('/') - 6);
  fi_addr_t peer = 0;
  ASSERT_EQ(fi_av_insertsvc(client.av, host.c_str(), "4097", &peer, 0, nullptr), 1) << shown;
  Ok(fi_recv(server.ep, in_.data(), in_.size(), nullptr, FI_ADDR_UNSPEC, nullptr));
  Ok(fi_send(a_.ep, "stranger", 8, nullptr, a_.Meet(server), nullptr));
  const fi_cq_err_entry refused = a_.Next();
  EXPECT_EQ(std::tuple(refused.err, refused.prov_errno), std::tuple(FI_EACCES, kBadJob));
  Ok(fi_inject(client.ep, "rank", 4, peer));
  EXPECT_EQ(server.Next().len, 4);
}

TEST_F(Provider, DatagramsFitOnePacket) {
  Rig rig(Find([](fi_info& hints) {
    hints.caps = FI_MSG;
    hints.ep_attr->type = FI_EP_DGRAM;
  }));
  rig.Open(0, FI_CQ_FORMAT_MSG);
  const size_t most = rig.info->ep_attr->max_msg_size;
  EXPECT_EQ(rig.info->tx_attr->inject_size, most);
  std::string out = Text(most), in(most, 0);
  const fi_addr_t self = rig.Meet(rig);
  EXPECT_EQ(fi_send(rig.ep, out.data(), most + 1, nullptr, self, nullptr), -FI_EMSGSIZE);
  EXPECT_EQ(fi_tsend(rig.ep, out.data(), 1, nullptr, self, 0, nullptr), -FI_EOPNOTSUPP);
  Ok(fi_recv(rig.ep, in.data(), most, nullptr, 0, nullptr));
  Ok(fi_send(rig.ep, out.data(), most, nullptr, self, nullptr));
  EXPECT_EQ(rig.Next().len + rig.Next().len, most);
  EXPECT_TRUE(in == out);
}

TEST_F(Provider, AnAddressVectorReportsToItsEventQueue) {
  fi_eq_attr queue{.wait_obj = FI_WAIT_UNSPEC};
  fid_eq* eq = nullptr;
  Ok(fi_eq_open(a_.fabric, &queue, &eq, nullptr));
  fi_av_attr map{.type = FI_AV_MAP, .flags = FI_EVENT};
  fid_av* av = nullptr;
  Ok(fi_av_open(a_.domain, &map, &av, nullptr));
  Ok(fi_av_bind(av, &a_.Keep(eq)->fid, 0));
  // A good name, and then one of zeros.
  std::array<fi_addr_t, 2> addresses;
  Ok(fi_av_insert(a_.Keep(av), b_.name().data(), 2, addresses.data(), 0, &map));
  uint32_t event = 0;
  fi_eq_entry entry{};
  fi_eq_err_entry error{};
  EXPECT_EQ(fi_eq_read(eq, &event, &entry, sizeof entry, 0), -FI_EAVAIL);
  Ok(fi_eq_readerr(eq, &error, 0));
  Ok(fi_eq_sread(eq, &event, &entry, sizeof entry, kWaitMs, 0));
  EXPECT_EQ(std::tuple(error.data, addresses[1], event, entry.context, entry.data),
            std::tuple(1, FI_ADDR_NOTAVAIL, FI_AV_COMPLETE, &map, 1));
  EXPECT_EQ(fi_eq_sread(eq, &event, &entry, sizeof entry, 1, 0), -FI_EAGAIN);

  Name name{};
  size_t size = name.size();
  Ok(fi_av_lookup(av, addresses[0], name.data(), &size));
  EXPECT_EQ(name, b_.name());
  Ok(fi_av_remove(a_.av, &to_b_, 1, 0));
  EXPECT_EQ(fi_inject(a_.ep, "x", 1, to_b_), -FI_EINVAL);
  EXPECT_EQ(a_.Meet(a_), to_b_);
}

TEST_F(Provider, ABlockedProgramIsWokenByAMessageOrASignal) {
  pollfd watched{.events = POLLIN};
  Ok(fi_control(&b_.cq->fid, FI_GETWAIT, &watched.fd));
  fid_t queue = &b_.cq->fid;
  Ok(fi_recv(b_.ep, in_.data(), in_.size(), nullptr, FI_ADDR_UNSPEC, nullptr));
  ASSERT_EQ(fi_trywait(b_.fabric, &queue, 1), 0);
  EXPECT_EQ(poll(&watched, 1, 0), 0);
  Ok(fi_inject(a_.ep, "x", 1, to_b_));
  EXPECT_EQ(poll(&watched, 1, kWaitMs), 1);
  EXPECT_EQ(fi_trywait(b_.fabric, &queue, 1), -FI_EAGAIN);
  b_.Next();

  std::jthread reader(
      [&] { EXPECT_EQ(fi_cq_sread(b_.cq, in_.data(), 1, nullptr, -1), -FI_EAGAIN); });
  Ok(fi_cq_signal(b_.cq));
}

TEST_F(Provider, ThreadsShareAnEndpoint) {
  constexpr uint64_t kThreads = 4, kRounds = 200;
  uint64_t total = 0;
  const uint64_t key = fi_mr_key(b_.Register(&total, sizeof total));
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (uint64_t value = 1; value <= kRounds; ++value) {
        Ok(fi_atomic(a_.ep, &value, 1, nullptr, to_b_, 0, key, FI_UINT64, FI_SUM, nullptr));
        EXPECT_EQ(a_.Next().err, 0);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(total, kThreads * kRounds * (kRounds + 1) / 2);
}

}  // namespace
}  // namespace spraynic::testing
