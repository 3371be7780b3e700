#include "server/storage/remote/store.h"

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

absl::Status Store::CheckWhole(const HttpResponse& page) {
  return page.status == 200 && !page.is_cut ? absl::OkStatus() : absl::UnavailableError("a listing is not whole");
}

absl::Status Store::Refusal(const Url& subject, const HttpResponse& response, const Advice& advice) {
  const std::string name = Printable(subject.name());
  const std::string answer = absl::StrCat("(HTTP ", response.status, advice.code.empty() ? "" : " ", advice.code, ")");
  if (response.status == 404 || response.status == 410) {
    return NotFound(name, ": it does not exist ", answer, "; check ", advice.if_missing);
  }
  if (response.status == 401 || response.status == 403 || advice.is_denial) {
    return absl::PermissionDeniedError(absl::StrCat(name, ": access is denied ", answer, advice.if_denied));
  }
  return FailedPrecondition(name, ": the server refuses the request ", answer, "; check ", advice.otherwise);
}

}  // namespace shardfeed::server
