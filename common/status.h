// Helpers for absl::Status, the one error type. A message names the thing, the cause and the way out.
#ifndef SHARDFEED_COMMON_STATUS_H_
#define SHARDFEED_COMMON_STATUS_H_

#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define SF_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status sf_status = (expression); !sf_status.ok()) return sf_status; \
  } while (false)

#define SF_JOIN_TOKENS(a, b) a##b
#define SF_JOIN(a, b) SF_JOIN_TOKENS(a, b)

// Several statements, so it needs braces under an `if` or a loop.
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SF_ASSIGN_OR_RETURN(target, expression)                                         \
  auto SF_JOIN(sf_result, __LINE__) = (expression);                                     \
  if (!SF_JOIN(sf_result, __LINE__).ok()) return SF_JOIN(sf_result, __LINE__).status(); \
  target = *std::move(SF_JOIN(sf_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace shardfeed {

// The request or a setting is wrong, whatever the data.
template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The request and the data, or two requests, do not go together.
template <typename... Parts>
absl::Status FailedPrecondition(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status NotFound(const Parts&... parts) {
  return absl::NotFoundError(absl::StrCat(parts...));
}

// Stored bytes are damaged or missing.
template <typename... Parts>
absl::Status DataLoss(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status ResourceExhausted(const Parts&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}

// The data is sound, but of a kind that is not served.
template <typename... Parts>
absl::Status Unimplemented(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// Puts "`subject`: " before an error's message.
inline absl::Status About(absl::string_view subject, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status longer(status.code(), absl::StrCat(subject, ": ", status.message()));
  status.ForEachPayload([&](absl::string_view name, const absl::Cord& payload) { longer.SetPayload(name, payload); });
  return longer;
}

// strerror, safe on any thread.
inline std::string ErrnoText(int error) { return std::generic_category().message(error); }

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_STATUS_H_
