#include "server/storage/gcs/access_tokens.h"

#include <openssl/evp.h>
#include <openssl/pem.h>

#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/json.h"

namespace shardfeed::server {
namespace {

constexpr char kTokenService[] = "https://oauth2.googleapis.com/token";
constexpr char kReadScope[] = "https://www.googleapis.com/auth/devstorage.read_only";
constexpr char kWholeScope[] = "https://www.googleapis.com/auth/cloud-platform";  // Which impersonating needs.

// By RS256. Nothing if the key is not one.
std::optional<std::string> SignedJwt(const std::string& header, const std::string& claims, const std::string& pem) {
  const std::string text = absl::StrCat(absl::WebSafeBase64Escape(header), ".", absl::WebSafeBase64Escape(claims));
  const std::unique_ptr<BIO, decltype(&BIO_free)> file(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                                                       BIO_free);
  const auto no_password = [](char*, int, int, void*) { return 0; };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(file.get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  if (key == nullptr || EVP_PKEY_base_id(key.get()) != EVP_PKEY_RSA) return std::nullopt;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(EVP_PKEY_size(key.get()), '\0');
  size_t size = signature.size();
  if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<uint8_t*>(signature.data()), &size,
                     reinterpret_cast<const uint8_t*>(text.data()), text.size()) != 1) {
    return std::nullopt;
  }
  return absl::StrCat(text, ".", absl::WebSafeBase64Escape(signature));
}

// Trades each kind of credentials for an access token.
class TokenServices {
 public:
  TokenServices(StoreClient& client, std::chrono::seconds retry_for) : client_(client), retry_for_(retry_for) {}

  absl::StatusOr<GoogleGrant> FromFile(const std::string& path, absl::string_view setting) const {
    SF_ASSIGN_OR_RETURN(const std::string text, ReadSettingFile(path, setting));
    simdjson::dom::parser parser;
    const Json file(parser, text);
    const std::string origin = "the credentials in " + Printable(path);
    absl::StatusOr<GoogleGrant> grant = From(file, kReadScope);
    if (!grant.ok()) return About(origin, grant.status());
    grant->origin = origin;
    return grant;
  }

  absl::StatusOr<GoogleGrant> FromInstance() const {
    const std::string address =
        FirstSet({client_.settings().Get("instance_endpoint").value_or(""),
                  "http://" + FirstSet({Variable("GCE_METADATA_HOST"), "metadata.google.internal"})});
    SF_ASSIGN_OR_RETURN(const Url root, ParseEndpoint(address, "remote.instance_endpoint"));
    HttpRequest request = client_.RequestTo(root.Below("/computeMetadata/v1/instance/service-accounts/default/token"));
    request.shuns_proxy = true;
    request.timeout = std::min(request.timeout, kMetadataTimeout);
    request.headers["metadata-flavor"] = "Google";
    const TokenServices briefly(client_, std::min(retry_for_, kMetadataPatience));
    SF_ASSIGN_OR_RETURN(GoogleGrant grant,
                        briefly.Ask({"the instance's metadata", "check that it has a service account"}, request));
    grant.origin = "the instance's service account";
    return grant;
  }

 private:
  using Form = std::vector<std::pair<std::string, std::string>>;

  absl::StatusOr<GoogleGrant> From(const Json& file, const char* scope) const {
    const std::string url = file["service_account_impersonation_url"].Text();
    const Json own = file["type"].Text() == "impersonated_service_account" ? file["source_credentials"] : file;
    SF_ASSIGN_OR_RETURN(const GoogleGrant grant, FromOwn(own, url.empty() ? scope : kWholeScope));
    return url.empty() ? grant : Impersonate(url, file["delegates"], *grant.secret, scope);
  }

  absl::StatusOr<GoogleGrant> FromOwn(const Json& file, const char* scope) const {
    const std::string type = file["type"].Text();
    if (type == "service_account") return FromKey(file, scope);
    if (type == "external_account") return FromFederation(file, scope);
    if (type == "authorized_user") {
      return Post(file["token_uri"], "run `gcloud auth application-default login` again",
                  {{"grant_type", "refresh_token"},
                   {"client_id", file["client_id"].Text()},
                   {"client_secret", file["client_secret"].Text()},
                   {"refresh_token", file["refresh_token"].Text()}});
    }
    return InvalidArgument(type.empty() ? "it is not JSON with a type" : "its type is not supported",
                           "; give a service account's key, or what `gcloud auth application-default login` writes");
  }

  absl::StatusOr<GoogleGrant> FromKey(const Json& file, const char* scope) const {
    constexpr int64_t kLifetime = 3600;
    const int64_t now = absl::ToUnixSeconds(absl::Now());
    const std::optional<std::string> assertion = SignedJwt(
        absl::StrCat(R"({"alg":"RS256","typ":"JWT","kid":)", DoubleQuoted(file["private_key_id"].Text()), "}"),
        absl::StrCat(R"({"iss":)", DoubleQuoted(file["client_email"].Text()), R"(,"scope":")", scope, R"(","aud":")",
                     kTokenService, R"(","iat":)", now, R"(,"exp":)", now + kLifetime, "}"),
        file["private_key"].Text());
    if (!assertion) return InvalidArgument("its private_key is not an RSA key in PEM; download the key again");
    return Post(file["token_uri"], "check that the key has not been deleted, and this host's clock",
                {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"}, {"assertion", *assertion}});
  }

  absl::StatusOr<GoogleGrant> FromFederation(const Json& file, const char* scope) const {
    const Json source = file["credential_source"];
    if (source["file"].Text().empty()) {
      return Unimplemented(
          "its credential_source is not a file, which alone is supported; keep an access token in "
          "remote.bearer_token_file");
    }
    SF_ASSIGN_OR_RETURN(std::string subject, ReadSettingFile(source["file"].Text(), "credential_source"));
    if (simdjson::dom::parser parser; source["format"]["type"].Text() == "json") {
      subject = Json(parser, subject)[source["format"]["subject_token_field_name"].Text().c_str()].Text();
    }
    return Post(file["token_url"], "check the identity pool's provider, and that the token is current",
                {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                 {"audience", file["audience"].Text()},
                 {"scope", scope},
                 {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
                 {"subject_token_type", file["subject_token_type"].Text()},
                 {"subject_token", std::string(absl::StripAsciiWhitespace(subject))}});
  }

  absl::StatusOr<GoogleGrant> Impersonate(const std::string& address, const Json& delegates, const std::string& source,
                                          const char* scope) const {
    SF_ASSIGN_OR_RETURN(Url url, ParseEndpoint(address, "service_account_impersonation_url"));
    HttpRequest request = client_.RequestTo(std::move(url));
    request.method = "POST";
    request.headers["content-type"] = "application/json";
    request.secret_headers["authorization"] = "Bearer " + source;
    const auto append = [](std::string* out, const Json& each) { *out += DoubleQuoted(each.Text()); };
    request.body = absl::StrCat(R"({"scope":[")", scope, R"("],"delegates":[)",
                                absl::StrJoin(delegates.Items(), ",", append), "]}");
    return Ask({"impersonation", "check that the source may create the service account's tokens", GoogleErrorCode},
               request);
  }

  absl::StatusOr<GoogleGrant> Post(const Json& address, const std::string& way_out, const Form& form) const {
    SF_ASSIGN_OR_RETURN(Url url,
                        ParseEndpoint(FirstSet({address.Text(), kTokenService}), "the address of its token service"));
    HttpRequest request = client_.RequestTo(std::move(url));
    request.method = "POST";
    request.body = absl::StrJoin(form, "&", [](std::string* out, const auto& each) {
      absl::StrAppend(out, each.first, "=", PercentEncode(each.second));
    });
    return Ask({"its access token", way_out, GoogleErrorCode}, request);
  }

  absl::StatusOr<GoogleGrant> Ask(const CredentialService& service, const HttpRequest& request) const {
    const absl::Time asked = absl::Now();
    SF_ASSIGN_OR_RETURN(const std::string body, service.Ask(client_.network().client, request, retry_for_));
    simdjson::dom::parser parser;
    const Json answer(parser, body);
    const absl::StatusOr<std::string> token =
        CheckedToken(FirstSet({answer["access_token"].Text(), answer["accessToken"].Text()}), "");
    if (!token.ok()) {
      return FailedPrecondition(service.name, ": ", request.url.origin(), " answers with no token; ", service.way_out);
    }
    GoogleGrant grant{*token};
    if (!absl::ParseTime(absl::RFC3339_full, answer["expireTime"].Text(), &grant.expiry, nullptr)) {
      grant.expiry = asked + absl::Seconds(answer["expires_in"].Count().value_or(3600));
    }
    return grant;
  }

  StoreClient& client_;
  const std::chrono::seconds retry_for_;
};

}  // namespace

absl::StatusOr<GoogleGrant> FindGoogleToken(StoreClient& client, std::chrono::seconds retry_for) {
  const RemoteSettings& settings = client.settings();
  const TokenServices services(client, retry_for);
  if (settings.IsOn("anonymous")) return GoogleGrant{std::nullopt, "anonymous access"};
  SF_ASSIGN_OR_RETURN(std::string token, BearerToken(settings));
  // Its file may be rewritten at any time.
  if (!token.empty()) return GoogleGrant{token, "the dataset's bearer token", absl::Now() + absl::Seconds(2)};
  if (const auto file = settings.Get("credentials_file")) return services.FromFile(*file, "remote.credentials_file");
  if (!settings.Has("endpoint") && !Variable("STORAGE_EMULATOR_HOST").empty()) {
    return GoogleGrant{std::nullopt, "anonymous access, since STORAGE_EMULATOR_HOST is set"};
  }
  if (token = Variable("CLOUDSDK_AUTH_ACCESS_TOKEN"); !token.empty()) {
    SF_ASSIGN_OR_RETURN(token, CheckedToken(token, "CLOUDSDK_AUTH_ACCESS_TOKEN"));
    return GoogleGrant{token, "the token in CLOUDSDK_AUTH_ACCESS_TOKEN"};
  }
  if (const std::string file = Variable("GOOGLE_APPLICATION_CREDENTIALS"); !file.empty()) {
    return services.FromFile(ExpandHome(file), "GOOGLE_APPLICATION_CREDENTIALS");
  }
  const std::string gclouds =
      FirstSet({Variable("CLOUDSDK_CONFIG"), ExpandHome("~/.config/gcloud")}) + "/application_default_credentials.json";
  if (std::error_code ignored; std::filesystem::exists(gclouds, ignored)) {
    return services.FromFile(gclouds, "CLOUDSDK_CONFIG");
  }
  if (AsksForInstanceCredentials(settings)) return services.FromInstance();
  return GoogleGrant{std::nullopt, "anonymous access, since no credentials were found"};
}

std::string GoogleErrorCode(const HttpResponse& refusal) {
  simdjson::dom::parser parser;
  const Json error = Json(parser, refusal.body)["error"];
  const std::vector<Json> details = error["errors"].Items();
  return ShortWordOrNothing(
      FirstSet({details.empty() ? "" : details[0]["reason"].Text(), error["status"].Text(), error.Text()}));
}

}  // namespace shardfeed::server
