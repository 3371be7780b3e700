// From a field's texts to its ids.
#ifndef SHARDFEED_SERVER_BATCH_ENCODING_H_
#define SHARDFEED_SERVER_BATCH_ENCODING_H_

#include <span>

#include "absl/status/statusor.h"
#include "server/base/thread_pool.h"
#include "server/batch/batch_room.h"
#include "server/batch/field_values.h"
#include "server/transform/encoder.h"
#include "server/view/view.h"

namespace shardfeed::server {

// About how much text an encoder is given at once.
inline constexpr uint64_t kTextAtOnce = 512 << 10;

// Keeps what the field's slice and truncation take of each row. Much text is shared among the threads.
absl::StatusOr<IdRows> EncodeTexts(ThreadPool& threads, BatchRoom& room, const ViewField& field,
                                   std::span<const absl::string_view> texts);

// The error for one of those rows' faults. It is lasting damage.
absl::Status EncodingFault(const ViewField& field, uint64_t id, absl::string_view fault);

absl::StatusOr<FieldValues> ValuesOfIds(BatchRoom& room, const ViewField& field,
                                        std::span<const std::span<const int32_t>> rows);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_ENCODING_H_
