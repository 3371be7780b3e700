#ifndef SHARDFEED_SERVER_STORAGE_URL_H_
#define SHARDFEED_SERVER_STORAGE_URL_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardfeed::server {

// Whether the text starts with a scheme and "://".
bool IsUrl(absl::string_view text);

// An address in one of the stores. Only name() and origin() may be shown to anybody.
struct Url {
  std::string scheme;     // In lower case.
  std::string login;      // "USER:PASSWORD", decoded.
  std::string authority;  // The bucket, or the host and perhaps a port.
  std::string path;       // As it would be on a disk. It starts with '/'.
  std::string sent_path;  // Encoded.
  std::string query;      // Encoded.

  // Whether it names a key in a bucket, and not something on the web.
  bool is_bucket() const { return scheme != "http" && scheme != "https"; }
  bool is_loopback() const;
  std::string origin() const { return scheme + "://" + authority; }
  std::string name() const { return origin() + path; }

  // What a request is sent to.
  std::string Target() const { return origin() + sent_path + (query.empty() ? "" : "?") + query; }

  // The same place and login, with another path and no query.
  Url WithPath(const std::string& other) const;

  // With more after its path, which is encoded already and starts with '/'.
  Url Below(absl::string_view encoded) const;
};

// The start of a file's name that tells its server or bucket. Empty for a path.
std::string OriginOf(absl::string_view name);

// The text as it was typed, but for an HTTP URL's login and query.
std::string WithoutSecrets(absl::string_view text);

// A key in a bucket is taken letter by letter, and an HTTP path may be percent-encoded or not. Errors show no secret.
absl::StatusOr<Url> ParseUrl(absl::string_view text);

// A service's address on the web, with no login or query. `setting` is what the error says to correct.
absl::StatusOr<Url> ParseEndpoint(absl::string_view text, absl::string_view setting);

// Where a link or a redirect leads from `base`. The login stays only within one origin.
absl::StatusOr<Url> ResolveLink(const Url& base, absl::string_view link);

// Encodes all but letters, digits, "-._~" and whatever is in `kept`.
std::string PercentEncode(absl::string_view text, absl::string_view kept = "");
std::string PercentDecode(absl::string_view text);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_URL_H_
