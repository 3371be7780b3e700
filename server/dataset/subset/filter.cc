#include "server/dataset/subset/filter.h"

#include <algorithm>
#include <array>
#include <compare>

#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

using Operand = Expression::Operand;

// As numpy does, so that a float32 field can equal 0.1.
long double AsStoredIn(DType dtype, long double number) {
  auto real = static_cast<double>(number);
  auto* const bytes = reinterpret_cast<std::byte*>(&real);
  std::array<std::byte, sizeof(double)> stored{};
  if (IsWhole(dtype) || !CastNumbers(DType::kFloat64, bytes, 1, dtype, stored.data()).ok()) return number;
  CastNumbers(dtype, stored.data(), 1, DType::kFloat64, bytes).IgnoreError();
  return real;
}

uint8_t OutcomeOf(std::partial_ordering order) {
  return std::is_lt(order)   ? Expression::kLess
         : std::is_gt(order) ? Expression::kGreater
         : std::is_eq(order) ? Expression::kEqual
                             : Expression::kUnordered;
}

// Of one sample's value and a constant.
std::partial_ordering Compare(const Scalars& values, size_t i, const Operand& constant) {
  return constant.text ? values.texts[i] <=> *constant.text : values.numbers[i] <=> constant.number;
}

}  // namespace

absl::StatusOr<WhereClause> WhereClause::Bind(absl::string_view text, const Dataset& dataset,
                                              const SampleSet& samples) {
  WhereClause filter;
  SF_ASSIGN_OR_RETURN(filter.root_, Expression::Parse(text));
  SF_RETURN_IF_ERROR(filter.Bind(filter.root_, dataset, samples));
  return filter;
}

absl::Status WhereClause::Bind(Expression& node, const Dataset& dataset, const SampleSet& samples) {
  for (Expression& child : node.children) SF_RETURN_IF_ERROR(Bind(child, dataset, samples));
  const Field* first = nullptr;
  for (Operand& operand : node.operands) {
    bool is_text = operand.text.has_value();
    if (operand.field) {
      const absl::StatusOr<const Field*> field = dataset.FindField(*operand.field);
      if (!field.ok() && first != nullptr) return NotFound(field.status().message(), ", or put text in quotes");
      SF_RETURN_IF_ERROR(field.status());
      SF_RETURN_IF_ERROR(CheckScalar(**field, samples));
      if (std::ranges::find(fields_, *field) == fields_.end()) fields_.push_back(*field);
      if (first == nullptr) first = *field;
      is_text = IsBlob((*field)->dtype);
    }
    if (first == nullptr) continue;
    if (is_text != IsBlob(first->dtype)) {
      return InvalidArgument("it compares ", Quoted(first->name), ", which holds ", DTypeName(first->dtype), ", with ",
                             is_text ? "text; compare it with numbers" : "a number; put text in quotes");
    }
    if (!is_text) operand.number = AsStoredIn(first->dtype, operand.number);
  }
  if (node.kind == Expression::Kind::kFlag && first != nullptr && first->dtype != DType::kBool) {
    return InvalidArgument("the field ", Quoted(first->name),
                           " is not true or false by itself; compare it with a value");
  }
  if (node.kind == Expression::Kind::kIn) {
    std::sort(node.operands.begin() + 1, node.operands.end(), [](const Operand& a, const Operand& b) {
      return std::tie(a.text, a.number) < std::tie(b.text, b.number);
    });
  }
  return absl::OkStatus();
}

const Scalars& WhereClause::ValuesOf(const Operand& operand, std::span<const Scalars> values) const {
  return values[std::ranges::find(fields_, *operand.field, &Field::name) - fields_.begin()];
}

std::vector<uint8_t> WhereClause::Evaluate(const Expression& node, std::span<const Scalars> values,
                                           size_t samples) const {
  using Kind = Expression::Kind;
  std::vector<uint8_t> holds(samples, node.kind == Kind::kAnd ? 1 : 0);
  const auto set_each = [&](auto test) {
    for (size_t i = 0; i < samples; ++i) holds[i] = test(i) ? 1 : 0;
  };
  for (const Expression& child : node.children) {
    const std::vector<uint8_t> own = Evaluate(child, values, samples);
    set_each([&](size_t i) {
      return node.kind == Kind::kNot ? own[i] == 0 : holds[i] + own[i] > (node.kind == Kind::kAnd ? 1 : 0);
    });
  }
  if (node.operands.empty()) return holds;

  const Scalars& left = ValuesOf(node.operands[0], values);
  const std::span<const Operand> others = std::span(node.operands).subspan(1);
  if (node.kind == Kind::kFlag) {
    set_each([&](size_t i) { return left.numbers[i] != 0; });
  } else if (node.kind == Kind::kIn) {
    set_each([&](size_t i) {
      const auto found = std::partition_point(others.begin(), others.end(),
                                              [&](const Operand& each) { return std::is_gt(Compare(left, i, each)); });
      return found != others.end() && std::is_eq(Compare(left, i, *found));
    });
  } else if (!others[0].field) {
    set_each([&](size_t i) { return (OutcomeOf(Compare(left, i, others[0])) & node.outcomes) != 0; });
  } else {
    const Scalars& right = ValuesOf(others[0], values);
    set_each([&](size_t i) {
      return (OutcomeOf(left.numbers.empty() ? left.texts[i] <=> right.texts[i]
                                             : left.numbers[i] <=> right.numbers[i]) &
              node.outcomes) != 0;
    });
  }
  return holds;
}

}  // namespace shardfeed::server
