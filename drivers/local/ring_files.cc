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
  if (error)
    return absl::ErrnoToStatus(error.value(), "cannot list " + fabric.directory().string());
  return offers;
}

}  // namespace

absl::StatusOr<RingWriter> OfferRing(const LocalFabric& fabric, MemberId reader) {
  const auto path = [&](const char* kind) {
    return fabric.directory() / absl::StrCat(kind, "-", reader, "-", fabric.self().id);
  };
  const absl::Cleanup remove_draft = [&] { unlink(path(kDraft).c_str()); };
  ASSIGN_OR_RETURN(SharedFile file, SharedFile::Create(path(kDraft), sizeof(Ring)));
  RETURN_IF_ERROR(file.Reserve(0, sizeof(Ring)));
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
    if (file.size() == sizeof(Ring)) {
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
