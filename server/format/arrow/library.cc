#include "server/format/arrow/library.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server::columnar {
namespace {

// The libraries turn some exceptions into text, so an error of our own waits here.
thread_local absl::Status own_failure;

class SourceFile : public arrow::io::RandomAccessFile {
 public:
  explicit SourceFile(const ByteSource& source) : source_(source) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return static_cast<int64_t>(source_.size()); }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    const ByteSpan span = Take(size);
    own_failure = source_.ReadAt(span.offset, {static_cast<std::byte*>(out), span.size});
    if (!own_failure.ok()) return arrow::Status::IOError("it can't be read");
    return static_cast<int64_t>(span.size);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override { return ReadBytes(source_, {Take(size)}); }

 private:
  ByteSpan Take(int64_t size) {
    const uint64_t offset = std::min<uint64_t>(position_, source_.size());
    const ByteSpan span{offset, std::min<uint64_t>(size, source_.size() - offset)};
    position_ = static_cast<int64_t>(span.end());
    return span;
  }

  const ByteSource& source_;
  int64_t position_ = 0;
};

}  // namespace

absl::Status Guard(absl::FunctionRef<std::string()> subject, absl::FunctionRef<void()> run) {
  constexpr size_t kLongestCause = 300;
  own_failure = absl::OkStatus();
  try {
    run();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    if (!own_failure.ok()) return own_failure;
    std::string cause =
        absl::StrReplaceAll(absl::string_view(error.what()).substr(0, kLongestCause), {{"\n", " "}, {"; ", ", "}});
    cause.erase(cause.find_last_not_of(". ") + 1);
    return DataLoss(subject(), " is damaged, or of a kind that can't be read: ", Printable(cause),
                    "; restore it from a good copy, or write it again");
  }
}

void Fail(absl::Status status) {
  own_failure = std::move(status);
  throw std::runtime_error("");
}

void Damaged(absl::string_view cause) { throw std::runtime_error(std::string(cause)); }

void Check(const arrow::Status& status) {
  if (!status.ok()) Damaged(status.message());
}

std::shared_ptr<arrow::Buffer> ReadBytes(const ByteSource& source, std::initializer_list<ByteSpan> spans) {
  uint64_t size = 0;
  for (const ByteSpan span : spans) {
    if (SaturatingAdd(span.offset, span.size) > source.size()) Damaged("a part of it lies past its end");
    size += span.size;
  }
  std::shared_ptr<arrow::Buffer> buffer = ValueOf(arrow::AllocateBuffer(static_cast<int64_t>(size), Pool()));
  std::vector<ByteRange> ranges;
  auto* out = buffer->mutable_data_as<std::byte>();
  for (const ByteSpan span : spans) {
    if (span.size > 0) AppendRange({span.offset, {std::exchange(out, out + span.size), span.size}}, ranges);
  }
  if (absl::Status status = source.Read(ranges); !status.ok()) Fail(std::move(status));
  return buffer;
}

std::shared_ptr<arrow::io::RandomAccessFile> AsArrowFile(const ByteSource& source) {
  return std::make_shared<SourceFile>(source);
}

}  // namespace shardfeed::server::columnar
