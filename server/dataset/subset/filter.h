#ifndef SHARDFEED_SERVER_DATASET_SUBSET_FILTER_H_
#define SHARDFEED_SERVER_DATASET_SUBSET_FILTER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "server/dataset/dataset.h"
#include "server/dataset/subset/expression.h"
#include "server/dataset/subset/scalars.h"

namespace shardfeed::server {

// An expression that has been checked against a dataset's fields. It refers to them. Immutable.
class WhereClause {
 public:
  static absl::StatusOr<WhereClause> Bind(absl::string_view text, const Dataset& dataset, const SampleSet& samples);

  const std::vector<const Field*>& fields() const { return fields_; }
  // By sample, 1 where it holds. `values` are by field.
  std::vector<uint8_t> Evaluate(std::span<const Scalars> values, size_t samples) const {
    return Evaluate(root_, values, samples);
  }

 private:
  absl::Status Bind(Expression& node, const Dataset& dataset, const SampleSet& samples);
  const Scalars& ValuesOf(const Expression::Operand& operand, std::span<const Scalars> values) const;
  std::vector<uint8_t> Evaluate(const Expression& node, std::span<const Scalars> values, size_t samples) const;

  Expression root_;
  std::vector<const Field*> fields_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_SUBSET_FILTER_H_
