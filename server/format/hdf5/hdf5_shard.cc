#include "server/format/hdf5/hdf5_shard.h"

#include <cstring>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/format/hdf5/heap.h"
#include "server/format/hdf5/other_files.h"

namespace shardfeed::server {

absl::StatusOr<std::unique_ptr<OtherFiles>> Hdf5Shard::FindOtherFiles(const Array& array, FileSet& set) const {
  return hdf5::FindSources({this, nullptr, &array}, set);
}

absl::StatusOr<std::string> Hdf5Shard::ReadByHelper(const Column& column, const std::vector<Runs>& selection,
                                                    uint64_t size) const {
  SF_ASSIGN_OR_RETURN(std::string elements,
                      Ask(column, MessageKind::kReadElements, {.work_bytes = size, .selection = selection}));
  if (elements.size() == size) return elements;
  return DataLoss(Describe(column), ": libhdf5 read the wrong number of bytes; restore the file from a good copy");
}

absl::StatusOr<std::vector<std::string>> Hdf5Shard::Follow(const Column& column, References references) const {
  if (!NeedsHelper(column)) return ReadHeapValues(column, references);
  HelperRequest request{.work_bytes = source()->size(), .unit_size = DTypeSize(column.member->dtype)};
  for (const std::byte* reference : references) {
    std::memcpy(&request.places.emplace_back(), reference, sizeof(uint64_t));
  }
  SF_ASSIGN_OR_RETURN(const std::string reply, Ask(column, MessageKind::kReadHeapValues, std::move(request)));
  std::vector<std::string> values;
  if (FromWire(reply, values) && values.size() == references.size()) return values;
  return DataLoss(Describe(column), ": libhdf5 read the wrong number of values; restore the file from a good copy");
}

absl::StatusOr<std::vector<uint64_t>> Hdf5Shard::LengthsAt(const Column& column, References references) const {
  constexpr size_t kValuesAtOnce = 64;
  if (!NeedsHelper(column)) return HeapLengths(column, references);
  std::vector<uint64_t> lengths;
  while (lengths.size() < references.size()) {
    const References rest = references.subspan(lengths.size());
    SF_ASSIGN_OR_RETURN(const std::vector<std::string> values,
                        Follow(column, rest.first(std::min(rest.size(), kValuesAtOnce))));
    for (const std::string& value : values) lengths.push_back(value.size() / column.member->item_size());
  }
  return lengths;
}

void Hdf5Shard::AddValueRange(const Column& column, const std::byte* reference, RangeSet& ranges) const {
  AddHeapRange(column, reference, ranges);
}

absl::StatusOr<std::string> Hdf5Shard::Ask(const ArrayRef& ref, MessageKind kind, HelperRequest request) const {
  const Encoding& encoding = ref.encoding();
  request.object = ref.placement().address;
  request.work_bytes =
      SaturatingAdd(request.work_bytes, SaturatingProduct(encoding.chunk_shape, encoding.element_size));
  const OtherFiles none;
  const OtherFiles& others = ref.others == nullptr ? none : *ref.others;
  absl::StatusOr<std::string> reply = helpers_.Ask(kHdf5Helper, kind, std::move(request), source(), others);

  // The helper reads unchecked, and may have kept the files open since an earlier request. Looking at thousands of
  // sources after every read would cost more than the read, so those may have been checked a moment ago.
  constexpr size_t kFewSources = 64;
  const auto now = std::chrono::steady_clock::now();
  SF_RETURN_IF_ERROR(source()->CheckUnchanged(now));
  const auto since = others.by_name.size() <= kFewSources ? now : now - std::chrono::seconds(1);
  for (const auto& [name, other] : others.by_name) SF_RETURN_IF_ERROR(other.source->CheckUnchanged(since));
  if (absl::IsDataLoss(reply.status())) return About(Describe(ref), reply.status());
  return reply;
}

}  // namespace shardfeed::server
