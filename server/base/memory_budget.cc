#include "server/base/memory_budget.h"

namespace shardfeed::server {

MemoryBudget::Reservation& MemoryBudget::Reservation::operator=(Reservation&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(use_, other.use_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

MemoryBudget::Reservation::~Reservation() {
  if (budget_ == nullptr) return;
  std::lock_guard lock(budget_->mutex_);
  budget_->Account(use_) -= bytes_;
  budget_->released_.notify_all();
}

std::optional<MemoryBudget::Reservation> MemoryBudget::Reserve(Use use, uint64_t bytes,
                                                               std::chrono::milliseconds patience) {
  {
    std::unique_lock lock(mutex_);
    if (!released_.wait_for(lock, patience, [&] { return bytes <= total_ - private_ - cached_; })) return std::nullopt;
    Account(use) += bytes;
  }
  Reservation reservation;
  reservation.budget_ = this;
  reservation.use_ = use;
  reservation.bytes_ = bytes;
  return reservation;
}

}  // namespace shardfeed::server
