// Reads the connection matrices of htsim, the Ultra Ethernet Consortium's simulator.
#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "lib/base/invalid.h"
#include "lib/base/plain_text.h"
#include "lib/base/status.h"
#include "lib/workload/patterns.h"
#include "lib/workload/quantity.h"

namespace spraynic::workload {
namespace {

using absl::string_view;

constexpr size_t kMaxLine = 4096;

std::string Quoted(string_view word) {
  return absl::StrCat("'", absl::CHexEscape(word.substr(0, 40)), "'");
}

// The words of one line, in lower case and without its comment.
class LineWords {
 public:
  explicit LineWords(string_view line)
      : text_(absl::StrReplaceAll(absl::AsciiStrToLower(line.substr(0, line.find('#'))),
                                  {{"->", " -> "}})),
        words_(absl::StrSplit(text_, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {}

  bool empty() const { return next_ >= words_.size(); }
  string_view Peek(size_t ahead = 0) const {
    return next_ + ahead < words_.size() ? words_[next_ + ahead] : "";
  }
  string_view Take() { return empty() ? "" : words_[next_++]; }

  // Refuses a word that the line has had before.
  absl::StatusOr<string_view> TakeKey() {
    if (Had(Peek())) return Invalid(Peek(), " is given twice");
    return keys_.emplace_back(Take());
  }
  bool Had(string_view key) const { return std::ranges::count(keys_, key) > 0; }

  absl::StatusOr<uint64_t> TakeWhole(string_view what, uint64_t least, uint64_t most) {
    const string_view word = Take();
    uint64_t value = 0;
    if (absl::SimpleAtoi(word, &value) && value >= least && value <= most) return value;
    return Invalid(what, " must be a whole number from ", least, " to ", most, ", not ",
                   Quoted(word));
  }

 private:
  const std::string text_;
  const std::vector<string_view> words_;
  std::vector<string_view> keys_;
  size_t next_ = 0;
};

class MatrixReader {
 public:
  MatrixReader(Builder& builder, std::string path, std::optional<double> start_unit)
      : builder_(builder), path_(std::move(path)), start_unit_(start_unit) {}

  absl::Status Read() {
    std::ifstream file(path_);
    std::array<char, kMaxLine + 1> text;
    while (file.getline(text.data(), text.size())) {
      const string_view piece(text.data(), file.gcount() - !file.eof());
      const std::string lines = PlainText(absl::StripTrailingAsciiWhitespace(piece));
      for (const string_view line : absl::StrSplit(lines, '\n')) {
        RETURN_IF_ERROR(At(line_, ReadLine(line)));
        ++line_;
      }
    }
    if (!file.is_open() || file.bad()) return Invalid("cannot read ", path_, ": ", strerror(errno));
    if (!file.eof()) {
      return At(line_,
                Invalid("the line is longer than ", kMaxLine, " bytes, or has no line feed"));
    }
    return CheckWhole();
  }

 private:
  // A line of the header, and how many of what it counts have come.
  struct Total {
    const char* name;
    uint64_t line = 0;
    uint64_t declared = 0;
    uint64_t found = 0;
  };

  struct NamedTrigger {
    TriggerId id;
    uint64_t first_line;
    bool defined = false;
  };

  absl::Status At(uint64_t line, const absl::Status& status) const {
    if (status.ok()) return status;
    return {status.code(), absl::StrCat(path_, ":", line, ": ", status.message())};
  }

  absl::Status ReadLine(string_view line) {
    if (absl::StrContains(line, '\0')) return Invalid("this is not plain text; save it as UTF-8");
    LineWords words(line);
    if (words.empty()) return absl::OkStatus();
    if (words.Peek(1) == "->") return ReadConnection(words);
    const string_view first = words.Take();
    if (first == "trigger") return ReadTrigger(words);
    if (first == "failure") {
      return Invalid(
          "a failure line names a link of htsim's own fat tree; remove it and its count, ",
          "and give the fault to the fabric or the simulator instead");
    }
    for (Total* total : {&nodes_, &connections_, &triggers_, &failures_}) {
      if (absl::EqualsIgnoreCase(first, total->name)) return ReadTotal(words, *total);
    }
    return Invalid(
        "expected Nodes, Connections, Triggers, trigger or a connection such as 0->1, not ",
        Quoted(first));
  }

  absl::Status ReadTotal(LineWords& words, Total& total) {
    if (total.line > 0) return Invalid(total.name, " was already given on line ", total.line);
    total.line = line_;
    ASSIGN_OR_RETURN(total.declared, words.TakeWhole(total.name, 0, kMaxFlows));
    if (!words.empty()) return Invalid("expected the end of the line, not ", Quoted(words.Take()));
    if (&total != &nodes_) return absl::OkStatus();
    return builder_.NeedHosts(total.declared, "the matrix");
  }

  absl::StatusOr<uint32_t> TakeHost(LineWords& words) const {
    const uint64_t most = nodes_.declared > 0 ? nodes_.declared - 1 : kMaxFlows;
    ASSIGN_OR_RETURN(const uint64_t host, words.TakeWhole("a host", 0, most));
    if (nodes_.declared == 0) {
      RETURN_IF_ERROR(builder_.NeedHosts(host + 1, absl::StrCat("host ", host)));
    }
    return static_cast<uint32_t>(host);
  }

  absl::Status ReadConnection(LineWords& words) {
    Flow flow;
    ASSIGN_OR_RETURN(flow.source, TakeHost(words));
    words.Take();
    ASSIGN_OR_RETURN(flow.destination, TakeHost(words));
    if (flow.source == flow.destination) return Invalid("host ", flow.source, " sends to itself");
    while (!words.empty()) RETURN_IF_ERROR(ReadAttribute(words, flow));
    if (!words.Had("size")) return Invalid("the connection has no size");
    if (words.Had("start") == words.Had("trigger")) {
      return Invalid("a connection needs either a start or a trigger");
    }
    RETURN_IF_ERROR(builder_.Reserve(1));
    builder_.Add(flow);
    ++connections_.found;
    return absl::OkStatus();
  }

  absl::Status ReadAttribute(LineWords& words, Flow& flow) {
    ASSIGN_OR_RETURN(const string_view key, words.TakeKey());
    if (key == "size") return TakeSize(words, flow.bytes);
    if (key == "start") return TakeStart(words, flow.start);
    if (key == "trigger") return TakeTrigger(words, flow.waits_for);
    if (key == "send_done_trigger") return TakeTrigger(words, flow.on_sent);
    if (key == "recv_done_trigger") return TakeTrigger(words, flow.on_received);
    // These three change nothing here, and msg may come without its number.
    if (key == "msg" && (words.empty() || absl::ascii_isalpha(words.Peek()[0]))) {
      return absl::OkStatus();
    }
    if (key == "id" || key == "msg" || key == "prio") {
      return words.TakeWhole(key, 0, UINT32_MAX).status();
    }
    return Invalid("a connection has no ", Quoted(key), "; it has size, start, trigger, ",
                   "send_done_trigger, recv_done_trigger, id, msg and prio");
  }

  static absl::Status TakeSize(LineWords& words, uint64_t& bytes) {
    const string_view word = words.Take();
    bytes = ParseSize(word).value_or(0);
    if (bytes >= 1 && bytes <= kMaxFlowBytes) return absl::OkStatus();
    return Invalid("size must be ", kSizeExpected, ", not ", Quoted(word));
  }

  // htsim's UET reads microseconds. Its other transports, and the scripts that write matrices, use
  // picoseconds. A million is where the one stops being likely and the other starts.
  absl::Status TakeStart(LineWords& words, Nanos& start) const {
    const string_view word = words.Take();
    if (double number = 0; !start_unit_ && absl::SimpleAtod(word, &number) && number >= 1e6) {
      return Invalid("start ", word, " may be in microseconds or in picoseconds; say which, with ",
                     "matrix:file=", path_, ",unit=us or unit=ps");
    }
    const std::optional<Nanos> time = ParseStart(word, start_unit_.value_or(kMicrosecond));
    if (!time) return Invalid("start must be a time from 0 to an hour, not ", Quoted(word));
    start = *time;
    return absl::OkStatus();
  }

  absl::StatusOr<NamedTrigger*> TakeNamed(LineWords& words) {
    ASSIGN_OR_RETURN(const uint64_t name, words.TakeWhole("a trigger's id", 1, UINT32_MAX));
    const auto [entry, added] = named_.try_emplace(name);
    if (added) entry->second = {builder_.Add(Trigger{}), line_};
    if (named_.size() > kMaxFlows) return Invalid("the limit is ", kMaxFlows, " triggers");
    return &entry->second;
  }

  absl::Status TakeTrigger(LineWords& words, TriggerId& id) {
    ASSIGN_OR_RETURN(const NamedTrigger* named, TakeNamed(words));
    id = named->id;
    return absl::OkStatus();
  }

  absl::Status ReadTrigger(LineWords& words) {
    NamedTrigger* named = nullptr;
    uint64_t count = 1;
    int types = 0;
    while (!words.empty()) {
      ASSIGN_OR_RETURN(const string_view key, words.TakeKey());
      if (key == "id") {
        ASSIGN_OR_RETURN(named, TakeNamed(words));
      } else if (key == "count") {
        ASSIGN_OR_RETURN(count, words.TakeWhole(key, 1, 2 * kMaxFlows));
      } else if (key == "oneshot" || key == "multishot" || key == "barrier") {
        ++types;
      } else {
        return Invalid("a trigger has no ", Quoted(key),
                       "; it has id, oneshot, multishot, barrier and count");
      }
    }
    if (named == nullptr) return Invalid("the trigger has no id");
    if (types != 1) return Invalid("a trigger must be one of oneshot, multishot and barrier");
    if (words.Had("barrier") != words.Had("count")) {
      return Invalid("a barrier needs a count, and no other trigger has one");
    }
    if (std::exchange(named->defined, true)) return Invalid("another trigger has the same id");
    builder_.trigger(named->id) = {words.Had("multishot") ? Trigger::kMultishot : Trigger::kBarrier,
                                   static_cast<uint32_t>(count)};
    ++triggers_.found;
    return absl::OkStatus();
  }

  absl::Status CheckWhole() const {
    for (const Total* total : {&connections_, &triggers_, &failures_}) {
      if (total->line > 0 && total->declared != total->found) {
        return At(total->line, Invalid(total->name, " is ", total->declared, ", but the file has ",
                                       total->found));
      }
    }
    if (connections_.found == 0) return Invalid(path_, " has no connections");
    if (triggers_.found == named_.size()) return absl::OkStatus();
    const auto& [name, named] = *std::ranges::min_element(named_, {}, [](const auto& entry) {
      return std::pair(entry.second.defined, entry.second.id);
    });
    return At(named.first_line, Invalid("no line defines trigger ", name));
  }

  Builder& builder_;
  const std::string path_;
  const std::optional<double> start_unit_;  // In nanoseconds.
  uint64_t line_ = 1;
  Total nodes_{"Nodes"};
  Total connections_{"Connections"};
  Total triggers_{"Triggers"};
  Total failures_{"Failures"};
  absl::flat_hash_map<uint32_t, NamedTrigger> named_;
};

}  // namespace

absl::Status AddMatrix(Builder& builder) {
  const std::optional<string_view> path = builder.spec().Find("file");
  if (!path) return builder.spec().Refuse("file", "the path of a connection matrix");
  return AddMatrixFile(builder, std::string(*path));
}

absl::Status AddMatrixFile(Builder& builder, const std::string& path) {
  static constexpr string_view kUnits[] = {"us", "ps"};
  ASSIGN_OR_RETURN(const bool picoseconds, builder.spec().Choice("unit", kUnits));
  std::optional<double> unit;
  if (builder.spec().Find("unit")) unit = picoseconds ? 0.001 : kMicrosecond;
  const std::string name = std::filesystem::path(path).filename();
  RETURN_IF_ERROR(builder.BeginGroup({builder.Name(name)}));
  return MatrixReader(builder, path, unit).Read();
}

}  // namespace spraynic::workload
