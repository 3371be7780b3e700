#include "server/format/files/files_format.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/array/array_shard.h"
#include "server/format/files/file_table.h"
#include "server/format/files/files_index.h"
#include "server/format/formats.h"
#include "server/storage/folder_source.h"

namespace shardfeed::server {
namespace {

constexpr char kOfTable[] = "table/";  // Before the name of a column that a file's own field has too.

class FilesShard : public Shard {
 public:
  enum Number : uint8_t { kContents, kPath, kLabel };

  // `table` is null unless one names the files. Its columns are then served beside them.
  FilesShard(const Format& format, const Opening& opening, FilesIndex index, Table<FilesIndex::Row> rows,
             std::unique_ptr<const Shard> table)
      : Shard(format, opening, columns_),
        folder_(*opening.source->folder()),
        index_(std::move(index)),
        rows_(std::move(rows)),
        table_(std::move(table)),
        columns_{.arrays = std::vector(types_.size(), Array{{rows_.size()}}), .checksum = index_.checksum} {
    const auto blobs = [](DType dtype) {
      const Member member{.kind = ValueKind::kVariableBytes, .dtype = dtype, .size = kViewSize};
      return Type{.element_size = kViewSize, .members = {member}, .holds_views = true};
    };
    const Member label{.kind = ValueKind::kNumber, .dtype = DType::kInt64, .size = 8, .labels = index_.classes};
    types_ = {blobs(DType::kBytes), blobs(DType::kString), {label.size, {label}}};
    columns_.entries = {{index_.are_pictures ? "image" : "data", Entry::Kind::kArray, kContents},
                        {"path", Entry::Kind::kArray, kPath}};
    if (!index_.classes.empty()) columns_.entries.push_back({"label", Entry::Kind::kArray, kLabel});
    columns_.FinishTable();
  }

  static const FilesShard& Of(const Column& column) { return static_cast<const FilesShard&>(*column.file); }

  // Empty if there is nothing to say.
  std::string Warning() const {
    constexpr auto kSplits = std::to_array<absl::string_view>({"train", "val", "valid", "validation", "test"});
    const auto is_split = [&](const std::string& name) {
      return std::ranges::count(kSplits, absl::AsciiStrToLower(name)) > 0;
    };
    if (const auto split = std::ranges::find_if(index_.classes, is_split);
        split != index_.classes.end() && index_.classes.size() <= kSplits.size()) {
      return absl::StrCat(Printable(name()), ": its folders, such as ", Quoted(*split),
                          ", are served as classes; if they are splits, serve each by itself");
    }
    if (index_.left_out == 0) return "";
    return absl::StrCat(Printable(name()), ": it leaves out ", CountOf(index_.left_out, "file"), ", such as ",
                        Quoted(index_.first_left_out), "; its samples are the ",
                        index_.are_pictures ? "pictures" : "files",
                        index_.classes.empty() ? " at its top" : " in its subfolders");
  }

  std::string Save() const override {
    return ToWire(index_) + ToWire(table_ == nullptr ? "" : SaveWithFormat(*table_)) + rows_.Save();
  }

  // Files that the table does not name may come and go.
  uint64_t fingerprinted_size() const override { return table_ == nullptr ? folder_.size() : index_.bytes; }

  std::optional<Found> FindColumn(absl::string_view name) const override {
    std::optional<Found> found = Shard::FindColumn(name);
    if (!found && table_ != nullptr) found = table_->FindColumn(name);
    return found || table_ == nullptr ? found : table_->FindColumn(absl::StripPrefix(name, kOfTable));
  }

  std::vector<std::string> ColumnNames() const override {
    std::vector<std::string> names = Shard::ColumnNames();
    for (const std::string& name : table_ == nullptr ? std::vector<std::string>() : table_->ColumnNames()) {
      if (name != index_.column) names.push_back(Shard::FindColumn(name) ? kOfTable + name : name);
    }
    return names;
  }

  std::optional<Node> AbsentColumn() const override {
    return table_ == nullptr ? std::nullopt : table_->AbsentColumn();
  }
  bool IsOptional(const Array& array) const override {
    const bool is_own = std::ranges::any_of(columns_.arrays, [&](const Array& each) { return &each == &array; });
    return !is_own && table_->IsOptional(array);
  }
  const BadLines* bad_lines() const override { return table_ == nullptr ? nullptr : table_->bad_lines(); }

  const Type& TypeOf(const Array& array) const override { return types_[NumberOf(array)]; }
  StorageSummary SummarizeStorage(const Array& /*array*/) const override { return {}; }
  std::string DescribeRow(uint64_t row) const override { return Printable(absl::StrCat(folder_.path(), PathOf(row))); }
  std::optional<absl::string_view> FileOfRow(uint64_t row) const override { return PathOf(row); }

  Units UnitsOf(const Column& /*column*/, const Projection& /*projection*/) const override {
    return {.rows = rows_.size()};
  }

  void AddRanges(const Column& column, const Projection& /*projection*/, Run rows, RangeSet& ranges) const override {
    for (uint64_t row = rows.first; row < rows.end() && column.number() == kContents; ++row) {
      ranges.Add(folder_, BytesOf(row));
    }
  }

  std::unique_ptr<RowReader> NewReader() const override { return std::make_unique<Reader>(); }

  DirectRead PlanRead(const Column& column, const Projection& /*projection*/, Run rows) const override {
    constexpr uint64_t kCostOfOpening = 32 << 10;
    DirectRead read;
    for (uint64_t row = rows.first; row < rows.end() && column.number() == kContents; ++row) {
      read.cost += kCostOfOpening + BytesOf(row).size;
    }
    return read;
  }

  std::optional<ValueSizes> SizesOf(const Column& column) const override {
    if (column.number() == kPath) return ValueSizes{index_.path_bytes, 0, index_.longest_path};
    return ValueSizes{index_.bytes, index_.shortest, index_.longest};
  }

 private:
  class Reader : public RowReader {
   public:
    absl::Status Queue(const Column& column, const Projection& /*projection*/, Run rows, std::byte* out) override {
      const FilesShard& files = Of(column);
      for (uint64_t row = rows.first; row < rows.end(); ++row, out += column.type().element_size) {
        if (column.number() == kLabel) {
          std::memcpy(out, &files.rows_[row].label, sizeof(int64_t));
        } else if (column.number() == kPath) {
          PutView(arena_.Copy(files.PathOf(row)), out);
        } else {
          const std::span room(arena_.Allocate(files.BytesOf(row).size), files.BytesOf(row).size);
          SF_RETURN_IF_ERROR(files.folder_.ReadFile(files.EntryOf(row), std::as_writable_bytes(room)));
          PutView({room.data(), room.size()}, out);
        }
      }
      return absl::OkStatus();
    }

    absl::Status Flush() override { return absl::OkStatus(); }
    Arena TakeArena() override { return std::exchange(arena_, {}); }

   private:
    Arena arena_;
  };

  uint64_t EntryOf(uint64_t row) const { return std::min(rows_[row].entry, folder_.listing().size() - 1); }
  absl::string_view PathOf(uint64_t row) const { return folder_.listing().PathOf(EntryOf(row)); }
  ByteSpan BytesOf(uint64_t row) const { return folder_.listing().BytesOf(EntryOf(row)); }

  const FolderSource& folder_;
  const FilesIndex index_;
  const Table<FilesIndex::Row> rows_;
  const std::unique_ptr<const Shard> table_;
  std::array<Type, 3> types_;
  Tree columns_;
};

absl::StatusOr<std::optional<ValueRule>> ChooseFilesRule(const FieldRequest& request, std::span<const Column> columns) {
  SF_RETURN_IF_ERROR(CheckNothingDeclared(request, columns).status());
  for (const Column& column : columns) {
    if (column.number() != FilesShard::kContents) continue;
    std::string warning = FilesShard::Of(column).Warning();
    if (!warning.empty()) return ValueRule{.type = column.type(), .warning = std::move(warning)};
  }
  return std::nullopt;
}

class Files : public Format {
 public:
  Files()
      : Format({.name = "files",
                .options = FileTable::Specs(),
                .choose_rule = ChooseFilesRule,
                .is_typical_in_folder = IsPictureName}) {}

  std::string OptionsKey(const FormatOptions& options) const override {
    return KeyOf() + FileTable::OptionsKey(options);
  }
  std::string IndexVersion() const override { return "2"; }

  std::optional<std::string> FolderNamedBy(absl::string_view file, const FormatOptions& options) const override {
    return FileTable::FolderOf(file, options);
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const override {
    const std::string name = Printable(opening.source->name());
    const FolderSource* folder = opening.source->folder();
    if (folder == nullptr) {
      return InvalidArgument(name, ": the format 'files' takes folders, and tables that name files; name its folder");
    }
    TableWriter<FilesIndex::Row> rows(opening.resources.cache, opening.NameOf("rows"),
                                      TableWriter<FilesIndex::Row>::Keep::kIfLarge);
    FilesIndex index;
    std::unique_ptr<const Shard> table;
    if (folder->table() == nullptr) {
      index = FilesIndex::Build(folder->listing(), rows);
    } else {
      SF_ASSIGN_OR_RETURN(table, FileTable::Index(opening));
      SF_ASSIGN_OR_RETURN(index, FileTable::Match(opening, *table, rows));
    }
    if (rows.size() == 0) return NotFound(name, ": it holds no file; check the path");
    return std::make_unique<FilesShard>(*this, opening, std::move(index), rows.Finish(), std::move(table));
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const override {
    const FolderSource* folder = opening.source->folder();
    FilesIndex index;
    std::string saved_table;
    if (folder == nullptr || !TakeWire(saved, index) || !TakeWire(saved, saved_table)) return nullptr;
    auto rows = Table<FilesIndex::Row>::Load(std::string(saved), opening.resources.cache, opening.NameOf("rows"));
    std::unique_ptr<const Shard> table;
    if (folder->table() != nullptr) {
      SF_ASSIGN_OR_RETURN(table, FileTable::Load(opening, saved_table));
    }
    if (!rows || (table == nullptr) != (folder->table() == nullptr)) return nullptr;
    return std::make_unique<FilesShard>(*this, opening, std::move(index), *std::move(rows), std::move(table));
  }
};

}  // namespace

const Format& FilesFormat() {
  static const Files format;
  return format;
}

}  // namespace shardfeed::server
