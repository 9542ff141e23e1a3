#include "drivers/local/ring_files.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"

namespace spraynic {
namespace {

namespace fs = std::filesystem;

// A file is named KIND-READER-WRITER, and changes its kind once its memory is reserved.
constexpr char kDraft[] = "draft";
constexpr char kReady[] = "ring";

struct Offer {
  fs::path path;
  bool ready = false;
  MemberId reader = 0;
  MemberId writer = 0;
};

bool IsSizeOfARing(size_t size) {
  const uint32_t capacity = Ring::CapacityOf(size);
  return capacity >= kSmallestRingBytes && size == Ring::FileSize(capacity);
}

absl::StatusOr<std::vector<Offer>> ListOffers(const LocalFabric& fabric) {
  std::vector<Offer> offers;
  std::error_code error;
  for (fs::directory_iterator at(fabric.directory(), error), end; !error && at != end;
       at.increment(error)) {
    const std::vector<std::string> words = absl::StrSplit(at->path().filename().string(), '-');
    Offer offer{.path = at->path(), .ready = words[0] == kReady};
    if (words.size() == 3 && absl::SimpleAtoi(words[1], &offer.reader) &&
        absl::SimpleAtoi(words[2], &offer.writer)) {
      offers.push_back(std::move(offer));
    }
  }
  RETURN_IF_ERROR(FileError(error.value(), "list", fabric.directory()));
  return offers;
}

}  // namespace

uint64_t RoomForRingsIn(const fs::path& directory) {
  std::error_code unknown;
  const fs::space_info space = fs::space(directory, unknown);
  if (!unknown && space.capacity != 0) return space.available;
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

uint32_t RingCapacityFor(uint64_t available, size_t members) {
  // More may yet join a few, and many seldom all talk to each other.
  const uint64_t expected = std::clamp<uint64_t>(members, 6, 32);
  const uint64_t share = available / 2 / (expected * expected);
  uint32_t capacity = kRingBytes;
  while (capacity > kSmallestRingBytes && Ring::FileSize(capacity) > share) capacity /= 2;
  return capacity;
}

absl::StatusOr<RingWriter> OfferRing(const LocalFabric& fabric, MemberId reader) {
  const size_t size =
      Ring::FileSize(RingCapacityFor(RoomForRingsIn(fabric.directory()), fabric.SeatsTaken()));
  const auto path = [&](const char* kind) {
    return fabric.directory() / absl::StrCat(kind, "-", reader, "-", fabric.self().id);
  };
  const absl::Cleanup remove_draft = [&] { unlink(path(kDraft).c_str()); };
  ASSIGN_OR_RETURN(SharedFile file, SharedFile::Create(path(kDraft), size));
  RETURN_IF_ERROR(file.Reserve(0, size));
  ASSIGN_OR_RETURN(Mapping mapping, file.Map(/*populate=*/true));
  RETURN_IF_ERROR(file.RenameTo(path(kReady)));
  ++fabric.seat(reader).rings_offered;
  return RingWriter(std::move(mapping));
}

absl::Status ClaimRings(const LocalFabric& fabric, std::vector<IncomingRing>& rings) {
  ASSIGN_OR_RETURN(std::vector<Offer> offers, ListOffers(fabric));
  std::ranges::sort(offers, {}, &Offer::writer);
  for (const Offer& offer : offers) {
    if (!offer.ready || offer.reader != fabric.self().id) continue;
    ASSIGN_OR_RETURN(const SharedFile file, SharedFile::Open(offer.path));
    if (IsSizeOfARing(file.size())) {
      ASSIGN_OR_RETURN(Mapping mapping, file.Map(/*populate=*/true));
      rings.push_back({offer.writer, RingReader(std::move(mapping))});
    }
    unlink(offer.path.c_str());
  }
  return absl::OkStatus();
}

// An offer whose writer has gone stays, since it may hold that member's last acknowledgement.
void RemoveUnclaimedRings(const LocalFabric& fabric) {
  for (const Offer& offer : ListOffers(fabric).value_or(std::vector<Offer>())) {
    if (!fabric.IsPresent(offer.reader) || (!offer.ready && !fabric.IsPresent(offer.writer))) {
      unlink(offer.path.c_str());
    }
  }
}

}  // namespace spraynic
