#include "apps/gen/flows/ranks.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace spraynic::gen::flows {
namespace {

constexpr Nanos kWaitForOthers = 3600 * kSecond;
// Keeps a message within the longest line that a Channel takes.
constexpr size_t kWordsPerMessage = 1 << 15;

absl::Status Admit(const Json& hello, uint64_t fingerprint, std::set<uint32_t>& awaited) {
  if (!hello.contains("rank")) {
    return absl::InvalidArgumentError("a peer came without --traffic and --rank");
  }
  const uint32_t rank = hello.at("rank");
  if (hello.at("fingerprint") != fingerprint) {
    return absl::InvalidArgumentError(absl::StrCat(
        "rank ", rank, " has other traffic; give all the same --traffic, --hosts, --seed and ",
        "--transport"));
  }
  if (awaited.erase(rank) > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("two processes have --rank ", rank));
}

absl::StatusOr<std::vector<uint64_t>> ReceiveWords(Channel& channel, size_t count) {
  ASSIGN_OR_RETURN(const Json message, channel.Receive());
  std::vector<uint64_t> words = message.at("words");
  if (words.size() == count) return words;
  return absl::InvalidArgumentError("a peer is out of step; run the same version on every rank");
}

absl::Status SumAtListener(std::span<Channel> channels, std::vector<uint64_t>& words) {
  for (Channel& channel : channels) {
    ASSIGN_OR_RETURN(const std::vector<uint64_t> theirs, ReceiveWords(channel, words.size()));
    std::ranges::transform(words, theirs, words.begin(), std::plus());
  }
  const Json sums = {{"words", words}};
  for (const Channel& channel : channels) RETURN_IF_ERROR(channel.Send(sums));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Ranks> Ranks::Listen(const std::string& where, uint32_t rank,
                                    std::span<const uint32_t> all, uint64_t fingerprint) {
  ASSIGN_OR_RETURN(const Channel listener, Channel::Listen(where, all.size()));
  std::set<uint32_t> awaited(all.begin(), all.end());
  awaited.erase(rank);
  Ranks ranks;
  ranks.listens_ = true;
  absl::Status status;
  while (status.ok() && !awaited.empty()) {
    ASSIGN_OR_RETURN(Channel channel, listener.NextPeer());
    ASSIGN_OR_RETURN(const Json hello, channel.Receive());
    status = Admit(hello, fingerprint, awaited);
    ranks.channels_.push_back(std::move(channel));
  }
  const Json verdict =
      status.ok() ? Json::object() : Json{{"error", std::string(status.message())}};
  for (const Channel& channel : ranks.channels_) status.Update(channel.Send(verdict));
  RETURN_IF_ERROR(status);
  return ranks;
}

absl::StatusOr<Ranks> Ranks::Join(const std::string& where, uint32_t rank, uint64_t fingerprint) {
  ASSIGN_OR_RETURN(Channel channel, Channel::Connect(where));
  RETURN_IF_ERROR(channel.Send({{"rank", rank}, {"fingerprint", fingerprint}}));
  ASSIGN_OR_RETURN(const Json verdict, channel.Receive(kWaitForOthers));
  if (verdict.contains("error")) return absl::AbortedError(verdict["error"].get<std::string>());
  Ranks ranks;
  ranks.channels_.push_back(std::move(channel));
  return ranks;
}

absl::Status Ranks::SumWords(std::span<std::byte> bytes) {
  if (channels_.empty()) return absl::OkStatus();
  do {
    std::vector<uint64_t> words(std::min(bytes.size() / sizeof(uint64_t), kWordsPerMessage));
    const size_t size = words.size() * sizeof(uint64_t);
    std::ranges::copy(bytes.first(size), std::as_writable_bytes(std::span(words)).begin());
    if (listens_) {
      RETURN_IF_ERROR(SumAtListener(channels_, words));
    } else {
      RETURN_IF_ERROR(channels_.front().Send({{"words", words}}));
      ASSIGN_OR_RETURN(words, ReceiveWords(channels_.front(), words.size()));
    }
    std::ranges::copy(std::as_bytes(std::span(words)), bytes.begin());
    bytes = bytes.subspan(size);
  } while (!bytes.empty());
  return absl::OkStatus();
}

}  // namespace spraynic::gen::flows
