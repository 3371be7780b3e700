#include "server/format/parquet/parquet_format.h"

#include <arrow/chunked_array.h>
#include <arrow/io/buffered.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>
#include <parquet/arrow/reader.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <cstring>

#include "absl/strings/match.h"
#include "common/arithmetic.h"
#include "server/format/parquet/parquet_index.h"

namespace shardfeed::server {

namespace columnar {
namespace {

// Longer runs of pages are read and decoded in pieces, so that a row group of any size takes little beside its values.
constexpr uint64_t kPieceBytes = 8 << 20;

// Shows the library one unit of one column as a file with one row group.
class UnitFile : public parquet::ParquetFileReader::Contents {
 public:
  UnitFile(const ByteSource& source, const std::string& footer, std::vector<PageRun> leaves, bool always_compressed)
      : source_(source),
        leaves_(std::move(leaves)),
        always_compressed_(always_compressed),
        properties_(Pool()),
        metadata_(parquet::FileMetaData::Make(footer.data(), static_cast<int64_t>(footer.size()))) {
    properties_.set_page_checksum_verification(true);
  }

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

    std::unique_ptr<parquet::PageReader> GetColumnPageReader(int leaf) override { return file_.OpenPages(leaf); }
    const parquet::RowGroupMetaData* metadata() const override { return metadata_.get(); }
    const parquet::ReaderProperties* properties() const override { return &file_.properties_; }

   private:
    const UnitFile& file_;
    const std::unique_ptr<parquet::RowGroupMetaData> metadata_;
  };

  std::unique_ptr<parquet::PageReader> OpenPages(int leaf) const {
    const PageRun& run = leaves_.at(leaf);
    std::shared_ptr<arrow::io::InputStream> bytes;
    if (run.dictionary.size > 0 || run.pages.size <= kPieceBytes) {
      bytes = std::make_shared<arrow::io::BufferReader>(ReadBytes(source_, {run.dictionary, run.pages}));
    } else {
      const auto size = static_cast<int64_t>(run.pages.size);
      const std::shared_ptr<arrow::io::RandomAccessFile> file = AsArrowFile(source_);
      Check(file->Seek(static_cast<int64_t>(run.pages.offset)));
      bytes = ValueOf(arrow::io::BufferedInputStream::Create(kPieceBytes / 8, Pool(), file, size));
    }
    auto pages = parquet::PageReader::Open(bytes, static_cast<int64_t>(run.chunk_values),
                                           static_cast<arrow::Compression::type>(run.codec), properties_,
                                           *metadata_->schema()->Column(leaf), always_compressed_);
    // The library takes a page of no values for the end, though its own writer makes them.
    pages->set_data_page_filter([](const parquet::DataPageStats& page) { return page.num_values == 0; });
    return pages;
  }

  const ByteSource& source_;
  const std::vector<PageRun> leaves_;
  const bool always_compressed_;
  parquet::ReaderProperties properties_;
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
      cost.scratch +=
          run.dictionary.size + std::min(run.pages.size, kPieceBytes) + 2 * std::min(run.decoded_bytes, kPieceBytes);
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
    for (uint64_t leaf = 0; leaf < column.parts_in_unit; ++leaf)
      bytes += leaves.emplace_back(RunOf(column, unit, leaf)).decoded_bytes;
    // Rows that repeat a dictionary's strings then share them.
    const bool keeps_dictionary = leaves[0].is_all_in_dictionary != 0;
    const bool is_part_of_chunk = leaves[0].is_part_of_chunk != 0;
    parquet::ArrowReaderProperties properties(false);
    properties.set_pre_buffer(false);
    properties.set_read_dictionary(0, keeps_dictionary);
    auto file = std::make_unique<parquet::ParquetFileReader>();
    file->Open(std::make_unique<UnitFile>(*source(), column.schema, std::move(leaves),
                                          (tables().index.flags & kAlwaysCompressed) != 0));
    const auto reader = ValueOf(parquet::arrow::FileReader::Make(Pool(), std::move(file), properties));
    std::unique_ptr<parquet::arrow::ColumnReader> values;
    Check(reader->GetColumn(0, &values));

    const auto read = [&](uint64_t count) {
      std::shared_ptr<arrow::ChunkedArray> piece;
      Check(values->NextBatch(static_cast<int64_t>(count), &piece));
      for (int i = 0; piece != nullptr && i < piece->num_chunks(); ++i) take(piece->chunk(i));
    };
    const uint64_t at_once = keeps_dictionary ? rows : DivideRoundingUp(rows, 1 + bytes / kPieceBytes);
    for (uint64_t done = 0; done < rows; done += at_once) read(std::min(at_once, rows - done));
    if (is_part_of_chunk) read(1);  // A further row would show that the page index is wrong.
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
