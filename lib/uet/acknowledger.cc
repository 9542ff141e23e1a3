#include "lib/uet/acknowledger.h"

#include <algorithm>
#include <utility>

#include "lib/transport/nscc.h"
#include "lib/transport/service_time.h"
#include "lib/uet/credit_issuer.h"

namespace spraynic::uet {

Acknowledger::Acknowledger(const Link& link, OutOfOrderTracker& tracker, const Consumer& consumer,
                           const std::shared_ptr<CreditAccount>& account)
    : link_(link),
      tracker_(tracker),
      consumer_(consumer),
      account_(account),
      trigger_(link.node().PacketsPerSack() * link.channel().mtu()),
      cleared_(link.start - 1) {}

[[gnu::noinline]] void Acknowledger::Keep(const Guarantee& guarantee, Nanos now) {
  kept_.push_back(guarantee);
  if (guarantee.psn == latest_.psn) return Send(latest_, now);
  // It was held, and the packet that released it says nothing about its path.
  Send(Unmeasured(guarantee.psn, latest_.entropy, latest_.port), now);
}

[[gnu::noinline]] bool Acknowledger::Release() {
  const size_t former = first_kept_;
  while (first_kept_ != kept_.size() && !Before(cleared_, kept_[first_kept_].psn)) ++first_kept_;
  const bool released = first_kept_ != former;
  if (2 * first_kept_ >= kept_.size()) {
    kept_.erase(kept_.begin(), kept_.begin() + std::exchange(first_kept_, 0));
  }
  const bool news = released && Before(cleared_, cumulative());
  due_ |= news;
  return news;
}

const Guarantee* Acknowledger::KeptFor(Psn psn) const {
  const auto found =
      std::partition_point(kept_.begin() + first_kept_, kept_.end(),
                           [&](const Guarantee& kept) { return Before(kept.psn, psn); });
  return found != kept_.end() && found->psn == psn ? &*found : nullptr;
}

[[gnu::noinline]] void Acknowledger::AnswerAgain(const Received& received, bool at_once,
                                                 Nanos now) {
  Trigger trigger;
  trigger.Take(received);
  if (received.packet.pds.type == Type::kControl) trigger.arrival = kNever;
  if (at_once || KeptFor(trigger.psn) != nullptr) return Send(trigger, now);
  due_ = true;
}

void Acknowledger::AnswerProbe(const Received& received, Nanos now) {
  // The answer shows only the packets asked about, and the sender takes any others that it has not
  // heard of for lost.
  if (unacknowledged_ != 0 && tracker_.early_count() != 0) Send(latest_, now);
  const Pds& pds = received.packet.pds;
  Trigger trigger;
  trigger.Take(received);
  const bool in_range = pds.payload - cumulative() <= link_.context.config.psn_range();
  // Aligned if it can be, but never below the cumulative PSN.
  const Probe probe{pds.word, in_range ? Later(pds.payload & ~Psn{7}, cumulative()) : cumulative()};
  Send(trigger, now, &probe);
}

void Acknowledger::Report(const Received& received, Nanos now) {
  due_ = false;
  Send(Unmeasured(cumulative(), received.entropy(), received.port), now);
}

void Acknowledger::Repeat() {
  constexpr int kCopies = 2;
  if (std::exchange(repeated_, true)) return;
  for (int copy = 0; copy < kCopies; ++copy) {
    for (const Guarantee& kept : std::span(kept_).subspan(first_kept_)) {
      Send(Unmeasured(kept.psn, latest_.entropy, latest_.port), 0);
    }
    Send(Unmeasured(tracker_.cumulative(), latest_.entropy, latest_.port), 0);
  }
}

AckState Acknowledger::StateFor(const Trigger& trigger, const Probe* probe, Nanos now) {
  const Config& config = link_.context.config;
  const OutOfOrderTracker::Bitmap bitmap =
      probe != nullptr ? tracker_.BitmapAt(probe->base) : tracker_.NextAlignedBitmap(cumulative());
  const bool credits = account_ != nullptr && !config.uses_nscc();
  // Only a PDC that has packets waiting is part of a shortage.
  const double shortage = tracker_.early_count() != 0 ? link_.node().Shortage() : 0;
  penalized_ |= shortage > 0;
  return {
      .kind = credits ? AckState::kCredit : AckState::kNscc,
      .mpr = config.mpr,
      .bitmap_offset = static_cast<int16_t>(Distance(cumulative(), bitmap.base)),
      .bitmap = bitmap.bits,
      .service_time =
          trigger.arrival == kNever ? kLongestServiceTime : ServiceTicks(now - trigger.arrival),
      .restore = penalized_,
      .penalty = static_cast<uint8_t>(Nscc::kMaxPenalty * shortage),
      .units = credits ? account_->credit : (received_bytes_ + kByteCountUnit - 1) / kByteCountUnit,
      .out_of_order = static_cast<uint16_t>(tracker_.early_count())};
}

[[gnu::noinline]] void Acknowledger::Send(const Trigger& trigger, Nanos now, const Probe* probe) {
  // A packet that is too far back for 16 bits must not wrap round to name one still missing.
  const int32_t offset = std::max<int32_t>(Distance(cumulative(), trigger.psn), INT16_MIN);
  const Guarantee* kept = probe == nullptr && keeps() ? KeptFor(trigger.psn) : nullptr;
  const bool taken = probe == nullptr && Before(trigger.psn, tracker_.expected());
  const Response* response =
      kept != nullptr ? &kept->response : (taken ? consumer_.ResponseTo(trigger.psn) : nullptr);
  const bool with_data = response != nullptr && response->kind == Response::kWithData;
  const Next next =
      response == nullptr ? Next::kNone : (with_data ? Next::kDataResponse : Next::kResponse);

  const bool wants_close = link_.context.short_of_pdcs && !link_.initiator;
  const int request = kept != nullptr ? flag::kPleaseClear : (wants_close ? flag::kPleaseClose : 0);
  const Pds pds{.type = Type::kAckCc,
                .subtype = static_cast<uint8_t>(next),
                .flags = static_cast<uint8_t>(trigger.flags | request |
                                              (probe != nullptr ? flag::kAnswersProbe : 0)),
                .word = probe != nullptr ? probe->opaque : static_cast<uint16_t>(offset),
                .psn = cumulative(),
                .source_id = link_.id,
                .destination_id = link_.peer_id};
  const AckState state = StateFor(trigger, probe, now);

  Channel& channel = link_.channel();
  channel.Send(channel.PathBack(trigger.entropy, trigger.port), channel.ControlClass(),
               pds.size() + (response != nullptr ? response->size() : 0),
               with_data ? Bytes(kept->data.data(), response->payload_length) : Bytes(),
               [&](uint8_t* at) {
                 pds.WriteBasic(at);
                 state.Write(at);
                 if (response != nullptr) response->Write(at + pds.size());
               });
  link_.Count(Counter::kTxSacks);
  if (&trigger != &latest_) return;
  unacknowledged_ = 0;
  due_ = urgent_ = false;
}

}  // namespace spraynic::uet
