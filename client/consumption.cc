#include "client/consumption.h"

namespace shardfeed {

void Consumption::NoteArrival(uint64_t samples, uint64_t bytes) {
  unconsumed_.push_back({1, samples, bytes});
  arrived_ = arrived_ + unconsumed_.back();
  Match();
}

void Consumption::NoteAsks(uint64_t so_far) {
  asks_ = so_far;
  Match();
}

void Consumption::Match() {
  while (consumed_.batches < asks_ && !unconsumed_.empty()) {
    consumed_ = Consumed() + unconsumed_.front();
    unconsumed_.pop_front();
    waiting_since_.reset();
  }
  if (consumed_.batches < asks_ && !waiting_since_) waiting_since_ = Clock::now();
}

Consumption::Totals Consumption::Consumed() const {
  return consumed_ + Totals{.waited = waiting_since_ ? Clock::now() - *waiting_since_ : Clock::duration()};
}

Consumption::Totals Consumption::Arrived() const { return arrived_ + Totals{.waited = Consumed().waited}; }

}  // namespace shardfeed
