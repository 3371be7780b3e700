#include "server/format/text/column_type.h"

#include <array>
#include <cmath>

#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"
#include "server/format/text/json_document.h"
#include "server/format/text/surveyed_shard.h"
#include "server/format/text/surveyor.h"

namespace shardfeed::server {
namespace {

using Kinds = std::initializer_list<Seen>;

constexpr Kinds kDecimals = {Seen::kPointDecimal, Seen::kCommaDecimal, Seen::kOtherDecimal};

// One file's share of a column.
struct Part {
  const SurveyedShard* file;  // Null for the default value.
  const ColumnSurvey* survey;
  Syntax syntax;
};

Member MemberOf(DType dtype, bool is_list) {
  const ValueKind kind = IsBlob(dtype) ? ValueKind::kVariableBytes
                         : is_list     ? ValueKind::kVariableRow
                                       : ValueKind::kNumber;
  return {.kind = kind, .dtype = dtype, .size = kind == ValueKind::kNumber ? DTypeSize(dtype) : kViewSize};
}

// A number has as much room as a view, since released orders count that.
Type TypeWith(const Member& member) { return {.element_size = kViewSize, .members = {member}, .holds_views = true}; }

class Chooser {
 public:
  Chooser(absl::string_view name, std::vector<Part> parts) : name_(Quoted(name)), parts_(std::move(parts)) {}

  absl::StatusOr<Member> Choose(std::optional<DType> declared) const {
    if (!declared) {
      SF_ASSIGN_OR_RETURN(declared, Infer());
    }
    if (!IsBlob(*declared)) SF_RETURN_IF_ERROR(CheckNumbers(*declared));
    return MemberOf(*declared, Count({Seen::kNumberList}) > 0);
  }

  absl::Status CheckNoneMissing(DType dtype) const {
    const Kinds among_numbers = {Seen::kMissing, Seen::kEmpty, Seen::kNotAvailable};
    const Kinds among_integers = {Seen::kMissing, Seen::kEmpty, Seen::kNotAvailable, Seen::kNan};
    const Kinds among_text = {Seen::kMissing};
    const Found missing = First(IsBlob(dtype) ? among_text : IsWhole(dtype) ? among_integers : among_numbers);
    if (missing.sighting == nullptr) return absl::OkStatus();
    return FailedPrecondition(missing.Place(), ": ", name_, " has no value",
                              missing.sighting->text.empty() ? "" : " but ",
                              missing.sighting->text.empty() ? "" : Quoted(missing.sighting->text),
                              "; give the field a 'default', or leave it out with --fields");
  }

  // Among floats a null is NaN.
  absl::Status CheckNoNullItems(DType dtype) const {
    if (!IsWhole(dtype) || Count({Seen::kNullItem}) == 0) return absl::OkStatus();
    return Fault(First({Seen::kNullItem}),
                 "which has a null among integers; give the field a number as its 'default', or dtype = \"float64\"");
  }

  // For a column that is inferred to be text. Empty if there is nothing to say.
  std::string WarningOnText() const {
    const uint64_t formatted = Count({Seen::kFormatted});
    if (formatted == 0 || 2 * formatted < Count({Seen::kText})) return "";
    return std::string(Fault(First({Seen::kFormatted}),
                             "so the field is served as text; for numbers set 'decimal', and save them with no "
                             "currency signs or marks for thousands, or for text set dtype = \"str\"")
                           .message());
  }

 private:
  struct Found {
    const Part* part = nullptr;
    const Sighting* sighting = nullptr;

    std::string Place() const {
      return part->file == nullptr ? "its default" : part->file->DescribeLine(sighting->line);
    }
  };

  uint64_t Count(Kinds kinds) const {
    uint64_t count = 0;
    for (const Part& part : parts_) {
      for (const Seen kind : kinds) count += (*part.survey)[kind].count;
    }
    return count;
  }

  Found First(Kinds kinds) const {
    Found first;
    for (size_t i = 0; i < parts_.size() && first.part == nullptr; ++i) {
      for (const Seen kind : kinds) {
        const Sighting& sighting = (*parts_[i].survey)[kind];
        if (sighting.count > 0 && (first.part == nullptr || sighting.line < first.sighting->line)) {
          first = {&parts_[i], &sighting};
        }
      }
    }
    return first;
  }

  // The first of the lowest and highest numbers of which `test` holds.
  template <typename Test>
  Found Extreme(Test test) const {
    for (const Part& part : parts_) {
      for (const Sighting* extreme : {&part.survey->lowest, &part.survey->highest}) {
        if (extreme->count > 0 && test(extreme->text)) return {&part, extreme};
      }
    }
    return {};
  }

  Found Misfit(DType dtype) const {
    return Extreme([dtype](const std::string& text) {
      std::array<std::byte, kViewSize> ignored{};
      return !ToNumber(text, dtype, ignored.data());
    });
  }

  absl::Status Fault(const Found& found, absl::string_view cause) const {
    return FailedPrecondition(found.Place(), ": ", name_, " is ", Quoted(found.sighting->text), ", ", cause);
  }

  // An error if there are values of both sorts, which blames the rarer.
  absl::Status NotBoth(Kinds some, Kinds others, absl::string_view way_out = "") const {
    if (Count(some) == 0 || Count(others) == 0) return absl::OkStatus();
    if (Count(some) > Count(others)) std::swap(some, others);
    const Found other = First(others);
    return Fault(
        First(some),
        absl::StrCat(
            "but at ", other.Place(), " it is ", Quoted(other.sighting->text), "; mend the file, or ",
            way_out.empty() ? absl::StrCat("give the field dtype = \"", DTypeName(DType::kString), "\"") : way_out));
  }

  absl::StatusOr<DType> Infer() const {
    constexpr uint64_t kNumbersThatOutweighAWord = 10;
    const Kinds numbers = {Seen::kInteger, Seen::kPointDecimal, Seen::kCommaDecimal, Seen::kOtherDecimal};
    if (parts_[0].syntax == Syntax::kLines) return DType::kString;
    SF_RETURN_IF_ERROR(NotBoth({Seen::kScalar}, {Seen::kNumberList, Seen::kOtherList, Seen::kObject}));
    if (Count({Seen::kOtherList, Seen::kObject}) > 0) return DType::kString;
    // JSON says what each value is. In a CSV, a few words among many numbers are likely to be slips.
    const uint64_t words = Count({Seen::kText, Seen::kBoolean});
    const bool has_text_default = parts_.back().file == nullptr && (*parts_.back().survey)[Seen::kText].count > 0;
    if (parts_[0].syntax == Syntax::kJsonl) {
      SF_RETURN_IF_ERROR(NotBoth({Seen::kText}, {Seen::kBoolean, Seen::kDigits}));
      SF_RETURN_IF_ERROR(NotBoth({Seen::kDigits}, kDecimals, "give the field a 'dtype'"));
    }
    if (parts_[0].syntax == Syntax::kJsonl ||
        (Count({Seen::kDigits}) == 0 &&
         (has_text_default ? words == 1 : words * kNumbersThatOutweighAWord <= Count(numbers)))) {
      SF_RETURN_IF_ERROR(NotBoth({Seen::kText, Seen::kBoolean}, numbers));
    }
    const bool is_list = Count({Seen::kNumberList}) > 0;
    if (Count({Seen::kText}) > 0 || (Count({Seen::kDigits}) > 0 && !is_list)) return DType::kString;
    if (Count({Seen::kBoolean}) > 0) return Count(numbers) > 0 ? DType::kString : DType::kBool;
    const bool has_nan = Count({Seen::kNan}) > 0 &&
                         (Count(numbers) > 0 || Count({Seen::kEmpty, Seen::kNotAvailable}) == 0) &&
                         parts_.back().file != nullptr;
    if (Count(kDecimals) > 0 || has_nan) {
      if (Count({Seen::kIdLike}) > 0 && Count({Seen::kIdLike}) == Count(kDecimals)) {
        return Fault(First({Seen::kIdLike}),
                     "which may be an id or a number; give the field dtype = \"str\" or \"float64\"");
      }
      const Found rounded = Extreme([](const std::string& text) {
        const Classified number = Classify(text, {});
        return number.kind == Seen::kInteger && std::abs(number.value) > 0x1p53;
      });
      if (rounded.part == nullptr) return DType::kFloat64;
      return Fault(rounded, "which would be rounded beside the field's decimals; give the field a 'dtype'");
    }
    if (Count(numbers) == 0 && !is_list) return DType::kString;
    if (Misfit(DType::kInt64).part == nullptr) return DType::kInt64;
    return is_list || Misfit(DType::kUint64).part == nullptr ? DType::kUint64 : DType::kString;
  }

  absl::Status CheckNumbers(DType dtype) const {
    SF_RETURN_IF_ERROR(NotBoth({Seen::kScalar}, {Seen::kNumberList}));
    SF_RETURN_IF_ERROR(
        NotBoth({Seen::kPointDecimal}, {Seen::kCommaDecimal}, "set 'decimal' to the mark that is meant"));
    if (Count({Seen::kGrouped}) > 0 && Count({Seen::kGrouped}) == Count({Seen::kPointDecimal, Seen::kCommaDecimal})) {
      return Fault(First({Seen::kGrouped}),
                   "whose mark may part thousands; set 'decimal' to the decimal mark, and save numbers with no other");
    }
    Found misfit = First({Seen::kText, Seen::kOtherList, Seen::kObject});
    if (misfit.part == nullptr && IsWhole(dtype)) misfit = First({Seen::kFraction});
    if (misfit.part == nullptr) misfit = Misfit(dtype);
    if (misfit.part == nullptr) return absl::OkStatus();
    return Fault(misfit, absl::StrCat("which is not a value of ", DTypeName(dtype),
                                      "; mend it, or give the field another 'dtype'"));
  }

  const std::string name_;
  const std::vector<Part> parts_;
};

}  // namespace

absl::StatusOr<std::optional<ValueRule>> ChooseTextRule(const FieldRequest& request, std::span<const Column> columns) {
  const std::optional<DefaultValue>& fallback = request.default_value;
  std::vector<std::pair<std::string, const DocumentGuess*>> guesses;
  std::vector<Part> parts;
  for (const Column& column : columns) {
    const SurveyedShard& file = SurveyedShard::Of(column);
    if (file.index().rows() > 0) guesses.emplace_back(file.name(), &file.index().guess);
    parts.push_back({&file, &file.SurveyOf(*column.array), file.index().dialect.syntax});
  }

  SF_ASSIGN_OR_RETURN(const std::string on_documents, guesses.empty() ? "" : CheckGuesses(guesses));

  // A number stands in for each null in a list, and then a list that is missing is empty.
  const auto has_lists = [](const Part& part) { return (*part.survey)[Seen::kNumberList].count > 0; };
  const bool is_for_items =
      fallback && fallback->kind == DefaultValue::Kind::kLiteral && std::ranges::any_of(parts, has_lists);
  Surveyor of_default({Syntax::kJsonl});
  if (fallback) {
    constexpr std::array kTypes = {Cell::Type::kString, Cell::Type::kLiteral, Cell::Type::kList};  // By kind.
    const std::string as_list = absl::StrCat("[", fallback->text, "]");
    of_default.Add(is_for_items ? Cell{Cell::Type::kList, as_list}
                                : Cell{kTypes.at(static_cast<size_t>(fallback->kind)), fallback->text},
                   0);
    // It is written with a point, whatever the files have.
    std::swap(of_default.survey()[Seen::kPointDecimal], of_default.survey()[Seen::kOtherDecimal]);
    parts.push_back({nullptr, &of_default.survey(), Syntax::kJsonl});
  }
  const Chooser chooser(request.name, std::move(parts));
  SF_ASSIGN_OR_RETURN(const Member member, chooser.Choose(request.dtype));
  ValueRule rule{TypeWith(member)};
  const DType dtype = member.dtype;
  rule.warning = on_documents.empty() && IsBlob(dtype) && !request.dtype ? chooser.WarningOnText() : on_documents;
  if (!is_for_items) SF_RETURN_IF_ERROR(chooser.CheckNoNullItems(dtype));
  if (!fallback) {
    SF_RETURN_IF_ERROR(chooser.CheckNoneMissing(dtype));
  } else if (IsBlob(dtype)) {
    rule.fallback = fallback->text;
  } else if (is_for_items) {
    rule.fallback = "";
    rule.null_item = fallback->text;
  } else {
    AppendNumbers(fallback->kind == DefaultValue::Kind::kList ? fallback->text : absl::StrCat("[", fallback->text, "]"),
                  dtype, rule.fallback.emplace());
  }
  return rule;
}

Type TypeInOneFile(const SurveyedShard& file, const ColumnSurvey& survey) {
  return TypeWith(Chooser("", {{&file, &survey, file.index().dialect.syntax}})
                      .Choose(std::nullopt)
                      .value_or(MemberOf(DType::kString, false)));
}

}  // namespace shardfeed::server
