#include "server/format/hdf5/dataset_reader.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/base/wire.h"

namespace shardfeed::server::hdf5 {
namespace {

constexpr size_t kMostKeptOpen = 16;

using Coordinates = std::array<hsize_t, H5S_MAX_RANK>;

Shape Extent(hid_t space) {
  Coordinates sizes{};
  return {sizes.begin(), sizes.begin() + std::max(0, H5Sget_simple_extent_dims(space, sizes.data(), nullptr))};
}

// Selects the product of the runs: along each dimension, everything but the gaps between them.
bool Select(hid_t space, const std::vector<Runs>& selection) {
  if (selection.empty()) return true;
  Coordinates start{}, count{};
  for (size_t d = 0; d < selection.size(); ++d) {
    start[d] = selection[d].front().first;
    count[d] = selection[d].back().end() - start[d];
  }
  bool selected = H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr) >= 0;
  for (size_t d = 0; d < selection.size(); ++d) {
    Coordinates gap_start = start, gap_count = count;
    for (size_t i = 1; i < selection[d].size(); ++i) {
      gap_start[d] = selection[d][i - 1].end();
      gap_count[d] = selection[d][i].first - gap_start[d];
      selected &=
          H5Sselect_hyperslab(space, H5S_SELECT_NOTB, gap_start.data(), nullptr, gap_count.data(), nullptr) >= 0;
    }
  }
  return selected;
}

// The numbers, in C order within `extent`, of the selected elements.
std::vector<uint64_t> ElementNumbers(const std::vector<Runs>& selection, const Shape& extent) {
  std::vector<uint64_t> numbers = {0};
  for (size_t d = 0; d < selection.size(); ++d) {
    std::vector<uint64_t> finer;
    for (const uint64_t number : numbers) {
      for (const Run run : selection[d]) {
        for (uint64_t i = run.first; i < run.end(); ++i) finer.push_back(number * extent[d] + i);
      }
    }
    numbers = std::move(finer);
  }
  return numbers;
}

// The part of a selection that lies in a box, and where that is among all of it.
std::vector<Runs> Clip(const std::vector<Runs>& selection, const Box& box, std::vector<Runs>& places) {
  std::vector<Runs> part(selection.size());
  places.assign(selection.size(), {Run()});
  for (size_t d = 0; d < selection.size(); ++d) {
    for (const Run run : selection[d]) {
      const uint64_t first = std::clamp(box[d].first, run.first, run.end());
      const uint64_t end = std::clamp(box[d].end(), run.first, run.end());
      if (first < end) part[d].push_back({first, end - first});
      places[d][0] = {places[d][0].first + first - run.first, places[d][0].count + end - first};
    }
  }
  return part;
}

}  // namespace

void DatasetReader::CloseAll() {
  open_.clear();
  versions_.clear();
  driver_.ForgetFiles();
}

absl::StatusOr<const DatasetReader::Dataset*> DatasetReader::Open(const HelperRequest& request) {
  const auto version = versions_.find(request.file);
  if (std::max(open_.size(), driver_.files_opened()) > kMostKeptOpen ||
      (version != versions_.end() && version->second != request.version)) {
    CloseAll();
  }
  versions_[request.file] = request.version;
  Dataset& dataset = open_[{request.file, request.object}];
  if (dataset.id.valid()) return &dataset;
  SF_ASSIGN_OR_RETURN(dataset.file, driver_.OpenFile(request.file));
  dataset.id = Id(H5Oopen_by_addr(dataset.file.get(), request.object));
  if (!dataset.id.valid()) return DataLoss(ExplainFailure());
  dataset.memory_type = MemoryType(Id(H5Dget_type(dataset.id.get())).get());
  dataset.element = DescribeInMemory(dataset.memory_type.get());
  return &dataset;
}

template <typename Use>
absl::Status DatasetReader::Read(const Dataset& dataset, const std::vector<Runs>& selection, const Shape& shape,
                                 const std::vector<Runs>& places, std::string& elements, Use use) {
  // With the shape of the selection, the library copies runs and not single elements.
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  const Id memory(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
  const Id space(H5Dget_space(dataset.id.get()));
  elements.resize(SaturatingProduct(shape, dataset.element.size));
  if (!Select(space.get(), selection) || !Select(memory.get(), places) ||
      H5Dread(dataset.id.get(), dataset.memory_type.get(), memory.get(), space.get(), H5P_DEFAULT, elements.data()) <
          0) {
    return DataLoss(ExplainFailure());
  }
  use();
  H5Dvlen_reclaim(dataset.memory_type.get(), memory.get(), H5P_DEFAULT, elements.data());
  return driver_.CheckSourcesOpened();
}

absl::StatusOr<std::string> DatasetReader::ReadElements(const HelperRequest& request) {
  SF_ASSIGN_OR_RETURN(const Dataset* dataset, Open(request));
  if (const auto name = std::tuple(request.file, request.version, request.object); name != mapped_name_) {
    mappings_ = MappedSelections(dataset->id.get());
    mapped_name_ = name;
  }
  Shape shape(request.selection.size());
  Box whole(shape.size());
  for (size_t d = 0; d < shape.size(); ++d) {
    whole[d] = {request.selection[d].front().first,
                request.selection[d].back().end() - request.selection[d].front().first};
    for (const Run run : request.selection[d]) shape[d] += run.count;
  }
  std::string elements;
  for (const Box& box : SplitByMappings(whole, mappings_)) {
    std::vector<Runs> places;
    const std::vector<Runs> part = Clip(request.selection, box, places);
    if (std::ranges::any_of(part, [](const Runs& runs) { return runs.empty(); })) continue;
    driver_.NoteProgress(0);
    SF_ASSIGN_OR_RETURN(dataset, Open(request));
    SF_RETURN_IF_ERROR(Read(*dataset, part, shape, places, elements, [] {}));
  }
  if (!dataset->element.HasHeapValues()) return elements;

  const std::vector<uint64_t> numbers =
      ElementNumbers(request.selection, Extent(Id(H5Dget_space(dataset->id.get())).get()));
  for (const Member& member : dataset->element.members) {
    if (!member.is_variable()) continue;
    for (const uint64_t offset : ValueOffsets(member)) {
      for (size_t i = 0; i < numbers.size(); ++i) {
        const uint64_t place = numbers[i] * dataset->element.size + offset;
        std::memcpy(&elements[i * dataset->element.size + offset], &place, sizeof(place));
      }
    }
  }
  return elements;
}

absl::StatusOr<std::string> DatasetReader::ReadHeapValues(const HelperRequest& request) {
  SF_ASSIGN_OR_RETURN(const Dataset* dataset, Open(request));
  const Shape extent = Extent(Id(H5Dget_space(dataset->id.get())).get());
  std::vector<std::string> values;
  for (const uint64_t place : request.places) {
    driver_.NoteProgress();
    std::vector<Runs> selection(extent.size());
    for (uint64_t rest = place / dataset->element.size, d = extent.size(); d-- > 0; rest /= extent[d]) {
      selection[d] = {{rest % extent[d], 1}};
    }
    SF_ASSIGN_OR_RETURN(dataset, Open(request));
    std::string element;
    SF_RETURN_IF_ERROR(Read(*dataset, selection, Shape(extent.size(), 1), {}, element, [&] {
      const char* reference = &element[place % dataset->element.size];
      hvl_t value{};
      if (request.unit_size == 0) {
        std::memcpy(&value.p, reference, sizeof(value.p));
        value.len = value.p == nullptr ? 0 : std::strlen(static_cast<const char*>(value.p));
      } else {
        std::memcpy(&value, reference, sizeof(value));
        value.len *= request.unit_size;
      }
      values.emplace_back(value.len == 0 ? "" : static_cast<const char*>(value.p), value.len);
    }));
  }
  return ToWire(values);
}

}  // namespace shardfeed::server::hdf5
