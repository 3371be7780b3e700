#ifndef SHARDFEED_SERVER_FORMAT_HDF5_ARRAY_INDEXER_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_ARRAY_INDEXER_H_

#include <cstdint>
#include <string>
#include <unordered_map>

#include "absl/status/status.h"
#include "server/format/array/array_index.h"
#include "server/format/hdf5/driver.h"
#include "server/format/hdf5/types.h"

namespace shardfeed::server::hdf5 {

// Adds datasets and attributes to an index. One that can't be read is added with its problem.
class ArrayIndexer {
 public:
  // `index` already has the file's sizes.
  ArrayIndexer(Driver& driver, uint64_t file_size, ArrayIndex& index)
      : driver_(driver), file_size_(file_size), index_(index) {}

  // Each returns the array's number.
  uint32_t AddDataset(hid_t dataset, uint64_t object_address);
  uint32_t AddAttribute(hid_t attribute);
  uint32_t AddProblem(const std::string& problem);

 private:
  struct Draft;

  uint32_t Add(Draft& draft, const absl::Status& status);
  absl::Status DescribeShapeAndType(Draft& draft);
  absl::Status LocateDataset(Draft& draft);
  absl::Status LocateContiguous(Draft& draft);
  absl::Status LocateChunks(Draft& draft, hid_t properties);
  absl::Status LocateExternal(Draft& draft, hid_t properties);
  absl::Status LocateSources(Draft& draft, hid_t properties);
  absl::Status ReadAttribute(Draft& draft);
  void KeepInline(Draft& draft, const std::string& bytes);
  static void LeaveToHelper(Draft& draft, std::string reason);
  static void DescribeFill(Draft& draft, hid_t properties);

  Driver& driver_;
  const uint64_t file_size_;
  ArrayIndex& index_;
  std::unordered_map<std::string, uint32_t> encoding_numbers_;
};

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_ARRAY_INDEXER_H_
