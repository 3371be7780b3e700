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

  // The view's fields that are measured, by their places in it. None if the request does not go by lengths.
  const std::vector<size_t>& fields() const { return fields_; }
  const Budget& budget() const { return budget_; }

  // How long a measured field of one sample may be, to fit alone.
  uint64_t Room(size_t field) const;
  bool cuts() const { return batching_.overlong == Overlong::kTruncate || batching_.overlong == Overlong::kSplit; }

  // Of all that bears on which samples are kept, and on how they are batched. Nothing where that is as by default.
  const std::optional<uint64_t>& filter_hash() const { return filter_hash_; }
  const std::optional<uint64_t>& batching_hash() const { return batching_hash_; }

  // As flags, for people.
  std::string ToString() const;

  // Whether the fields' bounds alone show that no sample is left out or too long.
  bool KeepsAll(const ResolvedView& view) const;

  // Looks at every length. A sample that can't be served is an error.
  absl::StatusOr<Sieved> Sieve(const ResolvedView& view, IdRange places) const;
  // Why some samples' lengths can't be read. Those are not kept either.
  absl::Status Damage(const ResolvedView& view) const;

 private:
  // They would be segments that no tensor shows.
  bool leaves_out_empty() const { return batching_.pack && !batching_.end_token; }
  absl::Status AddField(size_t place, const Selection& selection);
  void Hash(const ResolvedView& lead, const View& view);
  absl::StatusOr<bool> Keeps(const ResolvedView& view, uint64_t id, std::vector<Piece>& scratch) const;

  Batching batching_;
  std::vector<size_t> fields_;
  Budget budget_;
  std::optional<uint64_t> filter_hash_;
  std::optional<uint64_t> batching_hash_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_LENGTH_POLICY_H_
