#ifndef SHARDFEED_SERVER_FORMAT_HDF5_DATASET_READER_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_DATASET_READER_H_

#include <cstdint>
#include <map>
#include <string>
#include <tuple>

#include "absl/status/statusor.h"
#include "server/format/hdf5/driver.h"
#include "server/format/hdf5/types.h"
#include "server/format/hdf5/virtual_parts.h"
#include "server/format/helper_protocol.h"

namespace shardfeed::server::hdf5 {

// Reads through libhdf5 what the daemon can't decode. It keeps some datasets open between requests.
class DatasetReader {
 public:
  explicit DatasetReader(Driver& driver) : driver_(driver) {}

  // Each returns the body of the reply.
  absl::StatusOr<std::string> ReadElements(const HelperRequest& request);
  absl::StatusOr<std::string> ReadHeapValues(const HelperRequest& request);

  void CloseAll();

 private:
  struct Dataset {
    Id file;
    Id id;
    Id memory_type;
    ElementType element;
  };

  absl::StatusOr<const Dataset*> Open(const HelperRequest& request);

  // Into `places` among elements of that shape, or with none into all. `use` runs before their variable-length values
  // are freed.
  template <typename Use>
  absl::Status Read(const Dataset& dataset, const std::vector<Runs>& selection, const Shape& shape,
                    const std::vector<Runs>& places, std::string& elements, Use use);

  Driver& driver_;
  std::map<std::string, std::string> versions_;
  std::map<std::pair<std::string, uint64_t>, Dataset> open_;
  std::tuple<std::string, std::string, uint64_t> mapped_name_;  // The file, version and object of the last read.
  std::vector<Id> mappings_;
};

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_DATASET_READER_H_
