#include "server/storage/s3/s3_store.h"

#include <pugixml.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/storage/remote/store_client.h"
#include "server/storage/s3/s3_account.h"
#include "server/storage/s3/temporary_keys.h"

namespace shardfeed::server {
namespace {

std::string AdviceOnDenial(const std::string& code, const AwsGrant& grant) {
  const std::string with = absl::StrCat(" with ", grant.origin, "; ");
  if (!grant.secret) {
    return absl::StrCat(with, "for this machine's role ", kHowToUseInstance,
                        ", or else set remote.profile, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  if (code == "RequestTimeTooSkewed") return with + "set this host's clock";
  if (code == "SignatureDoesNotMatch") return with + "check the secret key";
  if (code == "InvalidAccessKeyId" || absl::StrContains(code, "Token")) {
    return with + "check that the key and its session token are current, and are for this endpoint";
  }
  return with +
         "check that it is allowed s3:GetObject, and s3:ListBucket for folders and globs, or if the bucket charges its "
         "readers set remote.requester_pays";
}

class S3Store : public Store {
 public:
  explicit S3Store(StoreClient& client) : Store(client), account_(client) {}

  std::unique_ptr<Call> Begin() override { return std::make_unique<S3Call>(account_); }

  absl::StatusOr<std::string> Realm(const Url& /*url*/) override {
    SF_ASSIGN_OR_RETURN(const std::string endpoint, account_.Endpoint());
    return absl::StrCat(StableHash().AddText(endpoint).value());
  }

  absl::StatusOr<ListingPage> ListPage(const ListingRequest& listing, const std::string& token) override {
    const std::string prefix = listing.folder.path.substr(1);
    HttpRequest request{.url = listing.folder.WithPath("/"), .body_limit = kLargestListing};
    request.url.query = absl::StrCat(token.empty() ? "" : "continuation-token=" + PercentEncode(token) + "&",
                                     listing.at_any_depth ? "" : "delimiter=%2F&",
                                     "encoding-type=url&list-type=2&prefix=", PercentEncode(prefix + listing.start));
    SF_ASSIGN_OR_RETURN(const HttpResponse response, client_.Send(listing.folder, request, CheckWhole));
    pugi::xml_document document;
    const bool is_xml = document.load_buffer(response.body.data(), response.body.size());
    const pugi::xml_node result = document.child("ListBucketResult");
    const bool is_truncated = result.child("IsTruncated").text().as_bool();
    ListingPage page{{}, is_truncated ? result.child_value("NextContinuationToken") : ""};
    if (!is_xml || result.empty() || (is_truncated && page.next.empty())) {
      return FailedPrecondition(Printable(listing.folder.name()),
                                ": the server's answer is not a page of an S3 listing; check ",
                                "remote.endpoint, or name the files in 'files_from'");
    }
    const bool is_encoded = result.child_value("EncodingType") == absl::string_view("url");
    const auto name_in = [&](const pugi::xml_node& node, const char* child) {
      std::string key = node.child_value(child);
      if (is_encoded) key = PercentDecode(absl::StrReplaceAll(key, {{"+", " "}}));
      return key.starts_with(prefix) ? key.substr(prefix.size()) : "";
    };
    for (const pugi::xml_node& object : result.children("Contents")) {
      const std::string name = name_in(object, "Key");
      if (name.empty() || name.ends_with('/')) continue;  // It only marks a folder.
      ObjectInfo& info = page.files[name].emplace(ObjectInfo{object.child("Size").text().as_ullong()});
      info.SetEtag(object.child_value("ETag"));
    }
    for (const pugi::xml_node& common : result.children("CommonPrefixes")) {
      const std::string name = name_in(common, "Prefix");
      if (name.size() > 1) page.folders.insert(name.substr(0, name.size() - 1));
    }
    return page;
  }

 private:
  class S3Call : public Call {
   public:
    explicit S3Call(S3Account& account) : account_(account) {}

    absl::Status Authorize(HttpRequest& request) override {
      SF_ASSIGN_OR_RETURN(signer_, account_.Address(request));
      return absl::OkStatus();
    }

    bool Reconsider(const HttpRequest& request, const HttpResponse& refusal) override {
      constexpr int kMostSecondThoughts = 2;  // One for the region, and one for the keys.
      if (second_thoughts_ == kMostSecondThoughts || !account_.Reconsider(request.url.authority, signer_, refusal)) {
        return false;
      }
      ++second_thoughts_;
      return true;
    }

    absl::Status Explain(const Url& subject, const HttpResponse& refusal) const override {
      const std::string code = AwsErrorCode(refusal);
      if (code == "RequestTimeout") return absl::UnavailableError(code);
      return Refusal(
          subject, refusal,
          {code, code == "NoSuchBucket" ? "the bucket's name and the endpoint" : "the key, the bucket and the endpoint",
           AdviceOnDenial(code, signer_.grant), "remote.region, remote.endpoint and remote.path_style",
           absl::StrContains(code, "Token")});
    }

   private:
    S3Account& account_;
    S3Account::Signer signer_;
    int second_thoughts_ = 0;
  };

  S3Account account_;
};

absl::Status CheckS3Keys(const RemoteSettings& settings) {
  const bool has_key = settings.Has("access_key_id");
  if (has_key != settings.Has("secret_access_key") || (settings.Has("session_token") && !has_key)) {
    return InvalidArgument("it has only part of a key; set both 'access_key_id' and 'secret_access_key'");
  }
  if (settings.IsOn("anonymous") && (has_key || settings.Has("profile"))) {
    return InvalidArgument("it is anonymous, but has a key or a profile; keep one");
  }
  return absl::OkStatus();
}

}  // namespace

StoreKind S3Kind() {
  using enum StoreKey::Kind;
  return {{"s3"},
          MakeStore<S3Store>,
          {kEndpointKey,
           {"region"},
           {"path_style", kSwitch},
           {"profile"},
           {"access_key_id"},
           {"secret_access_key"},
           {"session_token"},
           kAnonymousKey,
           {"requester_pays", kSwitch},
           kInstanceCredentialsKey,
           kInstanceEndpointKey},
          CheckS3Keys};
}

}  // namespace shardfeed::server
