#include "server/dataset/field/meanings.h"

#include <cmath>

#include "absl/strings/str_join.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/convention/convention.h"
#include "server/dataset/derived/cut.h"
#include "server/dataset/field/cutting.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

constexpr absl::string_view kWayOut =
    "; serve them as separate datasets, or if that is intended set mixed_labels = true for the field";

bool IsSlowToRead(const Column& column) { return !column.file->SummarizeStorage(*column.array).slow_because.empty(); }

// Coordinates are alike in single and double precision.
absl::StatusOr<uint64_t> HashValues(const Column& labels) {
  StableHash hash;
  if (IsBlob(labels.member->dtype)) {
    SF_ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadStrings(labels));
    for (const std::string& name : names) hash.AddText(name);
    return hash.value();
  }
  SF_ASSIGN_OR_RETURN(std::vector<double> numbers, ReadDoubles(labels));
  for (double& number : numbers) number = (number == std::trunc(number) ? number : static_cast<float>(number)) + 0.0;
  return hash.AddBytes(std::as_bytes(std::span(numbers))).value();
}

absl::StatusOr<uint64_t> HashOf(IndexStore& store, const Column& labels) {
  if (!IsSlowToRead(labels) && !labels.file->is_remote()) return HashValues(labels);
  const auto fill = [&](TableWriter<uint64_t>& table) {
    SF_ASSIGN_OR_RETURN(const uint64_t hash, HashValues(labels));
    table.Add(hash);
    return absl::OkStatus();
  };
  const std::string name = absl::StrCat("meaning", labels.number(), labels.member->name);
  SF_ASSIGN_OR_RETURN(const Table<uint64_t> table,
                      store.Derive<uint64_t>(*labels.file, name, labels.files_identity(), fill));
  return table[0];
}

// As its file has them, if that gives it a type.
const std::vector<std::string>& OwnLabels(const Column& column) {
  const Member& own = column.rule == nullptr ? *column.member : column.file->TypeOf(*column.array).members[0];
  return own.dtype == column.member->dtype ? own.labels : column.member->labels;
}

class MeaningChecker {
 public:
  MeaningChecker(FieldContext& context, const FieldConfig& config, Field& field)
      : context_(context), config_(config), field_(field) {}

  absl::Status Add(const Column& column, const std::optional<Site>& site) {
    const bool is_first = first_ == nullptr;
    if (is_first) first_ = &column;
    if (OwnLabels(column) != OwnLabels(*first_) && !config_.mixed_labels) {
      return FailedPrecondition(Describe(column), " is an enumeration of ", QuotedList(OwnLabels(column)), " but ",
                                Describe(*first_), " of ", QuotedList(OwnLabels(*first_)), kWayOut);
    }
    if (!site) return absl::OkStatus();
    if (is_first) NameDimensions(*site);
    if (config_.mixed_labels || (!is_first && !context_.dataset.conventions)) return absl::OkStatus();
    std::vector<Meaning> meanings;
    Conventions().AddMeanings(*site, meanings);
    for (Meaning& meaning : meanings) {
      if (meaning.values && (meaning.values->member->has_variable_rows() || IsComplex(meaning.values->member->dtype))) {
        continue;
      }
      if (meaning.dimension && !IsOfEveryRow(*site, *meaning.dimension)) continue;
      if (meaning.dimension && meaning.values) SF_RETURN_IF_ERROR(KeepSelected(*site, meaning));
      if (is_first && meaning.is_labels && !labels_) labels_ = meaning;
      const auto [known, is_new] = known_.try_emplace(meaning.subject, Known{meaning, &column});
      if (!is_new) SF_RETURN_IF_ERROR(Compare(known->second, {std::move(meaning), &column}));
    }
    return absl::OkStatus();
  }

  void Finish() {
    uint64_t& room = context_.attribute_room;
    if (first_ == nullptr || config_.mixed_labels) return;
    ShowLabels(first_->member->labels, field_, room);
    if (labels_ && !labels_->values) ShowLabels(labels_->texts, field_, room);
    if (labels_ && labels_->values && !IsSlowToRead(*labels_->values) &&
        SaturatingProduct(labels_->values->shape(), 8) < room) {
      ShowLabels(ReadStrings(*labels_->values).value_or(std::vector<std::string>()), field_, room);
    }
  }

 private:
  struct Known {
    Meaning meaning;
    const Column* of;
    std::optional<uint64_t> hash;
  };

  bool IsOfEveryRow(const Site& site, size_t dimension) const {
    const auto rank = std::ssize(site.node.array->shape);
    const auto is_it = [&](int64_t given) {
      return (given < 0 ? given + rank : given) == static_cast<int64_t>(dimension);
    };
    return !is_it(config_.axis) && std::ranges::none_of(config_.ragged, is_it) &&
           !(context_.dataset.has_trajectories && dimension == 1);
  }

  void NameDimensions(const Site& site) {
    const std::vector<std::string> names = Conventions().DimensionsOf(site).names;
    for (size_t d = 0; d < names.size(); ++d) {
      if (IsOfEveryRow(site, d)) field_.row_dimensions.push_back(names[d]);
    }
  }

  absl::Status KeepSelected(const Site& site, Meaning& meaning) {
    if (context_.dataset.select.empty()) return absl::OkStatus();
    const Site coordinates = *Conventions().DimensionsOf(site).coordinates[*meaning.dimension];
    const auto choice = context_.dataset.select.find(coordinates.name);
    if (choice == context_.dataset.select.end()) return absl::OkStatus();
    SF_ASSIGN_OR_RETURN(Pick pick, SelectedOf(context_, coordinates));
    if (!choice->second.values.empty()) {
      meaning.values.reset();  // Each file gives just those listed.
    } else if (pick.list.empty()) {
      SF_ASSIGN_OR_RETURN(meaning.values,
                          CutOf(context_.set, *meaning.values, coordinates.name, {0, {std::move(pick)}}));
    }
    return absl::OkStatus();
  }

  absl::Status Hash(Known& known) {
    if (known.hash) return absl::OkStatus();
    if (!known.meaning.values) {
      known.hash = StableHash().AddText(absl::StrJoin(known.meaning.texts, "\n")).value();
      return absl::OkStatus();
    }
    const Column& values = *known.meaning.values;
    const std::pair key(values.files_identity(), values.number());
    const bool is_shared = known.meaning.dimension.has_value();
    SF_ASSIGN_OR_RETURN(known.hash, is_shared && context_.hashes.contains(key) ? context_.hashes[key]
                                                                               : HashOf(context_.set.store(), values));
    if (is_shared) context_.hashes[key] = *known.hash;
    return absl::OkStatus();
  }

  absl::Status Compare(Known& first, Known other) {
    SF_RETURN_IF_ERROR(Hash(first));
    SF_RETURN_IF_ERROR(Hash(other));
    if (first.hash == other.hash) return absl::OkStatus();
    const std::string difference =
        first.meaning.values && other.meaning.values
            ? absl::StrCat(Describe(*other.meaning.values), " differs from ", Describe(*first.meaning.values))
            : absl::StrCat(Describe(*other.of), " has ", QuotedList(other.meaning.texts), " for its ",
                           first.meaning.subject, " but ", Describe(*first.of), " has ",
                           QuotedList(first.meaning.texts));
    return FailedPrecondition(difference, ", so the field ", Quoted(field_.name),
                              " would mean different things in them", kWayOut);
  }

  FieldContext& context_;
  const FieldConfig& config_;
  Field& field_;
  const Column* first_ = nullptr;
  std::optional<Meaning> labels_;
  std::map<std::string, Known> known_;  // By subject.
};

}  // namespace

absl::Status CheckMeanings(FieldContext& context, const FieldConfig& config, const FieldSites& sites, Field& field) {
  MeaningChecker checker(context, config, field);
  for (size_t i = 0; i < field.columns.size(); ++i) {
    if (field.RowCount(i) > 0 && sites.objects[i].trajectory == 0) {
      SF_RETURN_IF_ERROR(checker.Add(field.columns[i], sites.At(i)));
    }
  }
  checker.Finish();
  return absl::OkStatus();
}

void ShowLabels(std::vector<std::string> names, Field& field, uint64_t& room) {
  uint64_t size = 0;
  for (const std::string& name : names) size += name.size() + 4;
  if (names.empty() || size > room) return;
  room -= size;
  const uint64_t count = names.size();
  field.attributes.push_back({.name = "labels", .shape = {count}, .strings = std::move(names)});
}

}  // namespace shardfeed::server
