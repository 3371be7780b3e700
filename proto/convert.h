// Between messages and the types that both sides work with.
#ifndef SHARDFEED_PROTO_CONVERT_H_
#define SHARDFEED_PROTO_CONVERT_H_

#include <optional>

#include "absl/status/statusor.h"
#include "shardfeed/order.h"
#include "shardfeed/schema.h"
#include "shardfeed/v1/order.pb.h"
#include "shardfeed/v1/schema.pb.h"
#include "shardfeed/v1/view.pb.h"
#include "shardfeed/view.h"

namespace shardfeed {

// The trailing metadata key that marks an error as the daemon's own.
inline constexpr char kRefusedKey[] = "shardfeed-refused";

inline constexpr char kAuthorizationKey[] = "authorization";
inline constexpr int kLargestRequest = 4 << 20;

// The value of a message's optional field.
#define SF_OPTIONAL(message, field) ((message).has_##field() ? std::optional((message).field()) : std::nullopt)

v1::Shuffle ToProto(Shuffle shuffle);
absl::StatusOr<std::optional<Shuffle>> FromProto(v1::Shuffle shuffle);

v1::Tail ToProto(Tail tail);
absl::StatusOr<Tail> FromProto(v1::Tail tail);

v1::View ToProto(const View& view);
absl::StatusOr<View> FromProto(const v1::View& message);

v1::Schema ToProto(const Schema& schema);
absl::StatusOr<Schema> FromProto(const v1::Schema& message);

// Fails with a list of the types.
absl::StatusOr<DType> ParseDType(absl::string_view name);

}  // namespace shardfeed

#endif  // SHARDFEED_PROTO_CONVERT_H_
