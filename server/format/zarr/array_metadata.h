#ifndef SHARDFEED_SERVER_FORMAT_ZARR_ARRAY_METADATA_H_
#define SHARDFEED_SERVER_FORMAT_ZARR_ARRAY_METADATA_H_

#include <string>
#include <vector>

#include "server/format/zarr/chunks.h"
#include "server/format/zarr/hierarchy.h"

namespace shardfeed::server {

struct ArrayMetadata {
  // Errors give the cause and the way out.
  static absl::StatusOr<ArrayMetadata> Of(const ZarrNode& node, const std::string& path);

  Type type;
  ChunkLayout layout;
};

// An attribute as an array. What is no list of numbers or of strings is its JSON.
struct ZarrAttribute {
  std::string name;
  DType dtype = DType::kString;
  Shape shape;
  std::vector<std::string> values;  // The bytes of each.
};

// An array's dimensions and its mark for missing values are among them, as xarray names them in version 2.
std::vector<ZarrAttribute> AttributesOf(const ZarrNode& node);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ZARR_ARRAY_METADATA_H_
