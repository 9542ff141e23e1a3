// What users type: SPECs, and the values of options.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "apps/ctl/text.h"
#include "apps/gen/traffic.h"
#include "apps/sim/settings.h"
#include "apps/switch/config.h"
#include "drivers/ethdev/address_plan.h"
#include "drivers/ethdev/port_spec.h"
#include "lib/base/spec.h"
#include "lib/fabric/fabric_state.h"
#include "lib/fabric/settings.h"
#include "lib/runtime/options.h"
#include "lib/workload/traffic_spec.h"
#include "tests/fuzz/text_parser.h"
#include "tests/fuzz/usable.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using Text = const std::string&;

// Files have a fuzzer of their own, and this one opens none outside its empty directory.
bool MayNameAFile(Text text) { return absl::StrContains(text, '/'); }

std::pair<std::string, std::string> NameAndValue(Text text) {
  return absl::StrSplit(text, absl::MaxSplits(' ', 1));
}

void CheckTopology(Text text) {
  if (MayNameAFile(text)) return;
  const absl::StatusOr<FabricConfig> config = ParseFabricSpec(text);
  if (Accepted(config)) ExpectUsable(*config);
}

void CheckTraffic(Text text) {
  // Millions of flows are allowed, and take seconds.
  for (const absl::string_view part : absl::StrSplit(text, '+')) {
    const absl::StatusOr<Spec> spec = Spec::Parse(part);
    if (spec.ok() && spec->Whole("iterations", 10, workload::kMaxFlows).ok()) return;
  }
  if (MayNameAFile(text)) return;
  for (const workload::Hosts hosts : {workload::Hosts{16, 4, 2}, {7, 3, 1}, {1, 1, 1}}) {
    const absl::StatusOr<workload::Workload> workload = workload::ParseTraffic(text, hosts, 1);
    if (Accepted(workload)) ExpectUsable(*workload, hosts.count);
  }
}

void CheckFaults(Text text) {
  const std::vector<std::string> specs = absl::StrSplit(text, ' ');
  const absl::StatusOr<std::vector<sim::Fault>> faults = sim::ReadFaults(specs, {}, 2);
  if (Accepted(faults)) ExpectUsable(*faults);
}

void CheckTransport(Text text) {
  const absl::StatusOr<sim::TransportSpec> transport = sim::ParseTransportSpec(text);
  if (!Accepted(transport)) return;
  const FabricConfig fabric{.topology = {.planes = 1, .radix = 4}};
  const absl::StatusOr<sim::Scenario> scenario = sim::MakeScenario(fabric, *transport);
  if (Accepted(scenario)) ExpectUsable(scenario->fabric);
}

void CheckPorts(Text text) {
  Accepted(ethdev::ParsePortSpecs(absl::StrSplit(text, ';')));
  Accepted(standalone::PortConfig::FromOption(text));
}

void CheckAddresses(Text text) {
  const std::vector<std::string> parts = absl::StrSplit(text, ';');
  const EthdevOptions options{
      .address = parts[0], .gateways = {parts[1 % parts.size()]}, .routes = {parts.back()}};
  const absl::StatusOr<ethdev::AddressPlan> plan = ethdev::AddressPlan::Make(options, 2);
  if (!Accepted(plan)) return;
  for (const IpAddress& own : plan->addresses()) {
    EXPECT_TRUE(plan->IsOwn(own) && plan->InSubnet(own));
    EXPECT_TRUE(Must(IpAddress::Parse(own.ToString())) == own);
    plan->RouteTo(own);
    plan->next_hops().Find(own, 1);
  }
}

void CheckDeviceOption(Text text) {
  const auto [name, value] = NameAndValue(text);
  DeviceOptions options;
  for (const DeviceOption& option : AllDeviceOptions()) {
    if (name == option.flag) Accepted(option.Apply(value, options));
  }
}

void CheckSwitchOption(Text text) {
  const auto [name, value] = NameAndValue(text);
  if (SettingName(name) == "topology") return;
  Accepted(standalone::SwitchConfig::Make({}, {{name, value}}, {"a"}));
  const absl::StatusOr<Degradation> degradation = ParseDegradation(name, value, {});
  if (!Accepted(degradation)) return;
  EXPECT_TRUE(degradation->rate > 0 && degradation->rate <= 1 && degradation->loss <= 1);
}

// The generator tells its peer its settings as text.
void CheckGeneratorSettings(Text text) {
  gen::Traffic traffic, copy;
  for (const absl::string_view line : absl::StrSplit(text, ',')) {
    const auto [name, value] = NameAndValue(std::string(line));
    Accepted(gen::Set(traffic, name, value));
  }
  for (const gen::Setting& setting : gen::Settings()) {
    EXPECT_OK(gen::Set(copy, setting.name, setting.format(traffic)));
    EXPECT_EQ(setting.format(copy), setting.format(traffic));
  }
  if (!Accepted(traffic.Check())) return;
  EXPECT_GT(std::min(traffic.InFlightLimit(), traffic.Slots()), 0);
}

void CheckControllerValue(Text text) {
  for (const ctl::Named& format : ctl::kFormats) {
    const auto mode = static_cast<mrc_ctl_ev_fmt_mode>(format.value);
    const absl::StatusOr<mrc_ctl_ev> ev = ctl::ParseEv(text, mode);
    if (!Accepted(ev)) continue;
    const std::string shown = ctl::EvText(*ev, mode);
    EXPECT_EQ(ctl::EvText(Must(ctl::ParseEv(shown, mode)), mode), shown);
  }
  Accepted(ctl::ParseField(text));
  mrc_ctl_cc_nscc_cfg nscc{};
  Accepted(ctl::ParseNsccSetting(text, nscc));
}

// Each name, with values of the kinds that some take.
template <typename Table, typename Name>
std::vector<std::string> Tried(const Table& table, Name name, const char* between,
                               std::vector<std::string> examples, const char* before = "") {
  for (const auto& row : table) {
    for (const char* value : {"2", "0.5", "on"}) {
      examples.push_back(absl::StrCat(before, row.*name, between, value));
    }
  }
  return examples;
}

std::span<const TextParser> SpecParsers() {
  static const std::vector<TextParser> parsers = {
      {CheckTopology,
       {"multiplane:planes=2,radix=4", "fat-tree:k=4",
        "leaf-spine:leaves=3,hosts-per-leaf=4,spines=2,uplink-speed=2",
        "leaf-spine:leaves=2,hosts-per-leaf=4,oversubscription=2:1",
        "rail-optimised:hosts=32,rails=2,radix=8", "rail-only:hosts=16,rails=4",
        "hpn:segments=2,servers=2,rails=2,aggs=2", "zcube:n=3,k=2,hosts-per-server=1,detours=10%",
        "zcube:n=2,k=3,partial=on", "torus:x=3,y=2,z=4,detours=25",
        "dragonfly:p=2,a=2,h=1,groups=3", "boardfly:groups=2", "graph:file=absent.graph"}},
      {CheckTraffic,
       {"flow:size=64KiB,from=0,to=3,iterations=2,start-us=1e+2,name=probe",
        "permutation:size=2MB,hosts=4,shift=1,groups=2,placement=strided,first=1",
        "incast:size=1M,senders=3,receiver=2,victims=1,victim-size=1kB,victim-from=sender",
        "allreduce:size=16MiB,ranks=6,algorithm=halving-doubling,placement=rails",
        "reducescatter:size=100,algorithm=ring+allgather:size=1G,placement=random",
        "alltoall:size=1MiB,ranks=4,window=2,placement=consecutive", "matrix:file=absent,unit=ps"}},
      {CheckFaults,
       {"down:part=plane:1,at=20us,for=1.5ms,topology=1 reboot:part=spine:0.1,for=1s",
        "slow:part=link:leaf:1.2-spine:1.0,rate=25% lossy:part=link:host:1-leaf:0.0/0,loss=0.01",
        "flap:part=leaf:0.0,period=10us,down=300ns,for=100us"}},
      {CheckTransport,
       Tried(sim::RunSettings(), &sim::RunSetting::name, "=",
             {"roce:time-limit=1ms,memory-limit=12GB,mtu=1024,forwarding=structured",
              "mrc:ev-mode=srv6-srh,retry=3"},
             "uet:")},
      {CheckPorts,
       {"af_packet:eth1,qpairs=2;af_xdp:eth2;tap:t0", "memif:/run/a0,role=server@3",
        "0000:3b:00.1;3b:00.0,rxq=1", "net_null0,size=64", "fabric:lab@0"}},
      {CheckAddresses,
       {"10.0.0.1/24,fd00::1/64;10.0.0.254@1,02:00:00:00:00:01;10.1.0.0/16=10.0.0.9@0,::/"
        "0=fd00::2"}},
      {CheckDeviceOption,
       Tried(AllDeviceOptions(), &DeviceOption::flag, " ",
             {"--dscp trimmable=5,trimmed-last-hop=0x11,control=46", "--poll-cores 0,2-3",
              "--vlan 7,3", "--mrc-retry 10,3,4", "--uet-cc both", "--uet-paths reps",
              "--uet-ordered rod", "--uet-over ip", "--ev-mode srv6", "--transport mrc"})},
      {CheckSwitchOption,
       Tried(standalone::SwitchSettings(), &standalone::SwitchSetting::name, " ",
             {"profile 102.4T:128x800G", "subnet 10.0.0.0/24,fd00::/64", "25% 0.01"})},
      {CheckGeneratorSettings, Tried(gen::Settings(), &gen::Setting::name, " ",
                                     {"size 64k,rate 10gbps,op fetch-add,count 1m,seconds none",
                                      "op send,verify on,rate 100k,depth 16,qps 4"})},
      {CheckControllerValue,
       Tried(ctl::NsccParameters(), &ctl::NsccParameter::name, "=",
             {"1/49153", "2/fcbb:bb00:1::+fcbb:bb00:2::", "8,init=1,mask=0xff,min=0,max=200"})},
  };
  return parsers;
}

}  // namespace

Corpus MakeCorpus() { return CorpusOf(SpecParsers(), 200); }

void Fuzz(Bytes input) { ParseWithOneOf(SpecParsers(), input); }

}  // namespace spraynic::testing
