#include "server/convention/records.h"

#include <algorithm>
#include <set>

#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"
#include "server/format/column_reads.h"

namespace shardfeed::server {
namespace {

struct RecordName {
  uint64_t index;
  absl::string_view field;
};

std::optional<RecordName> ParseName(const Entry& entry) {
  const absl::string_view name = entry.name;
  const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
  if (entry.kind == Entry::Kind::kGroup || digits == 0 || digits > 18) return std::nullopt;
  if (digits < name.size() && (name[digits] != ':' || digits + 1 == name.size())) return std::nullopt;
  return RecordName{*ParseCount(name.substr(0, digits)),
                    digits == name.size() ? kUnnamedRecordField : name.substr(digits + 1)};
}

// The first or last INDEX that a file says it has, if it says.
absl::StatusOr<std::optional<uint64_t>> StatedIndex(FileSet& set, const Shard& file, absl::string_view name) {
  SF_ASSIGN_OR_RETURN(const std::optional<Found> found, set.Find(Node::Root(file), name));
  if (!found) return std::nullopt;
  SF_ASSIGN_OR_RETURN(const Column column, FindColumn(set, Node::Root(file), "", name));
  if (column.member->dtype != DType::kString) return std::nullopt;
  SF_ASSIGN_OR_RETURN(const std::vector<std::string> texts, ReadStrings(column));
  const absl::StatusOr<uint64_t> index = ParseCount(texts.size() == 1 ? texts[0] : "");
  return index.ok() ? std::optional(*index) : std::nullopt;
}

struct Record {
  uint64_t index;
  const Shard* file;
  const Entry* entry;
};

// A file may have lost records at either end, where no gap would show it.
absl::Status CheckEnds(FileSet& set, const Record& first, const Record& last, const std::string& field) {
  SF_ASSIGN_OR_RETURN(const std::optional<uint64_t> initial, StatedIndex(set, *first.file, "initial_index"));
  SF_ASSIGN_OR_RETURN(const std::optional<uint64_t> final, StatedIndex(set, *last.file, "final_index"));
  const bool lacks_start = initial && *initial < first.index;
  if (!lacks_start && !(final && *final > last.index)) return absl::OkStatus();
  return FailedPrecondition(Printable((lacks_start ? first : last).file->name()), ": record ",
                            lacks_start ? *initial : *final, " of ", Quoted(field), " is missing, though the file's ",
                            lacks_start ? "initial_index" : "final_index", " counts it; write the file again");
}

}  // namespace

bool HoldsRecords(const Shard& file) {
  size_t records = 0;
  bool has_lengths = false;
  const std::span<const Entry> children = Node::Root(file).children();
  for (const Entry& child : children) {
    records += ParseName(child) ? 1 : 0;
    has_lengths |= child.name == "lengths";
  }
  return records > 0 && (has_lengths || records == children.size());
}

std::vector<std::string> RecordFields(std::span<const Shard* const> files) {
  std::set<absl::string_view> seen;
  for (const Shard* file : files) {
    for (const Entry& child : Node::Root(*file).children()) {
      if (const std::optional<RecordName> name = ParseName(child)) seen.insert(name->field);
    }
  }
  std::vector<std::string> fields(seen.begin(), seen.end());
  SortNaturally(fields);
  return fields;
}

absl::StatusOr<Records> FindRecords(FileSet& set, std::span<const Shard* const> files, const std::string& field) {
  const std::vector<std::string> known = RecordFields(files);
  const bool unnamed = known == std::vector<std::string>{kUnnamedRecordField};
  std::vector<Record> found;
  for (const Shard* file : files) {
    bool has_records = false;
    for (const Entry& child : Node::Root(*file).children()) {
      const std::optional<RecordName> name = ParseName(child);
      has_records |= name.has_value();
      if (name && (unnamed || name->field == field)) found.push_back({name->index, file, &child});
    }
    SF_ASSIGN_OR_RETURN(const std::optional<Found> lengths, set.Find(Node::Root(*file), "lengths"));
    if (!has_records && !lengths && !Node::Root(*file).children().empty()) {
      return FailedPrecondition(Printable(file->name()),
                                ": it has no array named INDEX or INDEX:FIELD, so it holds no records; leave it out");
    }
  }
  if (found.empty()) {
    return NotFound(Printable(files[0]->name()), ": no record has the field ", Quoted(field), "; choose from ",
                    QuotedList(known));
  }
  std::stable_sort(found.begin(), found.end(), [](const Record& a, const Record& b) { return a.index < b.index; });

  Records records{found[0].index};
  records.arrays.reserve(found.size());
  for (const Record& record : found) {
    const uint64_t expected = records.first_index + records.arrays.size();
    if (record.index < expected) {
      return FailedPrecondition(
          Place(*record.file, record.entry->name), ": ", Printable(records.arrays.back().file->name()), " has record ",
          record.index, " too; leave one out, or if they are source and target give each field its own 'files'");
    }
    if (record.index > expected) {
      return FailedPrecondition(Printable(record.file->name()), ": record ", expected, " of ", Quoted(field),
                                " is missing before its record ", record.index,
                                "; add the file that holds it, or if the ",
                                "numbers are only names set layout = \"objects\" and objects = \"*\"");
    }
    const absl::StatusOr<Node> node = set.Follow(Node::Root(*record.file), *record.entry);
    if (!node.ok()) return About(Place(*record.file, record.entry->name), node.status());
    records.arrays.push_back({record.file, absl::StrCat(record.index), *node});
  }
  SF_RETURN_IF_ERROR(CheckEnds(set, found.front(), found.back(), field));
  return records;
}

}  // namespace shardfeed::server
