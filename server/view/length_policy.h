#ifndef SHARDFEED_SERVER_VIEW_LENGTH_POLICY_H_
#define SHARDFEED_SERVER_VIEW_LENGTH_POLICY_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/plan/span.h"
#include "server/view/selection.h"
#include "shardfeed/batching.h"

namespace shardfeed::server {

// A request's Batching, checked against its fields. Errors do not name the dataset. Immutable.
class LengthPolicy {
 public:
  static absl::StatusOr<LengthPolicy> Resolve(const Batching& batching, const Selection& selection, const View& view);

  const Batching& batching() const { return batching_; }
  uint64_t span_samples() const { return batching_.span_samples.value_or(kDefaultSpanSamples); }
  uint64_t end_tokens() const { return batching_.end_token ? 1 : 0; }

  // Whether a source's lengths, which the request goes by, are found only as its spans are reached. It is then not
  // sieved.
  bool IsLazy(const ResolvedView& view) const;
  bool is_lazy() const { return is_lazy_; }  // Of any source.
  bool is_by_spans() const { return batching_.is_by_spans() || is_lazy_; }

  // The view's fields that are measured, by their places in it. None unless the request or its mixture counts tokens.
  const std::vector<size_t>& fields() const { return fields_; }
  const Budget& budget() const { return budget_; }

  // How long a measured field of one sample may be, to fit alone.
  uint64_t Room(size_t field) const;
  bool cuts() const { return batching_.overlong == Overlong::kTruncate || batching_.overlong == Overlong::kSplit; }

  // Of all that bears on which samples are kept, and on how they are batched. Nothing where that is as by default.
  const std::optional<uint64_t>& filter_hash() const { return filter_hash_; }
  const std::optional<uint64_t>& batching_hash() const { return batching_hash_; }

  // Of all that bears on what a sample takes, for caches.
  uint64_t measure_hash() const { return measure_hash_; }

  // As flags, for people.
  std::string ToString() const;

  // Whether there is nothing to sieve: the fields' bounds show that no sample is left out or too long, or it IsLazy.
  bool KeepsAll(const ResolvedView& view) const;

  // `lengths` is by measured field. A sample that can't be served is an error.
  absl::StatusOr<bool> Keeps(const ResolvedView& view, uint64_t id, std::span<const uint64_t> lengths) const;

  // What a sample that is kept takes of a batch or of rows, with its end token.
  uint64_t Taken(size_t field, uint64_t length) const {
    return (batching_.overlong == Overlong::kTruncate ? std::min(length, Room(field)) : length) + end_tokens();
  }

  // Looks at every length. A sample that can't be served is an error.
  absl::StatusOr<Sieved> Sieve(const ResolvedView& view, IdRange places) const;
  // Why some samples' lengths can't be read. Those are not kept either.
  absl::Status Damage(const ResolvedView& view) const;

 private:
  bool goes_by_lengths() const { return batching_.is_by_spans() || batching_.min_length || batching_.max_length; }

  // They would be segments that no tensor shows.
  bool leaves_out_empty() const { return batching_.pack && !batching_.end_token; }
  absl::Status AddField(size_t place, const Selection& selection);
  void Hash(const ResolvedView& lead, const View& view);

  Batching batching_;
  std::vector<size_t> fields_;
  Budget budget_;
  bool is_lazy_ = false;
  uint64_t measure_hash_ = 0;
  std::optional<uint64_t> filter_hash_;
  std::optional<uint64_t> batching_hash_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_LENGTH_POLICY_H_
