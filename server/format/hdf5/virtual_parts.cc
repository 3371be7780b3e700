#include "server/format/hdf5/virtual_parts.h"

#include <algorithm>
#include <array>

namespace shardfeed::server::hdf5 {
namespace {

constexpr size_t kMostInOneRead = 128;

// Halves it along the dimension in which the most mappings start.
void Split(const Box& box, std::vector<const Box*> mappings, std::vector<Box>& parts) {
  const auto overlap = [](Run a, Run b) { return a.first < b.end() && b.first < a.end(); };
  std::erase_if(mappings, [&](const Box* mapping) { return !std::ranges::equal(*mapping, box, overlap); });
  size_t along = 0;
  std::vector<uint64_t> most;
  for (size_t d = 0; d < box.size() && mappings.size() > kMostInOneRead; ++d) {
    std::vector<uint64_t> starts;
    for (const Box* mapping : mappings) {
      if ((*mapping)[d].first > box[d].first) starts.push_back((*mapping)[d].first);
    }
    std::ranges::sort(starts);
    starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
    if (starts.size() > most.size()) std::tie(along, most) = std::tie(d, starts);
  }
  if (most.empty()) return parts.push_back(box);
  const uint64_t middle = most[most.size() / 2];
  for (const Run half : {Run{box[along].first, middle - box[along].first}, Run{middle, box[along].end() - middle}}) {
    Box part = box;
    part[along] = half;
    Split(part, mappings, parts);
  }
}

}  // namespace

std::vector<Box> MappedBoxes(hid_t dataset) {
  const Id creation(H5Dget_create_plist(dataset));
  size_t count = 0;
  if (H5Pget_layout(creation.get()) != H5D_VIRTUAL || H5Pget_virtual_count(creation.get(), &count) < 0) return {};
  std::vector<Box> boxes;
  for (size_t i = 0; i < count; ++i) {
    const Id space(H5Pget_virtual_vspace(creation.get(), i));
    std::array<hsize_t, H5S_MAX_RANK> first{}, last{};
    if (H5Sget_select_bounds(space.get(), first.data(), last.data()) < 0) continue;
    Box& box = boxes.emplace_back(std::max(0, H5Sget_simple_extent_ndims(space.get())));
    for (size_t d = 0; d < box.size(); ++d) box[d] = {first[d], last[d] - first[d] + 1};
  }
  return boxes;
}

std::vector<Box> SplitByMappings(const Box& whole, const std::vector<Box>& mappings) {
  std::vector<const Box*> all(mappings.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = &mappings[i];
  std::vector<Box> parts;
  Split(whole, std::move(all), parts);
  return parts;
}

}  // namespace shardfeed::server::hdf5
