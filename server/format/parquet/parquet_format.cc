#include "server/format/parquet/parquet_format.h"

#include <arrow/chunked_array.h>
#include <arrow/util/compression.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>

#include <cstring>

#include "absl/strings/match.h"
#include "common/arithmetic.h"
#include "server/format/parquet/pages.h"
#include "server/format/parquet/strings_in_place.h"

namespace shardfeed::server {

namespace columnar {
namespace {

// Shows the library one unit of one column as a file with one row group.
class UnitFile : public parquet::ParquetFileReader::Contents {
 public:
  UnitFile(const ByteSource& source, const std::string& footer, std::vector<PageRun> leaves, bool always_compressed)
      : source_(source),
        leaves_(std::move(leaves)),
        always_compressed_(always_compressed),
        properties_(Pool()),
        metadata_(parquet::FileMetaData::Make(footer.data(), static_cast<int64_t>(footer.size()))) {}

  void Close() override {}
  std::shared_ptr<parquet::FileMetaData> metadata() const override { return metadata_; }
  std::shared_ptr<parquet::PageIndexReader> GetPageIndexReader() override { return nullptr; }
  parquet::BloomFilterReader& GetBloomFilterReader() override { Damaged("no Bloom filter is read"); }

  std::shared_ptr<parquet::RowGroupReader> GetRowGroup(int /*number*/) override {
    return std::make_shared<parquet::RowGroupReader>(std::make_unique<Group>(*this));
  }

 private:
  class Group : public parquet::RowGroupReader::Contents {
   public:
    explicit Group(const UnitFile& file) : file_(file), metadata_(file.metadata_->RowGroup(0)) {}

    std::unique_ptr<parquet::PageReader> GetColumnPageReader(int leaf) override {
      return OpenPages(file_.source_, file_.leaves_.at(leaf), *file_.metadata_->schema()->Column(leaf),
                       file_.always_compressed_);
    }
    const parquet::RowGroupMetaData* metadata() const override { return metadata_.get(); }
    const parquet::ReaderProperties* properties() const override { return &file_.properties_; }

   private:
    const UnitFile& file_;
    const std::unique_ptr<parquet::RowGroupMetaData> metadata_;
  };

  const ByteSource& source_;
  const std::vector<PageRun> leaves_;
  const bool always_compressed_;
  const parquet::ReaderProperties properties_;
  const std::shared_ptr<parquet::FileMetaData> metadata_;
};

class ParquetShard : public ColumnarShard {
 public:
  using ColumnarShard::ColumnarShard;

 private:
  PageRun RunOf(const ColumnInfo& column, uint64_t unit, uint64_t leaf) const {
    PageRun run;
    std::memcpy(static_cast<void*>(&run),
                &tables().parts[column.first_part + (unit * column.parts_in_unit + leaf) * PageRun::kWords],
                sizeof(run));
    return run;
  }

  UnitCost StoredCost(const ColumnInfo& column, uint64_t unit) const override {
    UnitCost cost;
    for (uint64_t leaf = 0; leaf < column.parts_in_unit; ++leaf) {
      const PageRun run = RunOf(column, unit, leaf);
      cost.viewed_bytes += column.type.members[0].is_variable() ? run.decoded_bytes : 0;
      const uint64_t copies = run.has_plain_strings == 0 ? 2 : HasLastingPages(run) ? 0 : 1;
      cost.scratch += run.dictionary.size + std::min(run.pages.size, kPieceBytes) +
                      copies * std::min(run.decoded_bytes, kPieceBytes);
    }
    return cost;
  }

  void AddUnitRanges(const ColumnInfo& column, uint64_t unit, RangeSet& ranges) const override {
    for (uint64_t leaf = 0; leaf < column.parts_in_unit; ++leaf) {
      const PageRun run = RunOf(column, unit, leaf);
      if (run.dictionary.size > 0) ranges.Add(*source(), run.dictionary);
      ranges.Add(*source(), run.pages);
    }
  }

  std::string CodecName(const ColumnInfo& column) const override {
    const auto codec = static_cast<arrow::Compression::type>(RunOf(column, 0, 0).codec);
    return codec == arrow::Compression::UNCOMPRESSED ? "none" : arrow::util::Codec::GetCodecAsString(codec);
  }

  void Decode(const ColumnInfo& column, uint64_t unit, uint64_t rows, Take take) const override {
    std::vector<PageRun> leaves;
    uint64_t bytes = 0;
    for (uint64_t leaf = 0; leaf < column.parts_in_unit; ++leaf) {
      bytes += leaves.emplace_back(RunOf(column, unit, leaf)).decoded_bytes;
    }
    const PageRun first = leaves[0];
    auto contents = std::make_unique<UnitFile>(*source(), column.schema, std::move(leaves),
                                               (tables().index.flags & kAlwaysCompressed) != 0);
    if (first.has_plain_strings != 0) {
      const std::shared_ptr<arrow::Array> strings =
          ReadStringsInPlace(*contents->GetRowGroup(0)->GetColumnPageReader(0), HasLastingPages(first),
                             *contents->metadata()->schema()->Column(0), rows);
      if (strings != nullptr) return take(strings);
    }
    parquet::ArrowReaderProperties properties(false);
    properties.set_pre_buffer(false);
    auto file = std::make_unique<parquet::ParquetFileReader>();
    file->Open(std::move(contents));

    const auto reader = ValueOf(parquet::arrow::FileReader::Make(Pool(), std::move(file), properties));
    std::unique_ptr<parquet::arrow::ColumnReader> values;
    Check(reader->GetColumn(0, &values));

    const auto read = [&](uint64_t count) {
      std::shared_ptr<arrow::ChunkedArray> piece;
      Check(values->NextBatch(static_cast<int64_t>(count), &piece));
      for (int i = 0; piece != nullptr && i < piece->num_chunks(); ++i) take(piece->chunk(i));
    };
    const uint64_t at_once = DivideRoundingUp(rows, 1 + bytes / kPieceBytes);
    for (uint64_t done = 0; done < rows; done += at_once) read(std::min(at_once, rows - done));
    if (first.is_part_of_chunk != 0) read(1);  // A further row would show that the page index is wrong.
  }
};

class Parquet : public ColumnarFormat<ParquetShard> {
 public:
  // A page's header follows the magic, or in an empty file the footer, and both start with a number.
  Parquet()
      : ColumnarFormat({.name = "parquet", .endings = {{".parquet"}, {".parq"}, {".pq"}}, .magic = "PAR1\x15"},
                       IndexParquet) {}

  absl::Status CheckStart(absl::string_view head) const override {
    return absl::StartsWith(head, "PARE") ? Unimplemented("it is encrypted, which is not served; decrypt it")
                                          : absl::OkStatus();
  }
};

}  // namespace
}  // namespace columnar

const Format& ParquetFormat() {
  static const columnar::Parquet format;
  return format;
}

}  // namespace shardfeed::server
