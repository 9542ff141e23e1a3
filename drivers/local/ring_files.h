// How a ring gets from the member that makes it to the member that reads it. The reader removes the
// file as it maps it, so from then on the kernel frees the memory once both are gone, however they
// end.
#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/ring.h"

namespace spraynic {

// The bytes that are free there. A tmpfs with no limit has the machine's memory.
uint64_t RoomForRingsIn(const std::filesystem::path& directory);

// The capacity of a new ring, on a file system with `available` bytes free and a fabric with so
// many members. It is less than the largest only if they could not all talk to each other in half
// of that.
uint32_t RingCapacityFor(uint64_t available, size_t members);

absl::StatusOr<RingWriter> OfferRing(const LocalFabric& fabric, MemberId reader);

struct IncomingRing {
  MemberId writer;
  RingReader ring;
};

// Adds to `rings` those on offer to this member. After an error some may remain on offer.
absl::Status ClaimRings(const LocalFabric& fabric, std::vector<IncomingRing>& rings);

// Removes the offers to members that are gone.
void RemoveUnclaimedRings(const LocalFabric& fabric);

}  // namespace spraynic
