#ifndef SHARDFEED_SERVER_CATALOG_PACKING_H_
#define SHARDFEED_SERVER_CATALOG_PACKING_H_

#include "server/catalog/field.h"

namespace shardfeed::server {

// Sets what a field knows of packing, from its arrays' scale_factor, add_offset, _FillValue and missing_value.
void ReadPackings(FileSet& set, Field& field);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CATALOG_PACKING_H_
