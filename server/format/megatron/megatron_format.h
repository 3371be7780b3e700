#ifndef SHARDFEED_SERVER_FORMAT_MEGATRON_MEGATRON_FORMAT_H_
#define SHARDFEED_SERVER_FORMAT_MEGATRON_MEGATRON_FORMAT_H_

#include "server/format/format.h"

namespace shardfeed::server {

// Megatron's and fairseq's pairs of an .idx and a .bin file.
const Format& MegatronFormat();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_MEGATRON_MEGATRON_FORMAT_H_
