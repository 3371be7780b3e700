#include "server/format/parquet/parquet_index.h"

#include <arrow/type.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/page_index.h>
#include <parquet/size_statistics.h>

#include <algorithm>
#include <array>
#include <bit>

#include "common/arithmetic.h"
#include "server/format/arrow/column_types.h"
#include "server/format/numbers.h"

namespace shardfeed::server::columnar {
namespace {

// Orders are cut at units' bounds, so stored states depend on these. A larger row group is cut into pages if it has an
// index of them, so that its columns have about this much in a unit together.
constexpr uint64_t kLargeGroupBytes = 32 << 20;
constexpr uint64_t kUnitBytes = 4 << 20;

struct RowGroup {
  std::unique_ptr<parquet::RowGroupMetaData> metadata;
  uint64_t rows;
  uint64_t bytes;  // Before compression.
};

// A leaf of one row group.
struct Chunk {
  PageRun whole;
  uint64_t value_bytes = 0;
  std::vector<parquet::PageLocation> pages;  // Empty unless it is to be cut.
};

void AddLeaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) AddLeaves(child, leaves);
}

// The node at `path`, within groups that have no other member.
parquet::schema::NodePtr PrunedNode(const parquet::schema::Node& node, std::span<const uint32_t> path) {
  const parquet::schema::NodePtr& child =
      static_cast<const parquet::schema::GroupNode&>(node).field(static_cast<int>(path[0]));
  return parquet::schema::GroupNode::Make(node.name(), node.repetition(),
                                          {path.size() == 1 ? child : PrunedNode(*child, path.subspan(1))});
}

// The reader looks at a row group's metadata, but takes nothing from it that matters.
std::string FooterOf(const parquet::schema::NodePtr& root) {
  parquet::SchemaDescriptor schema;
  schema.Init(root);
  const auto builder = parquet::FileMetaDataBuilder::Make(&schema, parquet::default_writer_properties());
  parquet::RowGroupMetaDataBuilder& group = *builder->AppendRowGroup();
  for (int i = 0; i < schema.num_columns(); ++i) {
    group.NextColumnChunk()->Finish(1, 0, 0, 4, 1, 1, false, false, {}, {});
  }
  group.set_num_rows(1);
  group.Finish(1);
  return builder->Finish()->SerializeToString();
}

bool HasPlainStrings(const parquet::ColumnChunkMetaData& chunk) {
  const auto is_delta = [](parquet::Encoding::type each) {
    return each == parquet::Encoding::DELTA_BYTE_ARRAY || each == parquet::Encoding::DELTA_LENGTH_BYTE_ARRAY;
  };
  return chunk.type() == parquet::Type::BYTE_ARRAY &&
         std::none_of(chunk.encodings().begin(), chunk.encodings().end(), is_delta);
}

std::optional<uint64_t> StatedTextBytes(const parquet::ColumnChunkMetaData& chunk) {
  try {
    const std::shared_ptr<parquet::SizeStatistics> sizes = chunk.size_statistics();
    return sizes == nullptr ? std::nullopt : sizes->unencoded_byte_array_data_bytes;
  } catch (const parquet::ParquetException&) {
    return std::nullopt;  // Some writers get them wrong, and they are only a hint.
  }
}

class ParquetIndexer {
 public:
  explicit ParquetIndexer(const Opening& opening) : source_(*opening.source), tables_(opening) {
    file_ = parquet::ParquetFileReader::Open(AsArrowFile(source_), parquet::ReaderProperties(Pool()))->metadata();
    Check(parquet::arrow::SchemaManifest::Make(file_->schema(), file_->key_value_metadata(),
                                               parquet::ArrowReaderProperties(), &manifest_));
    for (int i = 0; i < file_->num_row_groups(); ++i) {
      RowGroup group{file_->RowGroup(i)};
      group.rows = group.metadata->num_rows();
      group.bytes = group.metadata->total_byte_size();
      if (group.rows == 0) continue;
      starts_.push_back(SaturatingAdd(starts_.back(), group.rows));
      groups_.push_back(std::move(group));
    }
  }

  ColumnarTables Run() && {
    arrow::FieldVector fields;
    for (const parquet::arrow::SchemaField& field : manifest_.schema_fields) fields.push_back(field.field);
    ColumnarIndex index = ListColumns(arrow::Schema(fields, file_->key_value_metadata()));
    const bool is_old_arrow =
        file_->writer_version().VersionLt(parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION());
    index.flags = is_old_arrow ? kAlwaysCompressed : 0;
    const Tickets tickets = PrefetchPageIndexes();
    for (ColumnInfo& column : index.columns) {
      const absl::Status status = Guard([] { return "it"; }, [&] { AddUnits(column); });
      if (!absl::IsDataLoss(status) && !status.ok()) Fail(status);
      column.type.problem = std::string(status.message());
    }
    // This gives the schema's nodes other parents, so it comes last, and they are kept.
    std::vector<parquet::schema::NodePtr> roots;
    for (ColumnInfo& column : index.columns) {
      column.schema = FooterOf(roots.emplace_back(PrunedNode(*file_->schema()->group_node(), column.path)));
    }
    return tables_.Finish(std::move(index), starts_);
  }

 private:
  std::optional<ByteSpan> PageIndexOf(const RowGroup& group, const parquet::ColumnChunkMetaData& chunk) const {
    const std::optional<parquet::IndexLocation> place = chunk.GetOffsetIndexLocation();
    if (group.bytes <= kLargeGroupBytes || !place) return std::nullopt;
    const ByteSpan span{static_cast<uint64_t>(place->offset), static_cast<uint64_t>(place->length)};
    return SaturatingAdd(span.offset, span.size) <= source_.size() ? std::optional(span) : std::nullopt;
  }

  Tickets PrefetchPageIndexes() const {
    RangeSet ranges;
    for (const RowGroup& group : groups_) {
      for (int leaf = 0; leaf < file_->num_columns() && group.bytes > kLargeGroupBytes; ++leaf) {
        if (const std::optional<ByteSpan> span = PageIndexOf(group, *group.metadata->ColumnChunk(leaf))) {
          ranges.Add(source_, *span);
        }
      }
    }
    return ranges.SendNow();
  }

  Chunk ReadChunk(const RowGroup& group, int leaf, const Member& member) const {
    constexpr uint64_t kForgottenHeader =
        100;  // Old versions of parquet-mr left the dictionary's header out of the size.
    constexpr uint64_t kJsonBytesOfValue = 8;
    const std::unique_ptr<parquet::ColumnChunkMetaData> stored = group.metadata->ColumnChunk(leaf);
    if (stored->crypto_metadata() != nullptr) Damaged("it is encrypted");
    if (!stored->file_path().empty()) Damaged("its pages are in another file");
    const int64_t dictionary = stored->has_dictionary_page() ? stored->dictionary_page_offset() : 0;
    ByteSpan pages{static_cast<uint64_t>(dictionary > 0 ? std::min(dictionary, stored->data_page_offset())
                                                        : stored->data_page_offset()),
                   static_cast<uint64_t>(stored->total_compressed_size())};
    if (SaturatingAdd(pages.offset, pages.size) > source_.size()) Damaged("its pages lie past the end of the file");
    if (file_->writer_version().VersionLt(parquet::ApplicationVersion::PARQUET_816_FIXED_VERSION())) {
      pages.size += std::min(kForgottenHeader, source_.size() - pages.end());
    }
    const auto values = static_cast<uint64_t>(stored->num_values());
    const auto encoded = static_cast<uint64_t>(stored->total_uncompressed_size());
    Chunk chunk{{.pages = pages, .chunk_values = values, .codec = stored->compression()}};
    const bool is_json = IsBlob(member.dtype) && !member.notes.empty();
    chunk.value_bytes = IsBlob(member.dtype) ? StatedTextBytes(*stored).value_or(encoded)
                                             : SaturatingMultiply(values, DTypeSize(member.dtype));
    if (values < group.rows || std::max({values, encoded, chunk.value_bytes}) > kMostChunkBytes) {
      Damaged("a row group's sizes are out of range");
    }
    chunk.value_bytes += is_json ? values * kJsonBytesOfValue : 0;
    chunk.whole.has_plain_strings = IsBlob(member.dtype) && !is_json && HasPlainStrings(*stored);
    chunk.whole.decoded_bytes = chunk.whole.has_plain_strings != 0 ? encoded + values * kViewSize : chunk.value_bytes;

    if (const std::optional<ByteSpan> span = PageIndexOf(group, *stored)) {
      chunk.pages = ReadPageIndex(*span, pages, group.rows);
    }
    return chunk;
  }

  std::vector<parquet::PageLocation> ReadPageIndex(ByteSpan index, ByteSpan chunk, uint64_t rows) const {
    const std::shared_ptr<arrow::Buffer> bytes = ReadBytes(source_, {index});
    std::vector<parquet::PageLocation> pages =
        parquet::OffsetIndex::Make(bytes->data(), bytes->size(), parquet::ReaderProperties(Pool()))->page_locations();
    for (size_t i = 0; i < pages.size(); ++i) {
      const auto offset = static_cast<uint64_t>(pages[i].offset);
      const bool follows =
          i == 0 ? pages[0].first_row_index == 0 && offset >= chunk.offset
                 : pages[i].first_row_index >= pages[i - 1].first_row_index && pages[i].offset > pages[i - 1].offset;
      if (!follows || offset >= chunk.end() || static_cast<uint64_t>(pages[i].first_row_index) >= rows) {
        Damaged("its page index contradicts its footer");
      }
    }
    return pages;
  }

  static auto PageAt(const Chunk& chunk, uint64_t row) {
    return std::partition_point(chunk.pages.begin(), chunk.pages.end(), [row](const parquet::PageLocation& page) {
      return static_cast<uint64_t>(page.first_row_index) < row;
    });
  }

  // The first rows of a group's units, and its rows last. Each unit starts a page in every leaf.
  static std::vector<uint64_t> CutGroup(const RowGroup& group, std::span<const Chunk> chunks) {
    const uint64_t least_rows =
        std::max<uint64_t>(1, MultiplyDivide(group.rows, kUnitBytes, std::max(kUnitBytes, group.bytes)));
    std::vector<uint64_t> bounds = {0};
    for (const parquet::PageLocation& page : chunks[0].pages) {
      const auto row = static_cast<uint64_t>(page.first_row_index);
      const auto starts_page = [row](const Chunk& chunk) {
        return PageAt(chunk, row) != chunk.pages.end() &&
               static_cast<uint64_t>(PageAt(chunk, row)->first_row_index) == row;
      };
      if (row - bounds.back() >= least_rows && std::all_of(chunks.begin(), chunks.end(), starts_page)) {
        bounds.push_back(row);
      }
    }
    bounds.push_back(group.rows);
    return bounds;
  }

  static PageRun PagesOf(const Chunk& chunk, uint64_t first_row, uint64_t end_row) {
    const auto offset_of = [&chunk](uint64_t row) {
      return PageAt(chunk, row) == chunk.pages.end() ? chunk.whole.pages.end()
                                                     : static_cast<uint64_t>(PageAt(chunk, row)->offset);
    };
    PageRun run = chunk.whole;
    run.dictionary = {chunk.whole.pages.offset, offset_of(0) - chunk.whole.pages.offset};
    run.pages = {offset_of(first_row), offset_of(end_row) - offset_of(first_row)};
    const uint64_t held = run.pages.size + (run.has_plain_strings != 0 ? run.dictionary.size : 0);
    run.decoded_bytes = MultiplyDivide(run.decoded_bytes, held, chunk.whole.pages.size);
    run.is_part_of_chunk = 1;
    return run;
  }

  void AddUnits(ColumnInfo& column) {
    const parquet::arrow::SchemaField* field = &manifest_.schema_fields.at(column.path[0]);
    for (const uint32_t member : std::span(column.path).subspan(1)) field = &field->children.at(member);
    std::vector<int> leaves;
    AddLeaves(*field, leaves);
    if (leaves.empty()) Damaged("it holds no values");
    const Member& member = column.type.members[0];
    column.first_part = tables_.parts.size();
    column.parts_in_unit = leaves.size();
    std::vector<uint64_t> starts = {0};
    for (const RowGroup& group : groups_) {
      std::vector<Chunk> chunks;
      for (const int leaf : leaves) {
        const Chunk& chunk = chunks.emplace_back(ReadChunk(group, leaf, member));
        column.stored_bytes += chunk.whole.pages.size;
        column.value_bytes += member.is_variable() ? chunk.value_bytes : 0;
      }
      const std::vector<uint64_t> bounds = CutGroup(group, chunks);
      for (size_t i = 1; i < bounds.size(); ++i) {
        starts.push_back(starts.back() + bounds[i] - bounds[i - 1]);
        for (const Chunk& chunk : chunks) {
          const PageRun run = bounds.size() == 2 ? chunk.whole : PagesOf(chunk, bounds[i - 1], bounds[i]);
          for (const uint64_t word : std::bit_cast<std::array<uint64_t, PageRun::kWords>>(run)) tables_.parts.Add(word);
        }
      }
    }
    if (starts != starts_) column.starts = tables_.AddStarts(starts);
  }

  static constexpr uint64_t kMostChunkBytes = uint64_t{1} << 40;

  const ByteSource& source_;
  TablesWriter tables_;
  std::shared_ptr<parquet::FileMetaData> file_;
  parquet::arrow::SchemaManifest manifest_;
  std::vector<RowGroup> groups_;
  std::vector<uint64_t> starts_ = {0};
};

}  // namespace

ColumnarTables IndexParquet(const Opening& opening) { return ParquetIndexer(opening).Run(); }

}  // namespace shardfeed::server::columnar
