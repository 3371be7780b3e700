#ifndef SHARDFEED_SERVER_FORMAT_PARQUET_PARQUET_FORMAT_H_
#define SHARDFEED_SERVER_FORMAT_PARQUET_PARQUET_FORMAT_H_

#include "server/format/format.h"

namespace shardfeed::server {

const Format& ParquetFormat();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_PARQUET_PARQUET_FORMAT_H_
