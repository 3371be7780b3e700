#ifndef SHARDFEED_SERVER_CONVENTION_LABEL_NAMES_H_
#define SHARDFEED_SERVER_CONVENTION_LABEL_NAMES_H_

#include <optional>

#include "server/format/column_reads.h"

namespace shardfeed::server {

// The array that names the classes or the columns of the one at `path`, as AnnData, 10x and pandas keep it.
std::optional<Column> FindLabels(FileSet& set, Node object, absl::string_view path);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_LABEL_NAMES_H_
