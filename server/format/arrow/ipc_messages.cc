#include "server/format/arrow/ipc_messages.h"

#include <array>

#include "common/arithmetic.h"
#include "server/storage/range_set.h"

namespace shardfeed::server::columnar {
namespace {

constexpr absl::string_view kFileMagic = "ARROW1";
constexpr uint64_t kLargestMetadata = 256 << 20;

uint32_t WordAt(const ByteSource& source, uint64_t offset) {
  return *ReadBytes(source, {{offset, sizeof(uint32_t)}})->data_as<uint32_t>();
}

std::shared_ptr<arrow::Buffer> ReadMetadata(const ByteSource& source, ByteSpan span) {
  if (span.size > kLargestMetadata) Damaged("it claims over 256 MiB of metadata at one place");
  return ReadBytes(source, {span});
}

// A message is a mark of all ones, which old files lack, the metadata's size, the metadata and the body. A size of 0
// ends a stream.
std::optional<IpcMessage> MessageAt(const ByteSource& source, uint64_t offset) {
  constexpr int kBodyLength = 3;
  uint32_t size = WordAt(source, std::exchange(offset, offset + sizeof(size)));
  if (size == UINT32_MAX) size = WordAt(source, std::exchange(offset, offset + sizeof(size)));
  if (size == 0) return std::nullopt;
  IpcMessage message{ReadMetadata(source, {offset, size})};
  message.body = {offset + size, FlatTable::Root(message.metadata).Scalar<uint64_t>(kBodyLength)};
  if (SaturatingAdd(message.body.offset, message.body.size) > source.size()) Damaged("it is truncated");
  return message;
}

// The library reads a schema only from a message, so the footer gets the start of one that points to its schema.
IpcMessage SchemaMessage(const std::shared_ptr<arrow::Buffer>& footer) {
  const FlatTable root = FlatTable::Root(footer);
  const std::optional<FlatTable> schema = root.Table(1);
  if (!schema) Damaged("it has no schema");
  struct Start {
    uint32_t root = 16;
    std::array<uint16_t, 6> places = {10, 12, 8, 10, 4, 0};  // Two sizes, and then those of the table's three fields.
    int32_t back_to_places = 12;
    uint32_t to_header = 0;
    int16_t version = 0;
    std::array<uint8_t, 6> header_type = {1};
  };
  const Start start{.to_header = static_cast<uint32_t>(sizeof(Start) - offsetof(Start, to_header) + schema->position()),
                    .version = root.Scalar<int16_t>(0)};
  return {ValueOf(arrow::ConcatenateBuffers({arrow::Buffer::Wrap(&start, 1), footer}, Pool()))};
}

// A file ends in its footer, the footer's size and the magic. The footer has an offset and two sizes for each message.
void ForEachInFile(const ByteSource& source, absl::FunctionRef<void(const IpcMessage&)> visit) {
  constexpr int kDictionaries = 2;
  constexpr int kBatches = 3;
  const uint64_t end = source.size() - kFileMagic.size();
  if (ReadBytes(source, {{end, kFileMagic.size()}})->ToString() != kFileMagic) Damaged("it is truncated");
  const uint32_t size = WordAt(source, end - sizeof(size));
  const std::shared_ptr<arrow::Buffer> footer = ReadMetadata(source, {end - sizeof(size) - size, size});
  visit(SchemaMessage(footer));
  for (const int field : {kDictionaries, kBatches}) {
    const std::vector<uint64_t> blocks = FlatTable::Root(footer).Words(field, 3);
    RangeSet ranges;
    for (size_t i = 0; i < blocks.size(); i += 3) {
      if (blocks[i] < source.size()) {
        ranges.Add(source,
                   {blocks[i], std::min<uint64_t>(static_cast<uint32_t>(blocks[i + 1]), source.size() - blocks[i])});
      }
    }
    const Tickets tickets = ranges.SendNow();
    for (size_t i = 0; i < blocks.size(); i += 3) {
      const std::optional<IpcMessage> message = MessageAt(source, blocks[i]);
      if (!message) Damaged("its footer points to no batch");
      visit(*message);
    }
  }
}

}  // namespace

FlatTable FlatTable::Root(std::shared_ptr<arrow::Buffer> bytes) {
  FlatTable root(std::move(bytes), 0);
  root.position_ = root.At<uint32_t>(0);
  return root;
}

std::optional<uint64_t> FlatTable::Find(int field) const {
  const uint64_t places = position_ - At<int32_t>(position_);
  const uint64_t entry = (2 + field) * sizeof(uint16_t);
  const uint16_t place = entry < At<uint16_t>(places) ? At<uint16_t>(places + entry) : 0;
  return place == 0 ? std::nullopt : std::optional(position_ + place);
}

std::optional<FlatTable> FlatTable::Table(int field) const {
  const std::optional<uint64_t> place = Find(field);
  return place ? std::optional(FlatTable(bytes_, *place + At<uint32_t>(*place))) : std::nullopt;
}

std::vector<uint64_t> FlatTable::Words(int field, size_t width) const {
  std::vector<uint64_t> words;
  const std::optional<FlatTable> vector = Table(field);
  for (uint64_t i = 0; vector && i < At<uint32_t>(vector->position_) * width; ++i) {
    words.push_back(At<uint64_t>(vector->position_ + sizeof(uint32_t) + i * sizeof(uint64_t)));
  }
  return words;
}

void ForEachMessage(const ByteSource& source, absl::FunctionRef<void(const IpcMessage&)> visit) {
  if (source.size() < kFileMagic.size()) Damaged("it is empty or truncated");
  if (ReadBytes(source, {{0, kFileMagic.size()}})->ToString() == kFileMagic) return ForEachInFile(source, visit);
  uint64_t offset = 0;
  while (offset < source.size()) {
    const std::optional<IpcMessage> message = MessageAt(source, offset);
    if (!message) break;
    visit(*message);
    offset = message->body.end();
  }
  // The end's mark takes 8 bytes. Streams that were joined would lose all but the first in silence.
  if (source.size() - offset > 8) Damaged("more was written after the end of its stream");
}

}  // namespace shardfeed::server::columnar
