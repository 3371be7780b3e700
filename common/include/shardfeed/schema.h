// What a dataset holds.
#ifndef SHARDFEED_SCHEMA_H_
#define SHARDFEED_SCHEMA_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardfeed/dtype.h"

namespace shardfeed {

// An HDF5 attribute. Its values are in C order, in whichever list suits its type.
struct Attribute {
  std::string name;
  std::vector<uint64_t> shape;
  std::vector<int64_t> integers;
  std::vector<double> floats;  // Complex numbers take two each.
  std::vector<std::string> strings;
};

struct FieldSchema {
  std::string name;
  DType dtype = DType::kUint8;
  std::vector<std::optional<uint64_t>> shape;  // Of one sample. A ragged dimension has no size.
  std::vector<Attribute> attributes;           // Of the field's first array.
};

// One of a mixture's datasets.
struct SourceSchema {
  std::string name;
  uint64_t first_id = 0;  // A sample's id in the mixture is this plus its id in the source.
  uint64_t samples = 0;
};

struct Schema {
  uint64_t samples = 0;
  std::vector<FieldSchema> fields;
  std::vector<std::string> subsets;
  std::vector<Attribute> attributes;  // Of the first file.
  std::vector<SourceSchema> sources;  // Of a mixture, by name.
};

}  // namespace shardfeed

#endif  // SHARDFEED_SCHEMA_H_
