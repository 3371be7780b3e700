#include "server/format/hdf5/heap.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "common/arithmetic.h"
#include "common/buffer.h"
#include "common/status.h"

namespace shardfeed::server {
namespace {

// Small values share collections of up to this size, so one read takes in all of one. A large value has its own.
constexpr uint64_t kWindowBytes = 64 << 10;
constexpr uint64_t kSmallestCollection = 4096;

struct Reference {
  uint64_t collection;
  uint64_t object;
  uint64_t length;
  size_t place;  // Among those asked for.
};

uint64_t LittleEndian(const std::byte* bytes, size_t width) {
  uint64_t value = 0;
  std::memcpy(&value, bytes, std::min(width, sizeof(value)));
  return value;
}

Reference ParseReference(const std::byte* bytes, const ArrayIndex& index, size_t place) {
  const uint64_t collection = LittleEndian(bytes + 4, index.address_size);
  return {collection, LittleEndian(bytes + 4 + index.address_size, 4), collection == 0 ? 0 : LittleEndian(bytes, 4),
          place};
}

absl::Status DamagedValue(const ArrayRef& ref, absl::string_view cause) {
  return DataLoss(Describe(ref), ": a variable-length value is damaged: ", cause,
                  "; restore the file from a good copy");
}

// A collection is "GCOL", a version, three spare bytes and its size. Then come its objects: a 16-bit number, six bytes
// of no interest, the size, and the bytes. Headers and objects are padded to multiples of 8.
class CollectionReader {
 public:
  CollectionReader(const ArrayRef& ref, uint64_t unit_size)
      : ref_(ref), unit_size_(unit_size), header_size_(RoundUp(8 + ref.shard().index().length_size, 8)) {}

  // `wanted` are of one collection, sorted by object.
  absl::Status Read(std::span<const Reference> wanted, std::vector<std::string>& values) {
    const ArrayIndex& index = ref_.shard().index();
    const uint64_t start = SaturatingAdd(index.heap_base, wanted[0].collection);
    end_ = std::min(SaturatingAdd(start, kSmallestCollection), ref_.file->source()->size());
    if (SaturatingAdd(start, header_size_) > end_) return DamagedValue(ref_, "it lies past the end of the file");
    SF_ASSIGN_OR_RETURN(const std::byte* header, Peek(start));
    if (std::memcmp(header, "GCOL\1", 5) != 0) return DamagedValue(ref_, "its address is not that of a heap");
    end_ = SaturatingAdd(start, LittleEndian(header + 8, index.length_size));
    if (end_ > ref_.file->source()->size()) return DamagedValue(ref_, "its heap runs past the end of the file");

    size_t missing = wanted.size();
    for (uint64_t at = start + header_size_; missing > 0 && at + header_size_ <= end_;) {
      SF_ASSIGN_OR_RETURN(header, Peek(at));
      const uint64_t object = LittleEndian(header, 2);
      const uint64_t size = LittleEndian(header + 8, index.length_size);
      if (object == 0) break;  // Free space, which comes last.
      at += header_size_;
      if (size > end_ - at) return DamagedValue(ref_, "it runs past the end of its heap");
      auto match = std::partition_point(wanted.begin(), wanted.end(),
                                        [object](const Reference& other) { return other.object < object; });
      for (; match != wanted.end() && match->object == object; ++match, --missing) {
        if (size != match->length * unit_size_) return DamagedValue(ref_, "its size differs from its heap's record");
        if (!values[match->place].empty()) return DamagedValue(ref_, "its heap holds it twice");
        SF_RETURN_IF_ERROR(Copy(at, size, values[match->place]));
      }
      at += RoundUp(size, 8);
    }
    return missing == 0 ? absl::OkStatus() : DamagedValue(ref_, "its heap does not hold it");
  }

 private:
  bool Holds(uint64_t at, uint64_t size) const {
    return at >= window_start_ && at + size <= window_start_ + window_.size();
  }

  absl::StatusOr<const std::byte*> Peek(uint64_t at) {
    if (!Holds(at, header_size_)) {
      window_ = buffer_.Ensure(kWindowBytes).first(std::min(kWindowBytes, end_ - at));
      window_start_ = at;
      SF_RETURN_IF_ERROR(ref_.file->source()->ReadAt(at, window_));
    }
    return &window_[at - window_start_];
  }

  absl::Status Copy(uint64_t at, uint64_t size, std::string& value) {
    value.resize(size);
    if (!Holds(at, size)) return ref_.file->source()->ReadAt(at, std::as_writable_bytes(std::span(value)));
    std::memcpy(value.data(), &window_[at - window_start_], size);
    return absl::OkStatus();
  }

  const ArrayRef& ref_;
  const uint64_t unit_size_;
  const uint64_t header_size_;
  uint64_t end_ = 0;
  Buffer buffer_;
  std::span<std::byte> window_;
  uint64_t window_start_ = 0;
};

}  // namespace

void AddHeapRange(const ArrayRef& ref, const std::byte* reference, RangeSet& ranges) {
  constexpr uint64_t kHeaders = 64;
  const Reference parsed = ParseReference(reference, ref.shard().index(), 0);
  if (parsed.length == 0) return;
  ranges.Add(*ref.file->source(), {SaturatingAdd(ref.shard().index().heap_base, parsed.collection),
                                   std::max(kWindowBytes, parsed.length * ref.member->item_size() + kHeaders)});
}

absl::StatusOr<std::vector<std::string>> ReadHeapValues(const ArrayRef& ref, Shard::References references) {
  std::vector<Reference> wanted;
  for (size_t i = 0; i < references.size(); ++i) {
    const Reference reference = ParseReference(references[i], ref.shard().index(), i);
    if (reference.length > 0) wanted.push_back(reference);
  }
  std::sort(wanted.begin(), wanted.end(), [](const Reference& a, const Reference& b) {
    return std::tie(a.collection, a.object) < std::tie(b.collection, b.object);
  });
  RangeSet ranges;
  for (const std::byte* reference : references) AddHeapRange(ref, reference, ranges);
  const Tickets tickets = ranges.SendNow();
  std::vector<std::string> values(references.size());
  CollectionReader reader(ref, ref.member->item_size());
  for (auto first = wanted.begin(); first != wanted.end();) {
    const auto end = std::find_if(first, wanted.end(),
                                  [&](const Reference& other) { return other.collection != first->collection; });
    SF_RETURN_IF_ERROR(reader.Read({first, end}, values));
    first = end;
  }
  return values;
}

absl::StatusOr<std::vector<uint64_t>> HeapLengths(const ArrayRef& ref, Shard::References references) {
  std::vector<uint64_t> lengths;
  for (const std::byte* reference : references) {
    lengths.push_back(ParseReference(reference, ref.shard().index(), 0).length);
    if (lengths.back() * ref.member->item_size() > ref.file->source()->size()) {
      return DamagedValue(ref, "it is larger than the file");
    }
  }
  return lengths;
}

}  // namespace shardfeed::server
