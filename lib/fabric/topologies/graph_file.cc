#include "lib/fabric/topologies/graph_file.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/invalid.h"
#include "lib/base/plain_text.h"
#include "lib/base/ports.h"
#include "lib/base/status.h"
#include "lib/fabric/search.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/settings_file.h"
#include "lib/fabric/topologies/detours.h"

namespace spraynic {
namespace {

constexpr uintmax_t kMaxGraphBytes = 16 << 20;
constexpr uint32_t kMaxGraphSwitches = 8192;
constexpr size_t kMaxLabelSize = 32;

std::string Shown(absl::string_view word) {
  return absl::StrCat("'", absl::CHexEscape(word.substr(0, kMaxLabelSize + 1)), "'");
}

class GraphReader {
 public:
  explicit GraphReader(GraphFile& graph) : graph_(graph) {}

  absl::Status Read() {
    const std::string lowered = absl::AsciiStrToLower(PlainText(graph_.text));
    for (const absl::string_view line : absl::StrSplit(lowered, '\n')) {
      ++line_;
      const std::vector<absl::string_view> words =
          absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t"), absl::SkipEmpty());
      if (words.empty()) continue;
      RETURN_IF_ERROR(At(line_, ReadLine(SettingName(words[0]), Operands(words).subspan(1))));
    }
    if (graph_.runs.empty()) {
      return Invalid(graph_.path, " has no hosts; add a line such as `hosts 4 leaf0`");
    }
    if (graph_.hosts.count % graph_.hosts.per_server != 0) {
      return At(server_line_,
                Invalid("hosts-per-server must divide the ", graph_.hosts.count, " hosts"));
    }
    RETURN_IF_ERROR(CheckPathsBetweenHosts());
    RETURN_IF_ERROR(FindTiers());
    Cabling cabling;
    graph_.Lay(cabling);
    graph_.diameter = SwitchDiameter(cabling, kMaxDiameter + 1);
    return graph_.diameter <= kMaxDiameter ? absl::OkStatus() : TooLong();
  }

 private:
  using Operands = std::span<const absl::string_view>;
  static constexpr uint32_t kUnseen = UINT32_MAX;

  absl::Status At(uint32_t line, const absl::Status& status) const {
    return status.ok() ? status : Located(absl::StrCat(graph_.path, ":", line), status);
  }
  absl::Status TooLong() const {
    return Invalid(graph_.path, ": two switches are more than ", kMaxDiameter,
                   " links apart, which is too far for the hop limit");
  }

  static absl::StatusOr<uint32_t> Number(absl::string_view what, Operands words, uint32_t most) {
    uint32_t value = 0;
    if (words.size() == 1 && absl::SimpleAtoi(words[0], &value) && value >= 1 && value <= most) {
      return value;
    }
    return Invalid(what, " must be one whole number from 1 to ", most);
  }

  absl::Status ReadLine(const std::string& verb, Operands words) {
    if (!std::exchange(started_, true)) {
      if (verb != "version") {
        return Invalid("a graph starts with the line `version 1`, not ", Shown(verb));
      }
      if (words.size() == 1 && words[0] == "1") return absl::OkStatus();
      return Invalid("version must be 1; a later one needs a later spraynic");
    }
    if (verb == "switch") return AddSwitches(words);
    if (verb == "hosts") return AddHosts(words);
    if (verb == "link") return AddLink(words);
    if (verb == "host-speed") {
      ASSIGN_OR_RETURN(graph_.hosts.speed, Number(verb, words, TopologySpec::kMaxSpeed));
    } else if (verb == "hosts-per-server") {
      server_line_ = line_;
      ASSIGN_OR_RETURN(graph_.hosts.per_server, Number(verb, words, TopologySpec::kMaxHosts));
    } else {
      return Invalid("a line starts with switch, hosts, link, host-speed or hosts-per-server, ",
                     "not ", Shown(verb));
    }
    return absl::OkStatus();
  }

  absl::Status AddSwitches(Operands names) {
    if (names.empty()) return Invalid("write `switch NAME...`");
    const auto allowed = [](char c) {
      return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
    };
    for (const absl::string_view name : names) {
      if (name.size() > kMaxLabelSize || !std::ranges::all_of(name, allowed)) {
        return Invalid(Shown(name), " cannot name a switch; use up to ", kMaxLabelSize,
                       " letters, digits, '.', '_' and '-'");
      }
      if (switches_.size() == kMaxGraphSwitches) {
        return Invalid("a graph has at most ", kMaxGraphSwitches, " switches");
      }
      const auto [found, is_new] = numbers_.try_emplace(name, switches_.size());
      if (!is_new) {
        return Invalid("line ", switches_[found->second].line, " has switch ", name, " already");
      }
      graph_.labels.emplace_back(name);
      switches_.push_back({line_});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<uint32_t> FindSwitch(absl::string_view name) const {
    if (const auto found = numbers_.find(name); found != numbers_.end()) return found->second;
    return Invalid("no earlier `switch` line has ", Shown(name));
  }

  absl::Status AddHosts(Operands words) {
    if (words.size() < 2 || words.size() > 1 + kMaxPorts) {
      return Invalid("write `hosts COUNT SWITCH...`, with a switch for each of 1 to ", kMaxPorts,
                     " ports");
    }
    if (!graph_.runs.empty() && words.size() - 1 != graph_.hosts.ports) {
      return Invalid("all hosts must have as many ports as those of line ", run_lines_[0]);
    }
    GraphFile::HostRun run{};
    ASSIGN_OR_RETURN(run.count, Number("the count", words.first(1), usid_plan::kMaxDownlinks));
    for (const absl::string_view name : words.subspan(1)) {
      ASSIGN_OR_RETURN(const uint32_t index, FindSwitch(name));
      if (std::ranges::count(run.switches, index) != 0) {
        return Invalid("a host can have only one port on ", name, "; see host-speed");
      }
      switches_[index].hosts += run.count;
      if (switches_[index].hosts > usid_plan::kMaxDownlinks) {
        return Invalid(name, " can have at most ", usid_plan::kMaxDownlinks, " hosts");
      }
      run.switches.push_back(index);
    }
    graph_.hosts.ports = run.switches.size();
    graph_.hosts.count += run.count;
    if (graph_.hosts.count > TopologySpec::kMaxHosts) {
      return Invalid("a graph has at most ", TopologySpec::kMaxHosts, " hosts");
    }
    if (!graph_.runs.empty() && graph_.runs.back().switches == run.switches) {
      graph_.runs.back().count += run.count;
    } else {
      graph_.runs.push_back(std::move(run));
      run_lines_.push_back(line_);
    }
    return absl::OkStatus();
  }

  absl::Status AddLink(Operands words) {
    if (words.size() < 2) return Invalid("write `link SWITCH SWITCH [SPEED]`");
    ASSIGN_OR_RETURN(const uint32_t one, FindSwitch(words[0]));
    ASSIGN_OR_RETURN(const uint32_t other, FindSwitch(words[1]));
    if (one == other) return Invalid("a link cannot join ", words[0], " to itself");
    uint8_t speed = 1;
    if (words.size() > 2) {
      ASSIGN_OR_RETURN(speed, Number("the speed", words.subspan(2), TopologySpec::kMaxSpeed));
    }
    const auto [found, is_new] = link_lines_.try_emplace(std::minmax(one, other), line_);
    if (!is_new) {
      return Invalid("line ", found->second, " joins these switches already; for more ",
                     "capacity, give that link a speed");
    }
    graph_.links.push_back({one, other, speed});
    switches_[one].neighbours.push_back(other);
    switches_[other].neighbours.push_back(one);
    return absl::OkStatus();
  }

  // The links from the nearest of `queue` to each switch.
  std::vector<uint32_t> DistancesFrom(std::vector<uint32_t> queue) const {
    std::vector<uint32_t> links(switches_.size(), kUnseen);
    for (const uint32_t start : queue) links[start] = 0;
    for (size_t done = 0; done < queue.size(); ++done) {
      for (const uint32_t next : switches_[queue[done]].neighbours) {
        if (links[next] != kUnseen) continue;
        links[next] = links[queue[done]] + 1;
        queue.push_back(next);
      }
    }
    return links;
  }

  absl::Status CheckPathsBetweenHosts() const {
    for (uint32_t port = 0; port < graph_.hosts.ports; ++port) {
      const uint32_t first = graph_.runs[0].switches[port];
      const std::vector<uint32_t> links = DistancesFrom({first});
      for (size_t run = 0; run < graph_.runs.size(); ++run) {
        const uint32_t own = graph_.runs[run].switches[port];
        if (links[own] != kUnseen) continue;
        return At(run_lines_[run],
                  Invalid("no path leads from ", graph_.labels[own], " to ", graph_.labels[first],
                          ", which has port ", port, " of host 0"));
      }
    }
    return absl::OkStatus();
  }

  absl::Status FindTiers() {
    std::vector<uint32_t> with_hosts;
    for (uint32_t index = 0; index < switches_.size(); ++index) {
      if (switches_[index].hosts != 0) with_hosts.push_back(index);
    }
    const std::vector<uint32_t> links = DistancesFrom(std::move(with_hosts));
    for (uint32_t index = 0; index < switches_.size(); ++index) {
      if (links[index] == kUnseen) {
        return At(switches_[index].line,
                  Invalid("no path leads from ", graph_.labels[index], " to any host"));
      }
      if (links[index] > kMaxDiameter) return TooLong();
      graph_.tiers.push_back(links[index]);
    }
    return absl::OkStatus();
  }

  struct Declared {
    uint32_t line;
    uint32_t hosts = 0;
    std::vector<uint32_t> neighbours;
  };

  GraphFile& graph_;
  uint32_t line_ = 0;
  uint32_t server_line_ = 0;
  bool started_ = false;
  std::vector<Declared> switches_;
  std::vector<uint32_t> run_lines_;
  absl::flat_hash_map<std::string, uint32_t> numbers_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> link_lines_;
};

}  // namespace

absl::StatusOr<const GraphFile*> GraphFile::Read(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return absl::NotFoundError(absl::StrCat("cannot read ", path, ": ", error.message()));
  if (size > kMaxGraphBytes) return Invalid(path, " is over 16 MiB");
  std::string text(size, '\0');
  if (std::ifstream(path).read(text.data(), size)) return Parse(path, text);
  return absl::ErrnoToStatus(errno == 0 ? EIO : errno, absl::StrCat("cannot read ", path));
}

absl::StatusOr<const GraphFile*> GraphFile::Parse(const std::string& path,
                                                  const std::string& text) {
  static std::mutex mutex;
  static auto& known = *new std::multimap<std::string, GraphFile>;
  const std::scoped_lock lock(mutex);
  for (auto [each, end] = known.equal_range(path); each != end; ++each) {
    if (each->second.text == text) return &each->second;
  }
  GraphFile graph{.path = path, .text = text};
  RETURN_IF_ERROR(GraphReader(graph).Read());
  return &known.emplace(path, std::move(graph))->second;
}

}  // namespace spraynic
