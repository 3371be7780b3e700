#include "server/storage/remote/store.h"

#include "absl/strings/numbers.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {

absl::StatusOr<ObjectInfo> Store::Stat(const Url& url, const std::function<bool()>& is_wanted) {
  const auto accept = [](const HttpResponse&) { return absl::OkStatus(); };
  // A signed URL is good for one method, and some servers know no HEAD. A GET's refusal also says more.
  if (url.query.empty()) {
    const absl::StatusOr<HttpResponse> head = client_.Send(url, {.method = "HEAD", .url = url}, accept, is_wanted);
    if (head.ok() && InfoOf(*head).size) return InfoOf(*head);
    if (!head.ok() && !StoreClient::IsRefusal(head.status())) return head.status();
  }
  const HttpRequest first_byte{.url = url, .headers = {{"range", "bytes=0-0"}}, .body_limit = 1};
  SF_ASSIGN_OR_RETURN(const HttpResponse response, client_.Send(url, first_byte, accept, is_wanted));
  ObjectInfo info = InfoOf(response);
  if (response.status == 416) info.size = 0;
  return info;
}

void Store::Tie(HttpRequest& request, const ObjectInfo& info) const {
  if (!info.etag.empty() && !info.etag_is_weak) request.headers["if-match"] = absl::StrCat("\"", info.etag, "\"");
}

ObjectInfo Store::InfoOf(const HttpResponse& response) const {
  ObjectInfo info{.modified = response.Header("last-modified"), .is_redirected = response.was_redirected};
  const std::string range = response.Header("content-range");  // "bytes FIRST-LAST/SIZE", or "bytes */SIZE".
  if (uint64_t size = 0; absl::SimpleAtoi(
          response.status == 200 ? response.Header("content-length") : range.substr(range.rfind('/') + 1), &size)) {
    info.size = size;
  }
  info.SetEtag(response.Header("etag"));
  info.SetEncoding(response.Header("content-encoding"));
  return info;
}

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
