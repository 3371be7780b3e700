#include "server/format/arrow/arrow_format.h"

#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/util/compression.h>

#include "absl/strings/match.h"
#include "server/format/arrow/ipc_index.h"

namespace shardfeed::server {

namespace columnar {
namespace {

// Reads the arrays that records describe, and of a struct only the member that is wanted.
class ArrayLoader {
 public:
  ArrayLoader(const ByteSource& source, bool is_big_endian) : source_(source), is_big_endian_(is_big_endian) {}

  std::shared_ptr<arrow::Array> Load(const ArrayRecord& record, const std::shared_ptr<arrow::DataType>& type,
                                     std::span<const uint32_t> path) const {
    std::shared_ptr<arrow::ArrayData> data = LoadData(record, type, path);
    if (is_big_endian_) data = ValueOf(arrow::internal::SwapEndianArrayData(data, Pool()));
    return arrow::MakeArray(data);
  }

 private:
  std::shared_ptr<arrow::ArrayData> LoadData(const ArrayRecord& record, const std::shared_ptr<arrow::DataType>& type,
                                             std::span<const uint32_t> path) const {
    if (record[ArrayRecord::kLength] > INT64_MAX / 64 || record[ArrayRecord::kNulls] > record[ArrayRecord::kLength]) {
      Damaged("an array's length is out of range");
    }
    auto data = std::make_shared<arrow::ArrayData>(type, record[ArrayRecord::kLength], record[ArrayRecord::kNulls]);
    for (size_t i = 0; i < record[ArrayRecord::kBuffers]; ++i) {
      const bool is_absent = i == 0 && record.Buffer(0).size == 0;
      data->buffers.push_back(
          is_absent ? nullptr
                    : LoadBuffer(record.Buffer(i), static_cast<arrow::Compression::type>(record[ArrayRecord::kCodec])));
    }
    const arrow::DataType& stored = *StorageType(type);
    if (stored.id() == arrow::Type::NA) data->null_count = data->length;
    if (stored.layout().buffers[0].kind == arrow::DataTypeLayout::ALWAYS_NULL && stored.id() != arrow::Type::NA &&
        data->null_count != 0) {
      Damaged("a union has nulls of its own, as only those before Arrow 1.0 may");
    }
    for (int i = 0; i < stored.num_fields(); ++i) {
      data->child_data.push_back(LoadData(record.Child(path.empty() ? i : path[0]), stored.field(i)->type(),
                                          path.subspan(path.empty() ? 0 : 1)));
    }
    if (stored.id() == arrow::Type::DICTIONARY) {
      data->dictionary = LoadDictionary(record, static_cast<const arrow::DictionaryType&>(stored).value_type())->data();
    }
    return data;
  }

  std::shared_ptr<arrow::Array> LoadDictionary(const ArrayRecord& user,
                                               const std::shared_ptr<arrow::DataType>& type) const {
    arrow::ArrayVector parts;
    for (uint64_t part = user[ArrayRecord::kDictionary]; part != 0; part = user.At(part)[ArrayRecord::kPrevious]) {
      parts.insert(parts.begin(), Load(user.At(part), type, {}));
    }
    if (parts.size() < 2) return parts.empty() ? ValueOf(arrow::MakeEmptyArray(type, Pool())) : parts[0];
    for (const std::shared_ptr<arrow::Array>& part : parts) Check(part->ValidateFull());
    return ValueOf(arrow::Concatenate(parts, Pool()));
  }

  // A compressed buffer starts with its full size, or with -1 if it is not compressed after all.
  std::shared_ptr<arrow::Buffer> LoadBuffer(ByteSpan span, arrow::Compression::type codec) const {
    constexpr int64_t kBestCompression = 40'000;
    std::shared_ptr<arrow::Buffer> stored = ReadBytes(source_, {span});
    if (codec == arrow::Compression::UNCOMPRESSED || span.size == 0) return stored;
    std::shared_ptr<arrow::Buffer> rest = ValueOf(arrow::SliceBufferSafe(stored, sizeof(int64_t)));
    const int64_t size = *stored->data_as<int64_t>();
    if (size == -1) return rest;
    if (size < 0 || size / kBestCompression > rest->size()) Damaged("a buffer's size is out of range");
    std::shared_ptr<arrow::Buffer> full = ValueOf(arrow::AllocateBuffer(size, Pool()));
    const auto decoder = ValueOf(arrow::util::Codec::Create(codec));
    if (size > 0 && ValueOf(decoder->Decompress(rest->size(), rest->data(), size, full->mutable_data())) != size) {
      Damaged("a buffer is cut short");
    }
    return full;
  }

  const ByteSource& source_;
  const bool is_big_endian_;
};

class IpcShard : public ColumnarShard {
 public:
  using ColumnarShard::ColumnarShard;

 private:
  ArrayRecord RecordOf(const ColumnInfo& column, uint64_t unit) const {
    return ArrayRecord::Of(tables().parts.items(), column, unit);
  }
  static std::span<const uint32_t> MemberPath(const ColumnInfo& column) { return std::span(column.path).subspan(1); }

  UnitCost StoredCost(const ColumnInfo& column, uint64_t unit) const override {
    const auto [stored, decoded] = RecordOf(column, unit).Bytes(MemberPath(column));
    const Member& member = column.type.members[0];
    const bool is_borrowed = member.is_variable() && !member.is_list() && member.notes.empty();
    return {member.is_variable() ? decoded : 0, (stored == decoded ? 0 : stored) + (is_borrowed ? 0 : decoded)};
  }

  void AddUnitRanges(const ColumnInfo& column, uint64_t unit, RangeSet& ranges) const override {
    RecordOf(column, unit).ForEach(MemberPath(column), [&](const ArrayRecord& record) {
      for (size_t i = 0; i < record[ArrayRecord::kBuffers]; ++i) {
        if (record.Buffer(i).size > 0) ranges.Add(*source(), record.Buffer(i));
      }
    });
  }

  std::string CodecName(const ColumnInfo& column) const override {
    const auto codec = static_cast<arrow::Compression::type>(RecordOf(column, 0)[ArrayRecord::kCodec]);
    return codec == arrow::Compression::UNCOMPRESSED ? "none" : arrow::util::Codec::GetCodecAsString(codec);
  }

  void Decode(const ColumnInfo& column, uint64_t unit, uint64_t /*rows*/, Take take) const override {
    arrow::io::BufferReader saved(arrow::Buffer::FromString(column.schema));
    arrow::ipc::DictionaryMemo memo;
    const std::shared_ptr<arrow::Schema> schema = ValueOf(arrow::ipc::ReadSchema(&saved, &memo));
    const ArrayLoader loader(*source(), (tables().index.flags & kIsBigEndian) != 0);
    take(loader.Load(RecordOf(column, unit), schema->field(0)->type(), MemberPath(column)));
  }
};

class Ipc : public ColumnarFormat<IpcShard> {
 public:
  Ipc()
      : ColumnarFormat(
            {.name = "arrow", .endings = {{".arrow"}, {".arrows"}, {".feather"}, {".ipc"}}, .magic = {"ARROW1\0\0", 8}},
            IndexIpc) {}

  absl::Status CheckStart(absl::string_view head) const override {
    if (!absl::StartsWith(head, "FEA1")) return absl::OkStatus();
    return Unimplemented(
        "it is in Feather's first version, which is not served; read it with pyarrow, and write it again");
  }
};

}  // namespace
}  // namespace columnar

const Format& ArrowFormat() {
  static const columnar::Ipc format;
  return format;
}

}  // namespace shardfeed::server
