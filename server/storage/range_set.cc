#include "server/storage/range_set.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace shardfeed::server {
namespace {

// A gap is fetched too if it is under a page, or small beside what it joins.
bool Joins(const ByteSpan& first, const ByteSpan& next) {
  constexpr uint64_t kSmallGap = 4096;
  constexpr uint64_t kLargestGap = 256 << 10;
  return next.offset >= first.offset &&
         next.offset <= first.end() + std::clamp(std::min(first.size, next.size) / 16, kSmallGap, kLargestGap);
}

void Append(const ByteSpan& next, std::vector<ByteSpan>& spans) {
  if (spans.empty() || !Joins(spans.back(), next)) return spans.push_back(next);
  spans.back().size = std::max(spans.back().end(), next.end()) - spans.back().offset;
}

}  // namespace

void RangeSet::Add(const ByteSource& source, ByteSpan bytes) {
  if (bytes.size == 0 || bytes.offset >= source.size() || source.prefetch_room() == 0) return;
  const auto [place, added] = places_.try_emplace(&source, files_.size());
  if (added) files_.emplace_back(&source, std::vector<ByteSpan>());
  Append({bytes.offset, std::min(bytes.size, source.size() - bytes.offset)}, files_[place->second].second);
}

const RangeSet::Files& RangeSet::Merged() {
  for (auto& [source, spans] : files_) {
    std::sort(spans.begin(), spans.end());
    for (const ByteSpan& span : std::exchange(spans, {})) Append(span, spans);
  }
  return files_;
}

uint64_t RangeSet::Bytes() {
  uint64_t bytes = 0;
  for (const auto& [source, spans] : Merged()) {
    for (const ByteSpan& span : spans) bytes += span.size;
  }
  return bytes;
}

void RangeSet::Widen(uint64_t unit) {
  for (auto& [source, spans] : files_) {
    for (ByteSpan& span : spans) span = {span.offset / unit * unit, RoundUp(span.offset % unit + span.size, unit)};
  }
}

void RangeSet::Send(Due& due, Tickets& tickets) {
  constexpr std::chrono::nanoseconds kTimeForAByte(4);
  uint64_t sent = 0;
  for (const auto& [source, spans] : Merged()) {
    const uint64_t room = source->prefetch_room();
    for (size_t i = 0; i < spans.size() && sent < room; sent += spans[i++].size) {
      source->Prefetch({spans[i].offset, std::min(spans[i].size, room - sent)}, due, tickets);
      if (due != kDueNow) due += kTimeForAByte * static_cast<int64_t>(std::min(spans[i].size, room));
    }
  }
  files_.clear();
  places_.clear();
}

Tickets RangeSet::SendNow() {
  Due due = kDueNow;
  Tickets tickets;
  Send(due, tickets);
  return tickets;
}

}  // namespace shardfeed::server
