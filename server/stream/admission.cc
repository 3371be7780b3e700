#include "server/stream/admission.h"

#include <malloc.h>

#include <array>
#include <chrono>
#include <thread>

#include "absl/strings/str_join.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

absl::StatusOr<MemoryBudget::Reservation> Admission::Admit(const MemoryNeed& need) {
  constexpr int kAttempts = 20;
  uint64_t alone = need.batch_bytes;
  for (const SharedRoom* room : need.rooms) alone = SaturatingAdd(alone, room->bytes);
  for (int attempt = 0; attempt < kAttempts && alone <= resources_.budget.total(); ++attempt) {
    if (attempt > 0) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    if (std::optional<MemoryBudget::Reservation> reservation = TryAdmit(need)) {
      resources_.cache.FitToBudget();
      return *std::move(reservation);
    }
  }
  return Refusal(need);
}

MemoryBudget::Reservation Admission::Spare(uint64_t unit, uint64_t most_units, uint64_t takers, uint64_t allowance) {
  MemoryBudget& budget = resources_.budget;
  const uint64_t units =
      std::min(most_units, std::min(allowance, (budget.total() - budget.reserved()) / takers) / 4 / unit);
  std::optional<MemoryBudget::Reservation> reservation = budget.Reserve(MemoryBudget::Use::kPrivate, units * unit);
  resources_.cache.FitToBudget();
  return reservation ? *std::move(reservation) : MemoryBudget::Reservation();
}

void Admission::ExpectNewPages(uint64_t bytes) {
  constexpr uint64_t kExpectedBeforeTrim = 4 << 20;
  if ((expected_since_trim_ += bytes) < kExpectedBeforeTrim) return;
  expected_since_trim_ = 0;
  malloc_trim(0);
}

std::optional<MemoryBudget::Reservation> Admission::TryAdmit(const MemoryNeed& need) {
  std::lock_guard lock(mutex_);
  std::optional<MemoryBudget::Reservation> batches =
      resources_.budget.Reserve(MemoryBudget::Use::kPrivate, need.batch_bytes);
  std::vector<SharedRoom*> reserved;
  for (SharedRoom* room : need.rooms) {
    if (!batches || room->reservation) continue;
    const bool is_cached = room->purpose != SharedRoom::Purpose::kTables;
    room->reservation =
        resources_.budget.Reserve(is_cached ? MemoryBudget::Use::kCached : MemoryBudget::Use::kPrivate, room->bytes);
    reserved.push_back(room);
    if (!room->reservation) batches.reset();
  }
  if (!batches) {
    for (SharedRoom* room : reserved) room->reservation.reset();
  }
  return batches;
}

absl::Status Admission::Refusal(const MemoryNeed& need) {
  std::array<uint64_t, 3> bytes{};  // By purpose.
  uint64_t own_tables = 0;          // They are admitted first.
  uint64_t least = 0;               // Of the pools.
  {
    std::lock_guard lock(mutex_);
    for (const SharedRoom* room : need.rooms) {
      uint64_t& sum = bytes[static_cast<size_t>(room->purpose)];
      const bool is_own = room->reservation && room->purpose == SharedRoom::Purpose::kTables;
      if (!room->reservation || is_own) sum = SaturatingAdd(sum, room->bytes);
      if (!room->reservation && room->purpose == SharedRoom::Purpose::kPool) least += room->least;
      own_tables += is_own ? room->bytes : 0;
    }
  }
  const auto [tables, decoding, pools] = bytes;
  const uint64_t total = SaturatingAdd(SaturatingAdd(need.batch_bytes, tables), SaturatingAdd(decoding, pools));
  std::vector<std::string> parts;
  std::vector<std::string> ways_out;
  const auto add = [&](uint64_t size, absl::string_view what, absl::string_view way_out) {
    if (size < total / 10) return;
    parts.push_back(absl::StrCat(FormatSize(size), what));
    ways_out.emplace_back(way_out);
  };
  add(need.batch_bytes, absl::StrCat(" for batches of ", CountOf(need.batch_samples, "sample")),
      need.is_by_tokens ? "ask for fewer fields, fewer rows or tokens" : "lower --batch-size");
  // Smaller pools can't help if one unit is too much.
  const uint64_t fixed = SaturatingAdd(least, decoding) > resources_.budget.total() ? least : 0;
  add(pools - fixed, " for the decoded chunks of a shuffle pool",
      absl::StrCat(need.was_resumed ? "start an epoch afresh with --epoch and " : "", "lower --shuffle-bytes from ",
                   SizeSetting(need.shuffle_bytes)));
  add(decoding + fixed, " for decoding a row of chunks or a row group",
      "ask for fewer fields, store the data in smaller pieces");
  add(tables, " for the order's tables", "raise --shuffle-bytes");
  const uint64_t taken = std::max(own_tables, resources_.budget.reserved()) - own_tables;
  return ResourceExhausted("it needs ", FormatSize(total), " (", absl::StrJoin(parts, ", "),
                           ") but the daemon's --memory is ", FormatSize(resources_.budget.total()),
                           taken == 0 ? "" : absl::StrCat(", of which other streams have reserved ", FormatSize(taken)),
                           "; ", absl::StrJoin(ways_out, ", "), ", or raise --memory");
}

}  // namespace shardfeed::server
