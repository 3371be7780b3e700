#include "server/format/hdf5/virtual_parts.h"

#include <algorithm>
#include <array>

namespace shardfeed::server::hdf5 {
namespace {

constexpr size_t kMostInOneRead = 128;

std::vector<hid_t> Meeting(const Box& box, std::vector<hid_t> mappings) {
  std::array<hsize_t, H5S_MAX_RANK> first{}, last{};
  for (size_t d = 0; d < box.size(); ++d) std::tie(first.at(d), last.at(d)) = std::pair(box[d].first, box[d].end() - 1);
  std::erase_if(mappings,
                [&](hid_t mapping) { return H5Sselect_intersect_block(mapping, first.data(), last.data()) == 0; });
  return mappings;
}

// Halves it along the dimension across which a thin slice meets the fewest of the mappings.
void Split(const Box& box, const std::vector<hid_t>& mappings, std::vector<Box>& parts) {
  const auto narrowed = [&box](size_t d, Run run) {
    Box part = box;
    part[d] = run;
    return part;
  };
  size_t along = 0;
  size_t fewest = mappings.size();
  for (size_t d = 0; d < box.size() && mappings.size() > kMostInOneRead; ++d) {
    const auto met_at = [&](uint64_t index) { return Meeting(narrowed(d, {index, 1}), mappings).size(); };
    const size_t met = std::max(met_at(box[d].first), met_at(box[d].first + box[d].count / 2));
    if (met < fewest) std::tie(along, fewest) = std::tie(d, met);
  }
  if (fewest == mappings.size()) return parts.push_back(box);
  const auto [first, count] = box[along];
  for (const Run half : {Run{first, count / 2}, Run{first + count / 2, count - count / 2}}) {
    Split(narrowed(along, half), Meeting(narrowed(along, half), mappings), parts);
  }
}

}  // namespace

std::vector<Id> MappedSelections(hid_t dataset) {
  const Id creation(H5Dget_create_plist(dataset));
  size_t count = 0;
  if (H5Pget_layout(creation.get()) != H5D_VIRTUAL || H5Pget_virtual_count(creation.get(), &count) < 0) return {};
  std::vector<Id> selections(count);
  for (size_t i = 0; i < count; ++i) selections[i] = Id(H5Pget_virtual_vspace(creation.get(), i));
  return selections;
}

std::vector<Box> SplitByMappings(const Box& whole, const std::vector<Id>& mappings) {
  if (mappings.size() <= kMostInOneRead) return {whole};
  std::vector<hid_t> all(mappings.size());
  std::ranges::transform(mappings, all.begin(), &Id::get);
  std::vector<Box> parts;
  Split(whole, Meeting(whole, std::move(all)), parts);
  return parts;
}

}  // namespace shardfeed::server::hdf5
