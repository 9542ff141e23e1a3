// The subcommands that print something. Each builds JSON, which text is a rendering of.
#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "apps/ctl/actions.h"
#include "apps/ctl/text.h"
#include "lib/base/status.h"
#include "lib/control/ev_values.h"

namespace spraynic::ctl {
namespace {

using Json = nlohmann::ordered_json;

// An object is a line of NAME=VALUE. Its lists of objects follow, indented.
void PrintText(const Json& object, const std::string& indent) {
  const auto nested = [](const Json& value) {
    return value.is_array() && (value.empty() || value.front().is_object());
  };
  std::string line;
  for (const auto& [name, value] : object.items()) {
    if (nested(value)) continue;
    absl::StrAppend(&line, line.empty() ? indent : " ", name, "=",
                    value.is_string() ? value.get<std::string>() : value.dump());
  }
  if (!line.empty()) std::cout << line << '\n';
  for (const Json& value : object) {
    if (!nested(value)) continue;
    for (const Json& item : value) PrintText(item, line.empty() ? indent : indent + "  ");
  }
}

void Print(const Json& object, const Request& request) {
  if (request.json) {
    std::cout << object.dump() << '\n';
  } else {
    PrintText(object, "");
  }
  std::cout.flush();
}

std::string WireText(const EvProfile& profile, const mrc_ctl_ev& ev) {
  return EvText(control::Expand(profile.layout, ev), profile.layout.format.mode);
}

Json Describe(const control::FormatRecord& format) {
  Json widths = Json::array();
  for (const mrc_ctl_ev_fmt_field& field : format.fields()) widths.push_back(field.width);
  return {{"mode", NameOf(kFormats, format.mode)}, {"widths", widths}};
}

Json Describe(const control::CcRecord& cc) {
  Json object = {{"algorithm", cc.enabled ? control::kNscc : "none"}};
  for (const NsccParameter& parameter : NsccParameters()) {
    const auto add = [&](auto member) {
      // By way of text, so that a float keeps the digits that it was given.
      if (cc.nscc.*member != 0)
        object[parameter.name] = Json::parse(absl::StrCat(+(cc.nscc.*member)));
    };
    std::visit(add, parameter.member);
  }
  return object;
}

Json Describe(const EvProfile& profile) {
  Json object = {{"mode", NameOf(kEvModes, profile.mode)},
                 {"format", profile.format_id},
                 {"count", profile.count},
                 {"min_active", profile.min_active},
                 {"port_step", profile.layout.port_step},
                 {"fields", Json::array()},
                 {"evs", Json::array()}};
  for (const mrc_ctl_ev_field& field : profile.layout.fields()) {
    object["fields"].push_back({{"width", field.width},
                                {"init", absl::StrFormat("%#x", field.init_val)},
                                {"mask", absl::StrFormat("%#x", field.mask)},
                                {"min", field.min_val},
                                {"max", field.max_val}});
  }
  for (const mrc_ctl_ev_op_entry& entry : profile.evs) {
    object["evs"].push_back(
        {{"ev", WireText(profile, entry.ev)}, {"state", NameOf(kEvStates, entry.state)}});
  }
  return object;
}

absl::StatusOr<Json> DescribeProfile(const Controller& controller, Kind kind, uint64_t id) {
  const auto describe = [&](const auto& profile) -> absl::StatusOr<Json> {
    RETURN_IF_ERROR(profile.status());
    Json object = {{"kind", NameOf(kKinds, kind)},
                   {"id", id},
                   {"state", NameOf(kProfileStates, profile->state)}};
    object.update(Describe(*profile));
    return absl::StatusOr<Json>(absl::in_place, std::move(object));
  };
  if (kind == SPRAYNIC_PROFILE_EV) return describe(controller.Ev(id));
  if (kind == SPRAYNIC_PROFILE_CC) return describe(controller.Cc(id));
  return describe(controller.Format(id));
}

// Those of the request, or of its profile, or else one on each port.
absl::StatusOr<std::vector<mrc_ctl_ev>> EvsToProbe(const Controller& controller,
                                                   const Request& request,
                                                   mrc_ctl_ev_fmt_mode& mode) {
  std::vector<mrc_ctl_ev> evs;
  if (request.id != 0) {
    ASSIGN_OR_RETURN(const EvProfile profile, controller.Ev(request.id));
    if (profile.mode == MRC_CTL_EV_MODE_AUTO) {
      return absl::InvalidArgumentError("an automatic profile has no paths of its own to probe");
    }
    mode = profile.layout.format.mode;
    for (const auto& entry : profile.evs) evs.push_back(control::Expand(profile.layout, entry.ev));
    return evs;
  }
  const bool has_address =
      !request.items.empty() && request.items.front().find(':') != std::string::npos;
  mode = has_address ? MRC_CTL_EV_FMT_MODE_SRV6 : MRC_CTL_EV_FMT_MODE_STEV;
  for (const std::string& text : request.items) {
    ASSIGN_OR_RETURN(evs.emplace_back(), ParseEv(text, mode));
  }
  for (int plane = 0; request.items.empty() && plane < controller.port_count(); ++plane) {
    evs.push_back(control::EvFromNumber(ev_layout::SourcePort(0, plane), plane + 1));
  }
  return evs;
}

std::string EvOfEvent(const Controller& controller, const mrc_ctl_ev_event& event) {
  const auto matches = [&](const auto& entry) { return control::SameEv(entry.ev, event.ev); };
  const absl::StatusOr<EvProfile> profile = controller.Ev(event.profile_id);
  if (profile.ok() && std::ranges::any_of(profile->evs, matches))
    return WireText(*profile, event.ev);
  // The profile has changed since, or is one host's own, so the value is shown as it came.
  const mrc_ctl_ev as_number = control::EvFromNumber(control::NumberIn(event.ev), event.ev.port);
  return EvText(event.ev, control::SameEv(event.ev, as_number) ? MRC_CTL_EV_FMT_MODE_STEV
                                                               : MRC_CTL_EV_FMT_MODE_SRV6);
}

}  // namespace

absl::Status List(Controller& controller, const Request& request) {
  Json report = {{"denied_ports", Json::array()}, {"profiles", Json::array()}};
  for (int port = 1; port <= controller.port_count(); ++port) {
    ASSIGN_OR_RETURN(const bool enabled, controller.PortEnabled(port));
    if (!enabled) report["denied_ports"].push_back(port);
  }
  for (const Named& kind : kKinds) {
    ASSIGN_OR_RETURN(const std::vector<uint64_t> ids,
                     controller.Ids(static_cast<Kind>(kind.value)));
    for (const uint64_t id : ids) {
      const absl::StatusOr<Json> profile =
          DescribeProfile(controller, static_cast<Kind>(kind.value), id);
      // One profile that cannot be read does not hide the rest.
      Json summary = profile.ok() ? *profile
                                  : Json{{"kind", kind.name},
                                         {"id", id},
                                         {"error", std::string(profile.status().message())}};
      summary.erase("fields");
      summary.erase("evs");
      report["profiles"].push_back(std::move(summary));
    }
  }
  Print(report, request);
  return absl::OkStatus();
}

absl::Status Show(Controller& controller, const Request& request) {
  ASSIGN_OR_RETURN(const int kind, ValueOf(kKinds, request.word));
  ASSIGN_OR_RETURN(const Json profile,
                   DescribeProfile(controller, static_cast<Kind>(kind), request.id));
  Print(profile, request);
  return absl::OkStatus();
}

absl::Status Probe(Controller& controller, const Request& request) {
  ASSIGN_OR_RETURN(const IpAddress target, IpAddress::Parse(request.word));
  mrc_ctl_ev_fmt_mode mode{};
  ASSIGN_OR_RETURN(const std::vector<mrc_ctl_ev> evs, EvsToProbe(controller, request, mode));
  ASSIGN_OR_RETURN(const auto round_trips,
                   controller.Probe(target, mode, evs, request.timeout_ms * kMillisecond));
  Json probes = Json::array();
  for (size_t index = 0; index < evs.size(); ++index) {
    Json probe = {{"ev", EvText(evs[index], mode)}, {"answered", round_trips[index].has_value()}};
    if (round_trips[index]) probe["rtt_ns"] = *round_trips[index];
    probes.push_back(std::move(probe));
  }
  Print({{"target", target.ToString()}, {"probes", probes}}, request);
  const size_t lost = std::ranges::count(round_trips, std::optional<uint32_t>());
  if (lost == 0) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      lost, " of ", evs.size(), " probes had no answer",
      lost == evs.size() ? "; a host answers only while a program has its device open" : ""));
}

absl::Status Watch(Controller& controller, const Request& request) {
  mrc_comp_channel* channel = nullptr;
  RETURN_IF_ERROR(
      Checked(mrc_create_comp_channel(controller.context(), &channel), "make a channel"));
  mrc_cq* events = mrc_ctl_create_ev_event_cq(controller.context(), 1, nullptr, channel, 0);
  RETURN_IF_ERROR(Checked(events == nullptr, "make an event CQ"));
  std::cerr << "Watching for EV events.\n";
  for (uint32_t seen = 0; request.count == 0 || seen < request.count;) {
    mrc_ctl_ev_event event;
    if (mrc_ctl_poll_ev_event(events, 1, &event) != 1) {
      void* unused = nullptr;
      mrc_req_notify_cq(events, 0);
      RETURN_IF_ERROR(Checked(mrc_get_cq_event(channel, &events, &unused), "wait for events"));
      mrc_ack_cq_events(events, 1);
      continue;
    }
    Print({{"profile", event.profile_id},
           {"ev", EvOfEvent(controller, event)},
           {"state", NameOf(kEvStates, event.state)},
           {"dropped", event.drop_count}},
          request);
    ++seen;
  }
  return absl::OkStatus();
}

}  // namespace spraynic::ctl
