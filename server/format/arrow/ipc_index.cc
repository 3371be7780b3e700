#include "server/format/arrow/ipc_index.h"

#include <arrow/extension_type.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/message.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>

#include <map>

#include "absl/strings/ascii.h"
#include "common/arithmetic.h"
#include "server/format/arrow/column_types.h"
#include "server/format/arrow/ipc_messages.h"

namespace shardfeed::server::columnar {
namespace {

// The numbers of fields in Arrow's Message.fbs.
constexpr int kHeader = 2;
enum BatchField { kBatchLength, kBatchNodes, kBatchBuffers, kBatchCompression, kBatchVariadicCounts };
enum DictionaryField { kDictionaryId, kDictionaryData, kDictionaryIsDelta };

FlatTable Required(const std::optional<FlatTable>& table) {
  if (!table) Damaged("a message is not whole");
  return *table;
}

// The arrays of one message, in their order.
class Body {
 public:
  Body(const arrow::ipc::Message& message, const FlatTable& batch, ByteSpan bytes)
      : is_version_4(message.metadata_version() == arrow::ipc::MetadataVersion::V4),
        bytes_(bytes),
        lists_{batch.Words(kBatchNodes, 2), batch.Words(kBatchBuffers, 2), batch.Words(kBatchVariadicCounts, 1)} {
    if (message.metadata_version() < arrow::ipc::MetadataVersion::V4) Damaged("it is older than Arrow 0.8");
    if (const std::optional<FlatTable> compression = batch.Table(kBatchCompression)) {
      codec = std::array{arrow::Compression::LZ4_FRAME, arrow::Compression::ZSTD}.at(compression->Scalar<uint8_t>(0));
    } else if (const auto& notes = message.custom_metadata(); notes != nullptr && notes->Contains(kOldCodecKey)) {
      codec = ValueOf(arrow::util::Codec::GetCompressionType(absl::AsciiStrToLower(ValueOf(notes->Get(kOldCodecKey)))));
    }
  }

  uint64_t NextOfNode() { return Next(0); }
  uint64_t NextVariadicCount() { return Next(2); }

  ByteSpan NextBuffer() {
    const uint64_t offset = Next(1);
    const uint64_t size = Next(1);
    if (size > 0 && SaturatingAdd(offset, size) > bytes_.size) Damaged("a buffer lies outside its batch");
    return size == 0 ? ByteSpan() : ByteSpan{bytes_.offset + offset, size};
  }

  const bool is_version_4;
  arrow::Compression::type codec = arrow::Compression::UNCOMPRESSED;

 private:
  static constexpr char kOldCodecKey[] = "ARROW:experimental_compression";

  uint64_t Next(size_t list) {
    if (taken_[list] == lists_[list].size()) Damaged("a batch has fewer arrays than its schema");
    return lists_[list][taken_[list]++];
  }

  const ByteSpan bytes_;
  const std::array<std::vector<uint64_t>, 3> lists_;
  std::array<size_t, 3> taken_{};
};

// The field at `path`, within structs that have no other member.
std::shared_ptr<arrow::Field> PrunedField(const arrow::FieldVector& fields, std::span<const uint32_t> path) {
  const std::shared_ptr<arrow::Field>& field = fields[path[0]];
  return arrow::field(
      "", path.size() == 1 ? field->type() : arrow::struct_({PrunedField(field->type()->fields(), path.subspan(1))}));
}

class IpcIndexer {
 public:
  explicit IpcIndexer(const Opening& opening) : tables_(opening) { tables_.parts.Add(0); }

  void Add(const IpcMessage& stored) {
    const std::unique_ptr<arrow::ipc::Message> message = ValueOf(arrow::ipc::Message::Open(stored.metadata, nullptr));
    const FlatTable header = Required(FlatTable::Root(stored.metadata).Table(kHeader));
    if (schema_ == nullptr && message->type() == arrow::ipc::MessageType::SCHEMA) {
      schema_ = ValueOf(arrow::ipc::ReadSchema(*message, &memo_));
      FindDictionaries(schema_->fields(), {});
    } else if (schema_ != nullptr && message->type() == arrow::ipc::MessageType::DICTIONARY_BATCH) {
      Body body(*message, Required(header.Table(kDictionaryData)), stored.body);
      AddDictionary(header.Scalar<int64_t>(kDictionaryId), header.Scalar<uint8_t>(kDictionaryIsDelta) != 0, body);
    } else if (schema_ != nullptr && message->type() == arrow::ipc::MessageType::RECORD_BATCH) {
      Body body(*message, header, stored.body);
      AddBatch(header.Scalar<uint64_t>(kBatchLength), body);
    } else {
      Damaged("it is not a schema followed by batches");
    }
  }

  ColumnarTables Finish() {
    if (schema_ == nullptr) Damaged("it has no schema");
    ColumnarIndex index = ListColumns(*schema_);
    index.flags = schema_->is_native_endian() ? 0 : kIsBigEndian;
    for (ColumnInfo& column : index.columns) {
      const arrow::Schema alone({PrunedField(schema_->fields(), column.path)});
      column.schema = ValueOf(arrow::ipc::SerializeSchema(alone, Pool()))->ToString();
      column.first_part = tables_.parts.size() + column.path[0];
      column.parts_in_unit = schema_->num_fields();
    }
    for (const uint64_t place : field_records_) tables_.parts.Add(place);
    ColumnarTables tables = tables_.Finish(std::move(index), starts_);
    for (ColumnInfo& column : tables.index.columns) {
      for (size_t unit = 0; unit + 1 < starts_.size() && column.origin == ColumnInfo::Origin::kStored; ++unit) {
        const auto [stored, decoded] =
            ArrayRecord::Of(tables.parts.items(), column, unit).Bytes(std::span(column.path).subspan(1));
        column.stored_bytes += stored;
        column.value_bytes += column.type.members[0].is_variable() ? decoded : 0;
      }
    }
    return tables;
  }

 private:
  struct Dictionary {
    std::shared_ptr<arrow::DataType> type;
    std::vector<int> path;
    uint64_t record = 0;  // The latest.
  };

  void FindDictionaries(const arrow::FieldVector& fields, std::vector<int> path) {
    path.push_back(0);
    for (const std::shared_ptr<arrow::Field>& field : fields) {
      std::shared_ptr<arrow::DataType> type = StorageType(field->type());
      if (type->id() == arrow::Type::DICTIONARY) {
        type = StorageType(static_cast<const arrow::DictionaryType&>(*type).value_type());
        dictionaries_[ValueOf(memo_.fields().GetFieldId(path))] = {type, path};
      }
      FindDictionaries(type->fields(), path);
      ++path.back();
    }
  }

  void AddDictionary(int64_t id, bool is_delta, Body& body) {
    if (!dictionaries_.contains(id)) Damaged("it has a dictionary that its schema lacks");
    Dictionary& dictionary = dictionaries_[id];
    std::vector<int> path = dictionary.path;
    dictionary.record = AddArray(*dictionary.type, path, body, is_delta ? dictionary.record : 0);
  }

  void AddBatch(uint64_t rows, Body& body) {
    if (rows == 0) return;
    for (std::vector<int> path = {0}; path[0] < schema_->num_fields(); ++path[0]) {
      field_records_.push_back(AddArray(*StorageType(schema_->field(path[0])->type()), path, body, 0));
    }
    starts_.push_back(SaturatingAdd(starts_.back(), rows));
  }

  // Returns the place of its record. It has the buffers that an array in memory has.
  uint64_t AddArray(const arrow::DataType& type, std::vector<int>& path, Body& body, uint64_t previous) {
    std::vector<uint64_t> record(ArrayRecord::kHeaderWords);
    record[ArrayRecord::kLength] = body.NextOfNode();
    record[ArrayRecord::kNulls] = body.NextOfNode();
    record[ArrayRecord::kCodec] = body.codec;
    record[ArrayRecord::kPrevious] = previous;
    if (type.id() == arrow::Type::DICTIONARY) {
      record[ArrayRecord::kDictionary] = dictionaries_[ValueOf(memo_.fields().GetFieldId(path))].record;
    }
    const arrow::DataTypeLayout layout = type.layout();
    record[ArrayRecord::kBuffers] =
        SaturatingAdd(layout.buffers.size(), layout.variadic_spec ? body.NextVariadicCount() : 0);
    record[ArrayRecord::kChildren] = type.num_fields();
    const bool stores_validity = layout.buffers[0].kind != arrow::DataTypeLayout::ALWAYS_NULL ||
                                 (arrow::is_union(type.id()) && body.is_version_4);
    for (uint64_t i = 0; i < record[ArrayRecord::kBuffers]; ++i) {
      ByteSpan buffer = i > 0 || stores_validity ? body.NextBuffer() : ByteSpan();
      if (i == 0 && record[ArrayRecord::kNulls] == 0) buffer = {};
      record.insert(record.end(), {buffer.offset, buffer.size});
    }
    for (path.push_back(0); path.back() < type.num_fields(); ++path.back()) {
      record.push_back(AddArray(*StorageType(type.field(path.back())->type()), path, body, 0));
    }
    path.pop_back();
    for (const uint64_t word : record) tables_.parts.Add(word);
    return tables_.parts.size() - record.size();
  }

  TablesWriter tables_;
  std::shared_ptr<arrow::Schema> schema_;
  arrow::ipc::DictionaryMemo memo_;
  std::map<int64_t, Dictionary> dictionaries_;
  std::vector<uint64_t> starts_ = {0};
  std::vector<uint64_t> field_records_;
};

}  // namespace

void ArrayRecord::ForEach(std::span<const uint32_t> path, absl::FunctionRef<void(const ArrayRecord&)> visit) const {
  visit(*this);
  if (!path.empty()) return Child(path[0]).ForEach(path.subspan(1), visit);
  for (size_t i = 0; i < (*this)[kChildren]; ++i) Child(i).ForEach({}, visit);
  for (uint64_t part = (*this)[kDictionary]; part != 0; part = At(part)[kPrevious]) At(part).ForEach({}, visit);
}

std::pair<uint64_t, uint64_t> ArrayRecord::Bytes(std::span<const uint32_t> path) const {
  constexpr uint64_t kUsualCompression = 3;
  std::pair<uint64_t, uint64_t> bytes;
  ForEach(path, [&](const ArrayRecord& record) {
    for (size_t i = 0; i < record[kBuffers]; ++i) {
      bytes.first += record.Buffer(i).size;
      bytes.second +=
          record.Buffer(i).size * (record[kCodec] == arrow::Compression::UNCOMPRESSED ? 1 : kUsualCompression);
    }
  });
  return bytes;
}

const std::shared_ptr<arrow::DataType>& StorageType(const std::shared_ptr<arrow::DataType>& type) {
  return type->id() == arrow::Type::EXTENSION
             ? StorageType(static_cast<const arrow::ExtensionType&>(*type).storage_type())
             : type;
}

ColumnarTables IndexIpc(const Opening& opening) {
  IpcIndexer indexer(opening);
  ForEachMessage(*opening.source, [&](const IpcMessage& message) { indexer.Add(message); });
  return indexer.Finish();
}

}  // namespace shardfeed::server::columnar
