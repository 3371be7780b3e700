#ifndef SHARDFEED_SERVER_DATASET_SUBSET_ID_SET_H_
#define SHARDFEED_SERVER_DATASET_SUBSET_ID_SET_H_

#include <cstdint>
#include <span>

#include "server/base/table.h"
#include "server/plan/order_spec.h"

namespace shardfeed::server {

// Ids, as ranges that rise and do not touch or else as a bitmap. Each also has a place among them, from 0. Immutable,
// and cheap to copy.
class IdSet {
 public:
  // Takes ids in rising order.
  class Writer {
   public:
    explicit Writer(CacheFolder& folder) : ranges_(folder), starts_(folder) { starts_.Add(0); }

    // They come after all so far, or overlap the last.
    void Add(IdRange ids);
    IdSet Finish();

   private:
    void EndRange();

    TableWriter<IdRange> ranges_;
    TableWriter<uint64_t> starts_;
    IdRange last_;
    uint64_t size_ = 0;
  };

  // Id i is bit i % 64 of word i / 64.
  static IdSet OfBitmap(Table<uint64_t> words, CacheFolder& folder);

  uint64_t size() const { return starts_.empty() ? 0 : starts_.back(); }
  uint64_t hash() const { return hash_; }  // States hold it.

  uint64_t IdAt(uint64_t place) const;
  std::vector<IdRange> IdsAt(IdRange places) const;
  uint64_t PlacesBefore(uint64_t id) const;

 private:
  static constexpr uint64_t kWordsInRange = 8;

  size_t RangeAt(uint64_t place) const;

  Table<IdRange> ranges_;
  Table<uint64_t> words_;   // In place of the ranges.
  Table<uint64_t> starts_;  // The first place in each range, or in each kWordsInRange words; and the size last.
  uint64_t hash_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_SUBSET_ID_SET_H_
