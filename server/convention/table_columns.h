#ifndef SHARDFEED_SERVER_CONVENTION_TABLE_COLUMNS_H_
#define SHARDFEED_SERVER_CONVENTION_TABLE_COLUMNS_H_

#include <span>
#include <string>
#include <vector>

#include "server/format/shard.h"

namespace shardfeed::server {

// The columns of files that are tables, each once, in the files' order.
std::vector<std::string> TableColumns(std::span<const Shard* const> files);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_TABLE_COLUMNS_H_
