// mrc_ctl.h: its rules, and what it does to running QPs.
#include <arpa/inet.h>

#include <set>

#include "lib/control/event_log.h"
#include "tests/libmrc/rig.h"

namespace spraynic::testing {
namespace {

using ::testing::ElementsAre;
using Entries = std::vector<mrc_ctl_ev_op_entry>;

constexpr auto kOffline = MRC_CTL_PROFILE_OFFLINE;
constexpr auto kOnline = MRC_CTL_PROFILE_ONLINE;
constexpr int kState = MRC_CTL_EV_PROFILE_STATE;

mrc_ctl_ev Srv6Ev(uint8_t port, const char* address) {
  mrc_ctl_ev ev{.port = port};
  inet_pton(AF_INET6, address, ev.val);
  return ev;
}

// From host 0 to itself on planes 0 and 1, and to a downlink that does not exist.
const mrc_ctl_ev kGood1 = Srv6Ev(1, "fcbb:bb00:4000:c000::");
const mrc_ctl_ev kGood2 = Srv6Ev(2, "fcbb:bb00:4800:c800::");
const mrc_ctl_ev kDeadEnd = Srv6Ev(2, "fcbb:bb00:4800:cfff::");

class Control : public MrcRig {
 protected:
  int ChangeFormat(mrc_ctl_ev_fmt_profile_attr change, int mask) {
    return ErrorOf(mrc_ctl_modify_ev_fmt_profile(mrc_, kId, &change, mask));
  }
  int Change(mrc_ctl_ev_profile_attr change, int mask) {
    return ErrorOf(mrc_ctl_modify_ev_profile(mrc_, kId, &change, mask));
  }
  int ChangeCc(mrc_ctl_cc_profile_attr change, int mask) {
    return ErrorOf(mrc_ctl_modify_cc_profile(mrc_, kId, &change, mask));
  }
  int ChangeEv(mrc_ctl_ev_op op, mrc_ctl_ev_op_entry entry) {
    return Change({.ev_op = {op, &entry, 1}}, MRC_CTL_EV_PROFILE_EV_OP);
  }
  int SetState(const mrc_ctl_ev& ev, mrc_ctl_ev_state state) {
    return ChangeEv(MRC_CTL_EV_OP_MODIFY_EV_STATE, {.ev = ev, .state = state});
  }
  int Replace(const mrc_ctl_ev& ev, const mrc_ctl_ev& by) {
    return ChangeEv(MRC_CTL_EV_OP_REPLACE_EV, {ev, by, MRC_CTL_EV_GOOD});
  }

  int MakeFormat(mrc_ctl_ev_fmt_mode mode, std::vector<mrc_ctl_ev_fmt_field> fields) {
    const int error = ChangeFormat(
        {kOffline, {}, mode, {MRC_CTL_EV_FMT_OP_MODIFY_FIELDS, fields.data(), int(fields.size())}},
        kState | MRC_CTL_EV_FMT_PROFILE_MODE | MRC_CTL_EV_FMT_PROFILE_OP);
    return error != 0 ? error : ChangeFormat({kOnline}, kState);
  }

  int MakeOffline(mrc_ctl_ev_mode mode, uint32_t count, uint32_t min_active = 0,
                  std::vector<mrc_ctl_ev_field> fields = {}) {
    return Change({kOffline,
                   {},
                   mode,
                   kId,
                   count,
                   min_active,
                   MRC_CTL_EV_GOOD | MRC_CTL_EV_ASSUMED_BAD,
                   {},
                   {MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS, fields.data(), int(fields.size())}},
                  kState | MRC_CTL_EV_PROFILE_MODE | MRC_CTL_EV_PROFILE_FMT_ID |
                      MRC_CTL_EV_PROFILE_COUNT | MRC_CTL_EV_PROFILE_MIN_ACTIVE |
                      MRC_CTL_EV_PROFILE_EVENT_MASK | MRC_CTL_EV_PROFILE_EV_FIELDS_OP);
  }

  void UseProfile() {
    ASSERT_EQ(Change({kOnline}, kState), 0);
    ConnectBoth({{.profile = {kId, 0}}, MRC_QP_EV_PROFILE_ID}, {});
  }

  void UseSrv6(const std::vector<mrc_ctl_ev>& evs, uint32_t min_active = 0) {
    ASSERT_EQ(MakeFormat(MRC_CTL_EV_FMT_MODE_SRV6, {{128}}), 0);
    ASSERT_EQ(MakeOffline(MRC_CTL_EV_MODE_EXP, evs.size(), min_active), 0);
    for (const mrc_ctl_ev& ev : evs) ASSERT_EQ(Replace(MRC_CTL_EV_UNPOPULATED, ev), 0);
    UseProfile();
  }

  Entries Evs() {
    mrc_ctl_ev_profile_attr found{.ev_op = {MRC_CTL_EV_OP_QUERY_EV_ARRAY}};
    EXPECT_EQ(ErrorOf(mrc_ctl_query_ev_profile(mrc_, kId, &found, MRC_CTL_EV_PROFILE_EV_OP)),
              E2BIG);
    Entries entries(found.ev_op.entry_count);
    found.ev_op.entries = entries.data();
    EXPECT_EQ(mrc_ctl_query_ev_profile(mrc_, kId, &found, MRC_CTL_EV_PROFILE_EV_OP), 0);
    return entries;
  }

  // The planes that carry the data of one more write.
  std::vector<int> PlanesOfAWrite() {
    std::array<spraynic_plane, 8> before{}, after{};
    size_t count = 0;
    spraynic_query_planes(device_, before.data(), before.size(), &count);
    EXPECT_TRUE(Write());
    spraynic_query_planes(device_, after.data(), after.size(), &count);
    std::vector<int> planes;
    for (size_t plane = 0; plane < count; ++plane) {
      if (after[plane].tx_bytes - before[plane].tx_bytes >= kMtu) planes.push_back(plane);
    }
    return planes;
  }

  // The entropies that the sender would use.
  std::set<uint32_t> Entropies() {
    std::vector<spraynic_ev> evs(2048);
    size_t count = 0;
    EXPECT_EQ(spraynic_query_evs(spraynic_mrc_verbs_qp(sender_), evs.data(), evs.size(), &count),
              0);
    std::set<uint32_t> values;
    for (const spraynic_ev& ev : std::span(evs).first(count)) values.insert(ev.entropy);
    return values;
  }

  int EnablePort(uint8_t port, bool enabled) {
    mrc_ctl_port_attr change{enabled ? MRC_CTL_PORT_ADMIN_ENABLED : MRC_CTL_PORT_ADMIN_DISABLED};
    return ErrorOf(mrc_ctl_modify_port(mrc_, port, &change, MRC_CTL_PORT_ADMIN_STATE));
  }
};

TEST_F(Control, ProfilesKeepToTheirStateMachines) {
  EXPECT_EQ(ChangeFormat({kOnline}, kState), EINVAL);
  EXPECT_EQ(MakeFormat(MRC_CTL_EV_FMT_MODE_UDP, {{16}, {1}}), E2BIG);
  EXPECT_EQ(MakeOffline(MRC_CTL_EV_MODE_EXP, 1), EINVAL) << "no format";
  ASSERT_EQ(MakeFormat(MRC_CTL_EV_FMT_MODE_UDP, {{16}}), 0);
  EXPECT_EQ(MakeOffline(MRC_CTL_EV_MODE_EXP, 2049), E2BIG);
  EXPECT_EQ(MakeOffline(MRC_CTL_EV_MODE_EXP, 1, 2), EINVAL);
  EXPECT_EQ(MakeOffline(MRC_CTL_EV_MODE_GEN, 1, 0, {{.width = 4, .max_val = 4, .mask = 3}}),
            EINVAL);
  ASSERT_EQ(MakeOffline(MRC_CTL_EV_MODE_EXP, 1), 0);
  EXPECT_EQ(Change({kOnline}, kState), EINVAL) << "unpopulated";
  EXPECT_EQ(MoveTo(sender_, IBV_QPS_INIT, {{.profile = {kId, 0}}, MRC_QP_EV_PROFILE_ID}), EINVAL);
  EXPECT_EQ(Replace({}, NumberedEv(9, 1)), EINVAL);
  EXPECT_EQ(Replace({}, NumberedEv(1, 0x10000)), EINVAL);
  EXPECT_EQ(Replace(NumberedEv(1, 1), NumberedEv(1, 2)), ENOENT);
  ASSERT_EQ(Replace({}, NumberedEv(1, 1)), 0);
  UseProfile();

  EXPECT_EQ(SetState(NumberedEv(1, 1), MRC_CTL_EV_DENIED), EINVAL) << "the last one";
  EXPECT_EQ(Change({.ev_count = 2}, MRC_CTL_EV_PROFILE_COUNT), EINVAL);
  EXPECT_EQ(ChangeFormat({kOffline}, kState), EBUSY);
  EXPECT_EQ(Change({kOffline}, kState), EBUSY);
  ASSERT_EQ(mrc_destroy_qp(sender_), 0);
  EXPECT_EQ(Change({kOffline, kOffline}, kState | MRC_CTL_EV_PROFILE_CUR_STATE), EINVAL);
  EXPECT_EQ(Change({kOffline}, kState), 0);
  EXPECT_EQ(Change({MRC_CTL_PROFILE_INIT}, kState), 0);
  size_t count = 1;
  EXPECT_EQ(spraynic_mrc_list_profiles(mrc_, SPRAYNIC_PROFILE_EV, nullptr, 0, &count), 0);
  EXPECT_EQ(count, 0);
}

TEST_F(Control, FieldsSpreadAnEvsBitsOverTheirMasks) {
  ASSERT_EQ(MakeFormat(MRC_CTL_EV_FMT_MODE_STEV, {{16}, {16}}), 0);
  ASSERT_EQ(MakeOffline(MRC_CTL_EV_MODE_EXP, 1, 0,
                        {{.width = 8, .init_val = 0x5a},
                         {.width = 16, .init_val = 0xc0f0, .mask = 0x0f0f}}),
            0);
  ASSERT_EQ(Replace({}, {.val = {0xab}, .port = 3}), 0);
  UseProfile();
  EXPECT_THAT(Entropies(), ElementsAre(0x005acafb));
  EXPECT_THAT(PlanesOfAWrite(), ElementsAre(2));
}

TEST_F(Control, GeneratedEvsCoverTheirRangeAndFollowAChangeOfFields) {
  ASSERT_EQ(MakeFormat(MRC_CTL_EV_FMT_MODE_UDP, {{16}}), 0);
  mrc_ctl_ev_field field{.width = 16, .init_val = 0xc000, .min_val = 2, .max_val = 4, .mask = 0xf0};
  ASSERT_EQ(MakeOffline(MRC_CTL_EV_MODE_GEN, 24, 0, {field}), 0);
  UseProfile();
  EXPECT_THAT(Entropies(), ElementsAre(0xc020, 0xc030, 0xc040));
  field.min_val = 4;
  ASSERT_EQ(Change({.ev_fields_op = {MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS, &field, 1}},
                   MRC_CTL_EV_PROFILE_EV_FIELDS_OP),
            0);
  EXPECT_EQ(PlanesOfAWrite().size(), 8);
  EXPECT_THAT(Entropies(), ElementsAre(0xc040));
}

TEST_F(Control, DenyingAndReplacingMoveARunningQp) {
  UseSrv6({kGood1, kGood2});
  EXPECT_THAT(PlanesOfAWrite(), ElementsAre(0, 1));
  ASSERT_EQ(SetState(kGood1, MRC_CTL_EV_DENIED), 0);
  EXPECT_THAT(PlanesOfAWrite(), ElementsAre(1));
  ASSERT_EQ(Replace(kGood2, Srv6Ev(6, "fcbb:bb00:6800:e800::")), 0);
  EXPECT_THAT(PlanesOfAWrite(), ElementsAre(5));
  ASSERT_EQ(SetState(kGood1, MRC_CTL_EV_GOOD), 0);
  EXPECT_THAT(PlanesOfAWrite(), ElementsAre(0, 5));
}

TEST_F(Control, AnAutomaticProfileCanHaveItsEvsDenied) {
  ASSERT_EQ(MakeFormat(MRC_CTL_EV_FMT_MODE_SRV6, {{128}}), 0);
  ASSERT_EQ(MakeOffline(MRC_CTL_EV_MODE_AUTO, 3), 0);
  UseProfile();
  ASSERT_EQ(SetState(Evs().at(1).ev, MRC_CTL_EV_DENIED), 0);
  EXPECT_THAT(PlanesOfAWrite(), ElementsAre(0, 2));
}

TEST_F(Control, ADeadPathRaisesAnEventThatNamesIt) {
  mrc_cq* events = Made(mrc_ctl_create_ev_event_cq(mrc_, 1, nullptr, channel_, 0));
  ASSERT_EQ(mrc_req_notify_cq(events, 0), 0);
  UseSrv6({kGood1, kGood2, kDeadEnd});
  EXPECT_TRUE(Write());

  mrc_cq* notified = nullptr;
  void* unused = nullptr;
  ASSERT_EQ(mrc_get_cq_event(channel_, &notified, &unused), 0);
  EXPECT_EQ(notified, events);
  mrc_ack_cq_events(notified, 1);
  mrc_ctl_ev_event event{};
  ASSERT_EQ(mrc_ctl_poll_ev_event(events, 1, &event), 1);
  EXPECT_EQ(event.profile_id, kId);
  EXPECT_EQ(event.state, MRC_CTL_EV_ASSUMED_BAD);
  EXPECT_THAT(event.ev.val, ::testing::ElementsAreArray(kDeadEnd.val));
  EXPECT_EQ(Evs().at(1).state, MRC_CTL_EV_GOOD);
  EXPECT_EQ(Evs().at(2).state, MRC_CTL_EV_ASSUMED_BAD);
  EXPECT_EQ(mrc_destroy_cq(events), 0);
}

TEST_F(Control, MinActiveKeepsADeadPathInUse) {
  UseSrv6({kGood1, kDeadEnd}, 2);
  EXPECT_TRUE(Write());
  EXPECT_GT(SenderStatus().retransmits, 0);
  EXPECT_EQ(Evs().at(1).state, MRC_CTL_EV_GOOD);
}

TEST_F(Control, PacketsThatOvertakeALostOneArePlacedAtOnce) {
  UseSrv6({kGood1, kDeadEnd});
  EXPECT_TRUE(Write());
  EXPECT_GT(Count("rx_out_of_order"), 0);
  EXPECT_EQ(Count("rx_held"), 0);
}

TEST_F(Control, ACcProfileSetsTheWindowAlsoWhileOnline) {
  constexpr int kAlgorithm = MRC_CTL_CC_PROFILE_ALGORITHM, kConfig = MRC_CTL_CC_PROFILE_CONFIG;
  EXPECT_EQ(ChangeCc({kOffline, {}, "dctcp"}, kState | kAlgorithm), EINVAL);
  ASSERT_EQ(ChangeCc({kOffline, {}, "uet-1.0-nscc"}, kState | kAlgorithm), 0);
  mrc_ctl_cc_nscc_cfg nscc{.gamma = -1, .max_cwnd = 50'000};
  EXPECT_EQ(ChangeCc({.cc_config = &nscc}, kConfig), EINVAL);
  nscc.gamma = 0;
  ASSERT_EQ(ChangeCc({.profile_state = kOnline, .cc_config = &nscc}, kState | kConfig), 0);
  ConnectBoth({{.profile = {0, kId}}, MRC_QP_CC_PROFILE_ID}, {});
  EXPECT_EQ(SenderStatus().congestion_window, 50'000);
  nscc.max_cwnd = 1;
  ASSERT_EQ(ChangeCc({.cc_config = &nscc}, kConfig), 0);
  EXPECT_TRUE(Write());
  EXPECT_LT(SenderStatus().congestion_window, 2 * kMtu);
  EXPECT_EQ(ChangeCc({kOffline}, kState), EBUSY);
}

TEST_F(Control, ANullAlgorithmLeavesNoWindow) {
  ASSERT_EQ(ChangeCc({kOffline}, kState | MRC_CTL_CC_PROFILE_ALGORITHM), 0);
  ASSERT_EQ(ChangeCc({kOnline}, kState), 0);
  ConnectBoth({{.profile = {0, kId}}, MRC_QP_CC_PROFILE_ID}, {});
  EXPECT_TRUE(Write());
  EXPECT_GT(SenderStatus().congestion_window, UINT32_MAX);
}

TEST_F(Control, DisabledPortsCarryNothing) {
  ConnectBoth({}, {{.timeout = 16, .retry = {7, 0}}, MRC_QP_TIMEOUT | MRC_QP_RETRY_CNT});
  EXPECT_EQ(EnablePort(9, false), EINVAL);
  for (uint8_t port = 1; port < 8; ++port) ASSERT_EQ(EnablePort(port, false), 0);
  EXPECT_THAT(PlanesOfAWrite(), ElementsAre(7));
  ASSERT_EQ(EnablePort(8, false), 0);
  ibv_port_attr port{};
  ASSERT_EQ(ibv_query_port(device_, 1, &port), 0);
  EXPECT_EQ(port.state, IBV_PORT_DOWN);
  ASSERT_EQ(Post(), 0);
  EXPECT_EQ(Completion().status, IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Control, ProbesAndPortUpdatesTellLivePathsFromDead) {
  std::array<mrc_ctl_ep_req, 2> requests{
      {{10, {}, GidOf(device_), MRC_CTL_EV_FMT_MODE_SRV6, kDeadEnd},
       {11, {}, GidOf(device_), MRC_CTL_EV_FMT_MODE_SRV6, kGood2}}};
  std::array<mrc_ctl_ep_rsp, 2> responses{};
  int count = 0;
  const auto send = [&](mrc_ctl_ep_op_type type, int first) {
    return ErrorOf(mrc_ctl_ep_batch_send_wait(mrc_, 0, type, &requests[first], 2 - first,
                                              200 * kMillisecond, responses.data(), &count));
  };
  EXPECT_EQ(send(MRC_CTL_EP_OP_EV_PROBE, 0), ETIMEDOUT);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(responses[0].req_id, 11);
  EXPECT_EQ(responses[0].port, 2);

  ConnectBoth({}, {});
  requests[1].op.port_status_update.port_status = 1 << 3;
  EXPECT_EQ(send(MRC_CTL_EP_OP_PORT_STATUS_UPDATE, 1), 0);
  EXPECT_THAT(PlanesOfAWrite(), ElementsAre(2));
  requests[1].req_ev.port = 0;
  EXPECT_EQ(send(MRC_CTL_EP_OP_EV_PROBE, 1), EINVAL);
}

TEST(EventLog, CountsWhatASlowReaderMissedAndKeepsToItsHost) {
  const auto log = std::make_unique<control::EventLog>();
  control::EventLog::Reader all(*log, std::nullopt), one(*log, 1);
  for (uint64_t id = 0; id < control::EventLog::kCapacity + 6; ++id) log->Add({id}, id % 2);
  const std::optional<mrc_ctl_ev_event> first = all.Take(0);
  EXPECT_EQ(first.value().profile_id, 6);
  EXPECT_EQ(first.value().drop_count, 6);
  EXPECT_EQ(all.Take(0).value().drop_count, 0);
  EXPECT_EQ(one.Take(0).value().profile_id, 7);
  EXPECT_EQ(one.Take(0).value().profile_id, 9);
}

}  // namespace
}  // namespace spraynic::testing
