#ifndef SHARDFEED_SERVER_DATASET_FIELD_FIELD_CONTEXT_H_
#define SHARDFEED_SERVER_DATASET_FIELD_FIELD_CONTEXT_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/convention/site.h"
#include "server/dataset/dataset_config.h"
#include "server/format/objects.h"

namespace shardfeed::server {

// What the fields of one dataset share while they are built.
struct FieldContext {
  FileSet& set;
  const DatasetConfig& dataset;
  uint64_t attribute_room = 256 << 10;  // As for ReadAttributes, so that many datasets' schemas fit in one message.
  bool has_met_stand_in = false;  // A convention has put another array, or none, in the place of one that was named.
  std::map<const Array*, Pick> picks;                        // By the array of coordinates.
  std::set<std::string> dimensions;                          // The names that have been met, if any are selected.
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> hashes;  // Of coordinates, by their identities and numbers.
};

// One field's place in each object.
struct FieldSites {
  // Nothing for an attribute, or where the object has no such array.
  std::optional<Site> At(size_t object) const;

  const FieldContext& context;
  const std::vector<Object>& objects;
  std::string path;
  bool is_attribute = false;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_FIELD_CONTEXT_H_
