#ifndef SHARDFEED_SERVER_BASE_DAMAGE_H_
#define SHARDFEED_SERVER_BASE_DAMAGE_H_

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace shardfeed::server {

inline constexpr char kLastsMark[] = "shardfeed/lasts";

// For an error whose code would tell otherwise.
inline absl::Status MarkLasting(absl::Status status, bool lasts = true) {
  status.SetPayload(kLastsMark, absl::Cord(lasts ? "yes" : "no"));
  return status;
}

// Whether the fault lies in the data, and not in a store, the daemon or the request.
inline bool IsLastingDamage(const absl::Status& status) {
  if (const auto mark = status.GetPayload(kLastsMark)) return *mark == "yes";
  return absl::IsDataLoss(status) || absl::IsOutOfRange(status);
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_DAMAGE_H_
