#include "server/format/parquet/strings_in_place.h"

#include <arrow/util/binary_view_util.h>
#include <arrow/util/bit_util.h>
#include <parquet/column_page.h>
#include <parquet/encoding.h>

#include <cstring>
#include <numeric>
#include <span>

#include "server/format/arrow/library.h"

namespace shardfeed::server::columnar {
namespace {

using View = arrow::BinaryViewType::c_type;

class StringReader {
 public:
  StringReader(bool lasting, const parquet::ColumnDescriptor& leaf, int64_t rows)
      : lasting_(lasting),
        defined_level_(leaf.max_definition_level()),
        rows_(rows),
        buffers_{ValueOf(arrow::AllocateEmptyBitmap(rows, Pool())),
                 ValueOf(arrow::AllocateBuffer(rows * int64_t{sizeof(View)}, Pool()))} {}

  // False if it is in another encoding.
  bool Add(const parquet::Page& page) {
    if (const auto* dictionary = dynamic_cast<const parquet::DictionaryPage*>(&page)) return AddDictionary(*dictionary);
    const auto& data = dynamic_cast<const parquet::DataPage&>(page);
    const bool is_plain = data.encoding() == parquet::Encoding::PLAIN;
    if (!is_plain && data.encoding() != parquet::Encoding::RLE_DICTIONARY &&
        data.encoding() != parquet::Encoding::PLAIN_DICTIONARY) {
      return false;
    }
    if (data.num_values() < 0 || data.num_values() > rows_ - row_) Damaged("it has more rows than the metadata says");
    std::vector<int16_t> levels(data.num_values(), defined_level_);
    const int32_t start = ReadLevels(data, levels);
    const auto count = static_cast<int>(std::count(levels.begin(), levels.end(), defined_level_));
    const std::vector<View> values = is_plain ? PlainViews(page, start, count) : DictionaryViews(page, start, count);
    auto value = values.begin();
    for (const int16_t level : levels) {
      arrow::bit_util::SetBitTo(buffers_[0]->mutable_data(), row_, level == defined_level_);
      buffers_[1]->mutable_data_as<View>()[row_++] = level == defined_level_ ? *value++ : View{};
    }
    return true;
  }

  std::shared_ptr<arrow::Array> Finish() && {
    return arrow::MakeArray(arrow::ArrayData::Make(arrow::binary_view(), row_, std::move(buffers_)));
  }

 private:
  // Returns where the values start.
  int32_t ReadLevels(const parquet::DataPage& page, std::vector<int16_t>& levels) const {
    parquet::LevelDecoder decoder;
    int32_t start = 0;
    if (const auto* second = dynamic_cast<const parquet::DataPageV2*>(&page)) {
      const int32_t skipped = second->repetition_levels_byte_length();
      const int32_t size = second->definition_levels_byte_length();
      if (skipped < 0 || size < 0 || int64_t{skipped} + size > page.size()) {
        Damaged("a page's levels are longer than it is");
      }
      if (defined_level_ > 0) decoder.SetDataV2(size, defined_level_, page.num_values(), page.data() + skipped);
      start = skipped + size;
    } else if (defined_level_ > 0) {
      const parquet::Encoding::type encoding =
          dynamic_cast<const parquet::DataPageV1&>(page).definition_level_encoding();
      start = decoder.SetData(encoding, defined_level_, page.num_values(), page.data(), page.size());
    }
    if (defined_level_ > 0 && decoder.Decode(page.num_values(), levels.data()) != page.num_values()) {
      Damaged("a page has too few levels");
    }
    return start;
  }

  // Each value is its size and its bytes.
  std::vector<View> PlainViews(const parquet::Page& page, int64_t at, int count) {
    if (count < 0 || count > page.size() / int32_t{sizeof(uint32_t)}) Damaged("a page has too few values");
    const arrow::Buffer& bytes =
        *buffers_.emplace_back(lasting_ ? page.buffer() : ValueOf(page.buffer()->CopySlice(0, page.size(), Pool())));
    std::vector<View> views(count);
    for (View& view : views) {
      uint32_t size = 0;
      at += sizeof(size);
      if (at <= bytes.size()) std::memcpy(&size, bytes.data() + at - sizeof(size), sizeof(size));
      if (at + size > bytes.size()) Damaged("a value runs past the end of its page");
      view = arrow::util::ToBinaryView(bytes.data() + at, static_cast<int32_t>(size),
                                       static_cast<int32_t>(buffers_.size() - 3), static_cast<int32_t>(at));
      at += size;
    }
    return views;
  }

  // The library decodes the indexes as the values of a dictionary that holds 0, 1, 2 and so on.
  bool AddDictionary(const parquet::DictionaryPage& page) {
    if (indexes_ != nullptr) Damaged("it has two dictionaries");
    if (page.encoding() != parquet::Encoding::PLAIN && page.encoding() != parquet::Encoding::PLAIN_DICTIONARY) {
      return false;
    }
    dictionary_ = PlainViews(page, 0, page.num_values());
    std::vector<int32_t> places(dictionary_.size());
    std::iota(places.begin(), places.end(), 0);
    const auto plain = parquet::MakeTypedDecoder<parquet::Int32Type>(parquet::Encoding::PLAIN);
    plain->SetData(page.num_values(), reinterpret_cast<const uint8_t*>(places.data()),
                   static_cast<int>(std::span(places).size_bytes()));
    indexes_ = parquet::MakeDictDecoder<parquet::Int32Type>(nullptr, Pool());
    indexes_->SetDict(plain.get());
    return true;
  }

  std::vector<View> DictionaryViews(const parquet::Page& page, int32_t start, int count) const {
    if (count == 0) return {};
    if (indexes_ == nullptr) Damaged("its dictionary is missing");
    std::vector<int32_t> places(count);
    indexes_->SetData(count, page.data() + start, page.size() - start);
    if (indexes_->Decode(places.data(), count) != count) Damaged("a page has too few values");
    std::vector<View> views(count);
    std::transform(places.begin(), places.end(), views.begin(),
                   [this](int32_t place) { return dictionary_.at(place); });
    return views;
  }

  const bool lasting_;
  const int16_t defined_level_;
  const int64_t rows_;
  int64_t row_ = 0;
  arrow::BufferVector buffers_;  // Validity, the views, and the pages that they point into.
  std::vector<View> dictionary_;
  std::unique_ptr<parquet::DictDecoder<parquet::Int32Type>> indexes_;
};

}  // namespace

std::shared_ptr<arrow::Array> ReadStringsInPlace(parquet::PageReader& pages, bool lasting,
                                                 const parquet::ColumnDescriptor& leaf, uint64_t rows) {
  StringReader reader(lasting, leaf, static_cast<int64_t>(rows));
  while (const std::shared_ptr<parquet::Page> page = pages.NextPage()) {
    if (!reader.Add(*page)) return nullptr;
  }
  return std::move(reader).Finish();
}

}  // namespace shardfeed::server::columnar
