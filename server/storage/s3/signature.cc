#include "server/storage/s3/signature.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace shardfeed::server {
namespace {

const uint8_t* Bytes(absl::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }

std::string HexDigest(absl::string_view text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(Bytes(text), text.size(), reinterpret_cast<uint8_t*>(digest.data()));
  return absl::BytesToHexString(digest);
}

std::string Hmac(absl::string_view key, absl::string_view text) {
  std::string code(SHA256_DIGEST_LENGTH, '\0');
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Bytes(text), text.size(),
       reinterpret_cast<uint8_t*>(code.data()), nullptr);
  return code;
}

}  // namespace

void SignForAws(const AwsKeys& keys, absl::string_view service, const std::string& region, absl::Time now,
                HttpRequest& request) {
  const std::string time = absl::FormatTime("%Y%m%dT%H%M%SZ", now, absl::UTCTimeZone());
  const std::string body = HexDigest(request.body);
  request.is_signed = true;
  Headers& added = request.secret_headers;
  added = {{"host", request.url.authority}, {"x-amz-content-sha256", body}, {"x-amz-date", time}};
  if (!keys.session_token.empty()) added["x-amz-security-token"] = keys.session_token;

  Headers covered = added;
  covered.insert(request.headers.begin(), request.headers.end());
  std::string canonical = absl::StrCat(request.method, "\n", request.url.sent_path, "\n", request.url.query, "\n");
  std::vector<absl::string_view> names;
  for (const auto& [name, value] : covered) {
    absl::StrAppend(&canonical, name, ":", value, "\n");
    names.emplace_back(name);
  }
  const std::string name_list = absl::StrJoin(names, ";");
  absl::StrAppend(&canonical, "\n", name_list, "\n", body);

  const std::string scope = absl::StrCat(time.substr(0, 8), "/", region, "/", service, "/aws4_request");
  std::string key = "AWS4" + keys.secret;
  for (const absl::string_view part : absl::StrSplit(scope, '/')) key = Hmac(key, part);
  const std::string signature =
      Hmac(key, absl::StrCat("AWS4-HMAC-SHA256\n", time, "\n", scope, "\n", HexDigest(canonical)));
  added["authorization"] = absl::StrCat("AWS4-HMAC-SHA256 Credential=", keys.id, "/", scope,
                                        ",SignedHeaders=", name_list, ",Signature=", absl::BytesToHexString(signature));
}

}  // namespace shardfeed::server
