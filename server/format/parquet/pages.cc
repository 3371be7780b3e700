#include "server/format/parquet/pages.h"

#include <arrow/io/buffered.h>
#include <arrow/io/memory.h>
#include <parquet/column_page.h>
#include <snappy-c.h>

#include <cstring>

namespace shardfeed::server::columnar {
namespace {

// Most published text is in snappy, which the system's library undoes about half as fast again as pyarrow's.
class SnappyPages : public parquet::PageReader {
 public:
  // `stored` gives the pages as they are.
  SnappyPages(std::unique_ptr<parquet::PageReader> stored, bool always_compressed)
      : stored_(std::move(stored)), always_compressed_(always_compressed) {}

  void set_max_page_header_size(uint32_t size) override { stored_->set_max_page_header_size(size); }

  std::shared_ptr<parquet::Page> NextPage() override {
    std::shared_ptr<parquet::Page> stored = stored_->NextPage();
    if (stored == nullptr) return nullptr;
    if (const auto* page = dynamic_cast<const parquet::DictionaryPage*>(stored.get())) {
      return std::make_shared<parquet::DictionaryPage>(Expand(*page, 0, std::nullopt), page->num_values(),
                                                       page->encoding());
    }
    if (const auto* page = dynamic_cast<const parquet::DataPageV1*>(stored.get())) {
      return std::make_shared<parquet::DataPageV1>(Expand(*page, 0, page->uncompressed_size()), page->num_values(),
                                                   page->encoding(), page->definition_level_encoding(),
                                                   page->repetition_level_encoding(), page->uncompressed_size());
    }
    const auto& page = dynamic_cast<const parquet::DataPageV2&>(*stored);
    if (!page.is_compressed() && !always_compressed_) return stored;
    const int64_t levels = int64_t{page.definition_levels_byte_length()} + page.repetition_levels_byte_length();
    return std::make_shared<parquet::DataPageV2>(Expand(page, levels, page.uncompressed_size()), page.num_values(),
                                                 page.num_nulls(), page.num_rows(), page.encoding(),
                                                 page.definition_levels_byte_length(),
                                                 page.repetition_levels_byte_length(), page.uncompressed_size());
  }

 private:
  // The page's first `plain` bytes are not compressed.
  static std::shared_ptr<arrow::Buffer> Expand(const parquet::Page& page, int64_t plain,
                                               std::optional<int64_t> stated_size) {
    constexpr size_t kBestCompression = 32;
    if (plain < 0 || plain > page.size()) Damaged("a page's levels are longer than it is");
    if (plain == page.size() || stated_size == plain) return arrow::SliceBuffer(page.buffer(), 0, plain);
    const char* const in = page.buffer()->data_as<char>() + plain;
    const size_t in_size = page.size() - plain;
    size_t size = 0;
    if (snappy_uncompressed_length(in, in_size, &size) != SNAPPY_OK || size / kBestCompression > in_size ||
        plain + size > INT32_MAX || (stated_size && *stated_size != plain + static_cast<int64_t>(size))) {
      Damaged("a page is not of the size that its header says");
    }
    std::shared_ptr<arrow::Buffer> out = ValueOf(arrow::AllocateBuffer(plain + static_cast<int64_t>(size), Pool()));
    std::memcpy(out->mutable_data(), page.data(), plain);
    if (snappy_uncompress(in, in_size, out->mutable_data_as<char>() + plain, &size) != SNAPPY_OK) {
      Damaged("a page is not valid snappy");
    }
    return out;
  }

  const std::unique_ptr<parquet::PageReader> stored_;
  const bool always_compressed_;
};

std::shared_ptr<arrow::io::InputStream> OpenBytes(const ByteSource& source, const PageRun& run) {
  if (run.dictionary.size > 0 || run.pages.size <= kPieceBytes) {
    return std::make_shared<arrow::io::BufferReader>(ReadBytes(source, {run.dictionary, run.pages}));
  }
  const std::shared_ptr<arrow::io::RandomAccessFile> file = AsArrowFile(source);
  Check(file->Seek(static_cast<int64_t>(run.pages.offset)));
  return ValueOf(
      arrow::io::BufferedInputStream::Create(kPieceBytes / 8, Pool(), file, static_cast<int64_t>(run.pages.size)));
}

}  // namespace

std::unique_ptr<parquet::PageReader> OpenPages(const ByteSource& source, const PageRun& run,
                                               const parquet::ColumnDescriptor& leaf, bool always_compressed) {
  parquet::ReaderProperties properties(Pool());
  properties.set_page_checksum_verification(true);
  const auto codec = static_cast<arrow::Compression::type>(run.codec);
  const bool is_snappy = codec == arrow::Compression::SNAPPY;
  std::unique_ptr<parquet::PageReader> pages = parquet::PageReader::Open(
      OpenBytes(source, run), static_cast<int64_t>(run.chunk_values),
      is_snappy ? arrow::Compression::UNCOMPRESSED : codec, properties, leaf, always_compressed);
  // The library takes a page of no values for the end, though its own writer makes them.
  pages->set_data_page_filter([](const parquet::DataPageStats& page) { return page.num_values == 0; });
  return is_snappy ? std::make_unique<SnappyPages>(std::move(pages), always_compressed) : std::move(pages);
}

}  // namespace shardfeed::server::columnar
