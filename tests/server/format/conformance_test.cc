// What every format must do. A new one gets its sample file here.
#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/thread_pool.h>  // Or clang-tidy takes its declaration for ours.
#include <parquet/arrow/writer.h>

#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "common/status.h"
#include "server/format/array/array_shard.h"
#include "server/format/column_reads.h"
#include "server/format/formats.h"
#include "server/format/numbers.h"
#include "server/storage/folder_source.h"
#include "tests/support/shards.h"
#include "tests/support/tars.h"
#include "tests/support/testing.h"
#include "tests/support/zips.h"

namespace shardfeed::server {
namespace {

constexpr int64_t kSampleRows = 50;

std::vector<int64_t> SampleNumbers() {
  std::vector<int64_t> numbers(kSampleRows);
  std::iota(numbers.begin(), numbers.end(), 1000);
  return numbers;
}

std::string SampleTable(bool is_parquet) {
  const std::vector<int64_t> numbers = SampleNumbers();
  const auto column = std::make_shared<arrow::Int64Array>(kSampleRows, arrow::Buffer::Wrap(numbers));
  const auto table = arrow::Table::Make(arrow::schema({arrow::field("data", arrow::int64())}), {column});
  const auto out = *arrow::io::BufferOutputStream::Create();
  if (is_parquet) {
    EXPECT_TRUE(parquet::arrow::WriteTable(*table, arrow::system_memory_pool(), out, 16).ok());
  } else {
    const auto writer = *arrow::ipc::MakeFileWriter(out, table->schema());
    EXPECT_TRUE(writer->WriteTable(*table, 16).ok() && writer->Close().ok());
  }
  return (*out->Finish())->ToString();
}

// In fairseq's layout, with SampleNumbers() as the sequences' lengths.
std::string SampleTokenIndex() {
  std::string index("MMIDIDX\0\0", 9);
  const auto append = [&](auto number) { index.append(reinterpret_cast<const char*>(&number), sizeof(number)); };
  append(uint64_t{1});
  append(uint8_t{5});
  append(kSampleRows);
  for (const int64_t length : SampleNumbers()) append(static_cast<int32_t>(length));
  int64_t offset = 0;
  for (const int64_t length : SampleNumbers()) append(std::exchange(offset, offset + 8 * length));
  return index;
}

absl::StatusOr<std::vector<int64_t>> NumbersIn(const Column& column, Run rows) {
  const size_t size = column.type().element_size;
  Values values{Buffer(rows.count * size)};
  SF_RETURN_IF_ERROR(column.file->Read(column, Projection(), rows, values));
  if (column.member->kind == ValueKind::kVariableRow) {
    std::vector<const std::byte*> references;
    references.reserve(rows.count);
    for (uint64_t i = 0; i < rows.count; ++i) references.push_back(&values.elements.span()[i * size]);
    SF_ASSIGN_OR_RETURN(const std::vector<uint64_t> lengths, column.file->LengthsAt(column, references));
    return std::vector<int64_t>(lengths.begin(), lengths.end());
  }
  std::vector<int64_t> numbers(rows.count);
  if (column.member->dtype == DType::kBytes) {
    for (uint64_t i = 0; i < rows.count; ++i) numbers[i] = std::ssize(ViewAt(&values.elements.span()[i * size]));
    return numbers;
  }
  ExtractNumbers(*column.member, ValueOffsets(*column.member), values.elements.span(), size,
                 reinterpret_cast<std::byte*>(numbers.data()));
  return numbers;
}

absl::StatusOr<std::vector<int64_t>> NumbersIn(const Column& column) {
  if (column.member->is_variable()) return NumbersIn(column, {0, column.shape()[0]});
  SF_ASSIGN_OR_RETURN(const auto counts, ReadCounts(column));
  return std::vector<int64_t>(counts.begin(), counts.end());
}

// A file whose first column has SampleNumbers().
std::string SampleFile(absl::string_view format) {
  if (format == "parquet" || format == "arrow") return SampleTable(format == "parquet");
  if (format == "megatron") return SampleTokenIndex();
  const std::vector<int64_t> numbers = SampleNumbers();
  std::string bytes(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t));
  if (format == "raw" || format == "hdf5") return bytes;
  const std::string header = "{'descr': '<i8', 'fortran_order': False, 'shape': (50,)}";
  std::string npy = std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + bytes;
  if (format == "npy") return npy;
  if (format == "npz") return ZipOf({{"data.npy", npy}});
  if (format == "zarr") {
    return ZipOf({{".zarray", R"({"zarr_format": 2, "shape": [50], "chunks": [25], "dtype": "<i8", "order": "C"})"},
                  {"0", bytes.substr(0, 200)},
                  {"1", bytes.substr(200)}});
  }
  if (format == "tar") {
    std::string archive;
    for (const int64_t number : numbers) archive += TarMemberOf(absl::StrCat(number, ".cls"), absl::StrCat(number));
    return archive + TarEnd();
  }
  std::string text = format == "csv" || format == "tsv" || format == "files" ? "data\n" : "";
  for (const int64_t number : numbers) absl::StrAppend(&text, number, "\n");
  return text;
}

// Its files are named by SampleNumbers(), which are their sizes.
class SampleFolder : public FolderTree {
 public:
  absl::Status ForEachName(const std::string& /*folder*/,
                           absl::FunctionRef<bool(absl::string_view, bool)> visit) override {
    for (const int64_t number : SampleNumbers()) visit(absl::StrCat(number), false);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<FileStamp>> StampsOf(std::span<const std::string> paths) override {
    std::vector<FileStamp> stamps;
    for (const std::string& path : paths) stamps.push_back({path.empty() ? 0 : std::stoull(path)});
    return stamps;
  }

  bool stamps_folders() const override { return false; }

  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& /*path*/,
                                                         const FileStamp& stamp) const override {
    return std::make_shared<MemorySource>(std::string(stamp.size, 'x'));
  }
};

class Conformance : public ::testing::TestWithParam<const Format*> {
 protected:
  static const Format& format() { return *GetParam(); }

  // The bytes of a format that takes folders are those of a table that names the files.
  Opening Prepare(const std::string& bytes) {
    Opening opening = shards_.Prepare(bytes);
    if (format().traits().is_typical_in_folder == nullptr) return opening;
    const auto table = std::make_shared<MemorySource>(bytes, "/memory.csv");
    opening.source =
        FolderSource::Make("/memory/", std::make_unique<SampleFolder>(), opening.resources.cache, {}, table).value();
    return opening;
  }

  // libhdf5 runs only in helpers, so that index is made here. The end-to-end tests index its files.
  absl::StatusOr<std::unique_ptr<const Shard>> Index(const std::string& bytes) {
    if (format().name() != "hdf5") return format().Index(Prepare(bytes));
    const Member member{.kind = ValueKind::kNumber, .dtype = DType::kInt64, .size = 8};
    return format().Load(shards_.Prepare(bytes),
                         ToWire(ArrayIndex::OfOne("data", {kSampleRows}, {}, {{8, {member}}, Storage::kContiguous})));
  }

  // Its first column.
  absl::StatusOr<Column> ColumnIn(const Shard& shard) {
    if (shard.tree().entries.empty()) return absl::NotFoundError("/memory: no column");
    const Node node = shard.NodeOf(shard.tree().entries[0].target);
    if (!node.type().problem.empty()) return absl::DataLossError("/memory: a problem");
    Column column{&shard, node.array, node.type().members.data()};
    const DType dtype = format().name() == "files" ? DType::kBytes : DType::kInt64;
    SF_ASSIGN_OR_RETURN(rule_, format().traits().choose_rule({"data", dtype}, {&column, 1}));
    if (rule_) column = {&shard, node.array, rule_->type.members.data(), nullptr, &*rule_};
    return column;
  }

  const std::string file_ = SampleFile(format().name());
  MemoryShards shards_{{.dtype = StoredType{DType::kInt64}}};
  std::optional<ValueRule> rule_;
};

TEST_P(Conformance, AnIndexThatWasSavedGivesTheSameValues) {
  const std::unique_ptr<const Shard> indexed = Index(file_).value();
  const std::unique_ptr<const Shard> loaded = format().Load(Prepare(file_), indexed->Save()).value();
  ASSERT_NE(loaded, nullptr);
  EXPECT_EQ(loaded->Save(), indexed->Save());
  EXPECT_THAT(NumbersIn(ColumnIn(*loaded).value()).value(), ::testing::ElementsAreArray(SampleNumbers()));
  EXPECT_EQ(format().Load(Prepare(file_), "").value(), nullptr);
}

TEST_P(Conformance, UnitsCoverTheRowsAndAnyRunReadsAlone) {
  const std::unique_ptr<const Shard> shard = Index(file_).value();
  const Column column = ColumnIn(*shard).value();
  const Units units = shard->UnitsOf(column, Projection());
  ASSERT_EQ(units.Rows(units.count() - 1).end(), uint64_t{kSampleRows});
  for (uint64_t first = 0; first < kSampleRows; ++first) {
    const server::Run unit = units.Rows(units.NumberOf(first));
    ASSERT_TRUE(unit.first <= first && first < unit.end() && unit.count <= units.height);
    const server::Run rows{first, std::min<uint64_t>(20, kSampleRows - first)};
    const std::vector<int64_t> numbers = NumbersIn(column, rows).value();
    for (uint64_t i = 0; i < rows.count; ++i) ASSERT_EQ(numbers[i], SampleNumbers()[first + i]);
  }
}

TEST_P(Conformance, DamageAtAnyPlaceIsSurvivedAndAnErrorNamesTheFile) {
  const size_t step = format().name() == "tar" ? 211 : 1;  // Its samples are alike, so this meets many places in one.
  for (size_t place = 0; place < file_.size(); place += step) {
    std::string changed = file_;
    changed[place] = static_cast<char>(changed[place] ^ (place % 2 == 0 ? 0x81 : 0x10));
    for (const std::string& bytes : {changed, file_.substr(0, place)}) {
      const absl::StatusOr<std::unique_ptr<const Shard>> shard = Index(bytes);
      const absl::StatusOr<Column> column = shard.ok() ? ColumnIn(**shard) : shard.status();
      const absl::Status status =
          column.ok() && column->shape()[0] < 1000 ? NumbersIn(*column).status() : column.status();
      ASSERT_TRUE(status.ok() || absl::StrContains(status.message(), "/memory")) << status;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Conformance, ::testing::ValuesIn(AllFormats().begin(), AllFormats().end()),
                         [](const auto& each) { return std::string(each.param->name()); });

}  // namespace
}  // namespace shardfeed::server
