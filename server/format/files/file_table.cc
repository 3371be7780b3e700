#include "server/format/files/file_table.h"

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/column_reads.h"
#include "server/format/detection.h"
#include "server/format/formats.h"

namespace shardfeed::server {
namespace {

constexpr char kFileColumn[] = "file_column";
constexpr char kFileFolder[] = "file_folder";

FormatOptions OptionsOfTable(const FormatOptions& options) { return {.own = options.own}; }

Opening OpeningOfTable(const Opening& folder, const FormatOptions& options) {
  return {folder.source->folder()->table(), options, folder.resources, folder.NameOf("table"), folder.items};
}

struct NamedFile {
  std::optional<uint64_t> entry;
  bool lacks_ending = false;
  bool has_namesake = false;  // Another file differs from it only in its ending.
};

// A name may be absolute, be written as on Windows, or lack its ending.
NamedFile FindNamedFile(const FolderSource& folder, absl::string_view name) {
  const FolderListing& listing = folder.listing();
  const auto path_at = [&](uint64_t i) { return i < listing.size() && !listing.IsFolder(i) ? listing.PathOf(i) : ""; };
  if (const uint64_t i = listing.LowerBound(name); !name.empty() && path_at(i) == name) return {i};
  const std::filesystem::path typed = absl::StrReplaceAll(absl::StripAsciiWhitespace(name), {{"\\", "/"}});
  const std::string whole = typed.is_absolute() ? ResolveFolders(typed) : typed.lexically_normal().string();
  const std::string path(absl::StripPrefix(whole, folder.path()));
  if (path.empty()) return {};
  if (const uint64_t i = listing.LowerBound(path); path_at(i) == path) return {i};
  if (IsPictureName(path)) return {};
  std::vector<uint64_t> namesakes;
  for (uint64_t i = listing.LowerBound(path + "."); absl::StartsWith(path_at(i), path + "."); ++i) {
    if (path_at(i).find_first_of("./", path.size() + 1) == absl::string_view::npos) namesakes.push_back(i);
  }
  // Beside its caption or its boxes, a picture is what is meant.
  const auto is_other = [&](uint64_t i) { return !IsPictureName(path_at(i)); };
  if (!std::ranges::all_of(namesakes, is_other)) std::erase_if(namesakes, is_other);
  return namesakes.empty() ? NamedFile() : NamedFile{namesakes[0], true, namesakes.size() > 1};
}

// Calls use(row, text) for the first `most` rows of a column. A missing value is empty.
absl::Status ForEachText(const Shard& table, const std::string& name, uint64_t most,
                         absl::FunctionRef<absl::Status(uint64_t, const std::string&)> use) {
  const std::optional<Found> found = table.FindColumn(name);
  if (!found) {
    return NotFound(Printable(table.name()), ": it has no column ", Quoted(name), "; set '", kFileColumn,
                    "' to one of ", QuotedList(table.ColumnNames()));
  }
  const Type& type = found->node.type();
  Column column{&table, found->node.array, type.members.data()};
  std::optional<ValueRule> rule;
  if (table.format().traits().infers_types) {
    SF_ASSIGN_OR_RETURN(rule,
                        table.format().traits().choose_rule({name, DType::kString, DefaultValue()}, {&column, 1}));
  }
  if (rule) column = {&table, column.array, rule->type.members.data(), nullptr, &*rule};
  if (column.type().members.size() != 1 || column.member->dtype != DType::kString || column.shape().size() != 1) {
    return InvalidArgument(Place(table, name), ": it does not hold text; set '", kFileColumn,
                           "' to the one that names the files");
  }
  const uint64_t rows = std::min(most, column.shape()[0]);
  for (Run part; part.end() < rows;) {
    Values values;
    std::vector<std::string> texts;
    SF_ASSIGN_OR_RETURN(part, ReadPart(column, {part.end(), rows - part.end()}, values));
    SF_RETURN_IF_ERROR(AppendStrings(column, values.elements.span(), texts));
    for (uint64_t row = part.first; row < std::min(rows, part.end()); ++row) {
      SF_RETURN_IF_ERROR(use(row, texts[row - part.first]));
    }
  }
  return absl::OkStatus();
}

// By the first rows. Whole names count before names with no ending.
absl::StatusOr<std::string> GuessFileColumn(const FolderSource& folder, const Shard& table) {
  constexpr uint64_t kRowsTried = 32;
  std::array<std::vector<std::string>, 2> candidates;  // By whether they lack endings.
  for (const std::string& name : table.ColumnNames()) {
    std::array<bool, 2> has{};
    const absl::Status status = ForEachText(table, name, kRowsTried, [&](uint64_t, const std::string& text) {
      const NamedFile file = text.size() < PATH_MAX ? FindNamedFile(folder, text) : NamedFile();
      has[file.lacks_ending ? 1 : 0] |= file.entry.has_value();
      return absl::OkStatus();
    });
    if (status.ok() && (has[0] || has[1])) candidates[has[0] ? 0 : 1].push_back(name);
  }
  const std::vector<std::string>& best = candidates[candidates[0].empty() ? 1 : 0];
  if (best.size() == 1) return best[0];
  if (!best.empty()) {
    return InvalidArgument(Printable(table.name()), ": each of the columns ", QuotedList(best),
                           " names files; choose one with '", kFileColumn, "'");
  }
  return NotFound(Printable(table.name()), ": none of its columns names files in ", Printable(folder.path()), "; set '",
                  kFileFolder, "' to the folder that its names are relative to");
}

}  // namespace

std::vector<OptionSpec> FileTable::Specs() {
  return {{kFileColumn, OptionSpec::Kind::kText}, {kFileFolder, OptionSpec::Kind::kText}};
}

std::optional<std::string> FileTable::FolderOf(absl::string_view file, const FormatOptions& options) {
  if (!ExpectedFormat(file, {}).traits().is_table) return std::nullopt;
  return options.Get<std::string>(kFileFolder).value_or("");
}

// Any of them may be for the table's own format.
std::string FileTable::OptionsKey(const FormatOptions& options) {
  std::string key;
  for (const auto& [name, value] : options.own) {
    absl::StrAppend(&key, "+", name, std::visit([](const auto& each) { return ToWire(each); }, value));
  }
  return key;
}

absl::StatusOr<std::unique_ptr<const Shard>> FileTable::Index(const Opening& opening) {
  const FormatOptions options = OptionsOfTable(opening.options);
  const Opening own = OpeningOfTable(opening, options);
  SF_ASSIGN_OR_RETURN(const Format* format, DetectFormat(*own.source, options));
  return format->Index(own);
}

absl::StatusOr<std::unique_ptr<const Shard>> FileTable::Load(const Opening& opening, absl::string_view saved) {
  const FormatOptions options = OptionsOfTable(opening.options);
  return LoadWithFormat(OpeningOfTable(opening, options), saved);
}

absl::StatusOr<FilesIndex> FileTable::Match(const Opening& opening, const Shard& table,
                                            TableWriter<FilesIndex::Row>& rows) {
  const FolderSource& folder = *opening.source->folder();
  const std::optional<std::string> named = opening.options.Get<std::string>(kFileColumn);
  FilesIndex index;
  SF_ASSIGN_OR_RETURN(index.column, named ? *named : GuessFileColumn(folder, table));
  StableHash checksum;
  uint64_t pictures = 0;
  absl::Status no_picture;
  SF_RETURN_IF_ERROR(ForEachText(table, index.column, UINT64_MAX, [&](uint64_t row, const std::string& name) {
    const NamedFile file = FindNamedFile(folder, name);
    if (!file.entry || file.has_namesake) {
      return NotFound(table.DescribeRow(row), ": ", Quoted(name),
                      file.entry ? " could be several files in " : " is no file in ", Printable(folder.path()),
                      file.entry ? "; write its ending too" : "; restore the file, or remove the row");
    }
    index.Add(folder.listing(), *file.entry, rows, checksum);
    const absl::string_view path = folder.listing().PathOf(*file.entry);
    pictures += IsPictureName(path) ? 1 : 0;
    if (file.lacks_ending && !IsPictureName(path) && no_picture.ok()) {
      no_picture = NotFound(table.DescribeRow(row), ": ", Quoted(name), " names no picture, but only ", Quoted(path),
                            "; restore the picture, or remove the row");
    }
    return absl::OkStatus();
  }));
  index.are_pictures = 2 * pictures >= rows.size();
  if (index.are_pictures) SF_RETURN_IF_ERROR(no_picture);
  index.checksum = checksum.AddNumber(table.tree().checksum).value();
  return index;
}

}  // namespace shardfeed::server
