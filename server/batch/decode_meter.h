#ifndef SHARDFEED_SERVER_BATCH_DECODE_METER_H_
#define SHARDFEED_SERVER_BATCH_DECODE_METER_H_

#include <cstdint>
#include <mutex>
#include <unordered_map>

namespace shardfeed::server {

// Measures how often the units that were decoded at all were decoded. Past a few thousand it follows only a random
// share of them, so its memory is bounded. Thread-safe.
class DecodeMeter {
 public:
  void Note(uint64_t unit_hash);

  // 0 before the first.
  double DecodesPerUnit() const;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, uint64_t> counts_;
  uint64_t decodes_ = 0;
  uint64_t mask_ = 0;  // A unit is followed if these bits of its hash are 0.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_DECODE_METER_H_
