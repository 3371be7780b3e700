#ifndef SHARDFEED_CLIENT_CONSUMPTION_H_
#define SHARDFEED_CLIENT_CONSUMPTION_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>

namespace shardfeed {

// Matches the batches that have arrived with the trainer's asks for them. A batch is consumed once it has both, and the
// trainer waits while it has asked for more than have arrived. One thread at a time.
class Consumption {
 public:
  using Clock = std::chrono::steady_clock;

  struct Totals {
    uint64_t batches = 0;
    uint64_t samples = 0;
    uint64_t bytes = 0;
    Clock::duration waited{};

    Totals operator+(const Totals& other) const {
      return {batches + other.batches, samples + other.samples, bytes + other.bytes, waited + other.waited};
    }
  };

  void NoteArrival(uint64_t samples, uint64_t bytes);
  void NoteAsks(uint64_t so_far);

  Totals Consumed() const;

  // The same once all that has arrived is consumed.
  Totals Arrived() const;

  uint64_t unconsumed_batches() const { return unconsumed_.size(); }
  uint64_t unconsumed_bytes() const { return arrived_.bytes - consumed_.bytes; }

 private:
  void Match();

  Totals arrived_;
  Totals consumed_;
  std::deque<Totals> unconsumed_;
  uint64_t asks_ = 0;
  std::optional<Clock::time_point> waiting_since_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CONSUMPTION_H_
