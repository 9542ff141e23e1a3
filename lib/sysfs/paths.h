// What the maker of the tree and the redirecting library agree on.
#pragma once

#include <array>
#include <string_view>

namespace spraynic::sysfs {

// Names the directory that stands for / under the paths below.
inline constexpr char kRootVariable[] = "SPRAYNIC_SYSFS";

inline constexpr std::string_view kDevices = "/sys/class/infiniband";
inline constexpr std::string_view kVerbs = "/sys/class/infiniband_verbs";
inline constexpr std::string_view kNodes = "/dev/infiniband";
inline constexpr std::array kPresented = {kDevices, kVerbs, kNodes};

}  // namespace spraynic::sysfs
