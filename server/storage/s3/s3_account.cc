#include "server/storage/s3/s3_account.h"

#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/s3/key_chain.h"

namespace shardfeed::server {
namespace {

constexpr std::chrono::seconds kProfileInterval(1);

bool IsHostLabel(absl::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](char letter) {
    return absl::ascii_islower(letter) || absl::ascii_isdigit(letter) || letter == '-';
  });
}

}  // namespace

absl::Status S3Account::ReadProfileIfDue() {
  if (profile_ && Clock::now() < next_profile_read_) return absl::OkStatus();
  next_profile_read_ = Clock::now() + kProfileInterval;
  absl::StatusOr<AwsProfile> read = ReadAwsProfile(settings_.Get("profile"), "remote.profile");
  // A file that is just being rewritten is no reason to fail.
  if (!read.ok() || (profile_ && read->settings.empty())) return profile_ ? absl::OkStatus() : read.status();
  if (profile_ && profile_->settings != read->settings) keys_.Outdate();
  profile_ = *std::move(read);
  return absl::OkStatus();
}

absl::StatusOr<AwsGrant> S3Account::FindKeys(std::chrono::seconds retry_for) const {
  return FindAwsKeys({client_, *profile_, retry_for});
}

std::string S3Account::ConfiguredEndpoint() const {
  return FirstSet({settings_.Get("endpoint").value_or(""), profile_->Endpoint("s3")});
}

absl::StatusOr<std::string> S3Account::Endpoint() {
  std::lock_guard lock(mutex_);
  SF_RETURN_IF_ERROR(ReadProfileIfDue());
  return ConfiguredEndpoint();
}

absl::StatusOr<S3Account::Signer> S3Account::Address(HttpRequest& request) {
  const std::string bucket = request.url.authority;
  if (bucket.ends_with("--x-s3")) {
    return Unimplemented(
        "it is a directory bucket of S3 Express, which is not supported; copy the files to a general purpose bucket");
  }
  std::unique_lock lock(mutex_);
  SF_RETURN_IF_ERROR(ReadProfileIfDue());
  const std::string region = regions_.contains(bucket) ? regions_[bucket] : profile_->Region(settings_);
  if (!IsHostLabel(region)) return InvalidArgument(Quoted(region), " is not a region; write it like us-east-1");
  SF_ASSIGN_OR_RETURN(AwsGrant grant, keys_.Get(std::bind_front(&S3Account::FindKeys, this)));
  const std::string endpoint = ConfiguredEndpoint();
  const std::string style = profile_->Get("s3.addressing_style");
  request.ca_file = profile_->CaFile(settings_);
  lock.unlock();

  SF_ASSIGN_OR_RETURN(const Url store,
                      ParseEndpoint(FirstSet({endpoint, AwsUrl("s3", region)}), "remote.endpoint or AWS_ENDPOINT_URL"));
  // A bucket with a dot in it would not match AWS's certificates.
  const bool in_path = settings_.Has("path_style")
                           ? settings_.IsOn("path_style")
                           : style == "path" || (style != "virtual" && (!endpoint.empty() || !IsHostLabel(bucket)));
  Url url = store.WithPath(store.path).Below(absl::StrCat(in_path ? "/" + bucket : "", request.url.sent_path));
  if (!in_path) url.authority = absl::StrCat(bucket, ".", url.authority);
  url.query = request.url.query;
  request.url = std::move(url);
  if (settings_.IsOn("requester_pays")) request.headers["x-amz-request-payer"] = "requester";
  if (grant.secret) SignForAws(*grant.secret, "s3", region, absl::Now(), request);
  return Signer{std::move(grant), region};
}

bool S3Account::Reconsider(const std::string& bucket, const Signer& signer, const HttpResponse& refusal) {
  std::lock_guard lock(mutex_);
  if (const std::string region = FirstSet({refusal.Header("x-amz-bucket-region"), AwsErrorWord(refusal, "Region")});
      IsHostLabel(region) && region != signer.region) {
    regions_[bucket] = region;
    return true;
  }
  if (refusal.status != 400 && refusal.status != 401 && refusal.status != 403) return false;
  next_profile_read_ = {};
  return ReadProfileIfDue().ok() && keys_.Replace(signer.grant, std::bind_front(&S3Account::FindKeys, this));
}

}  // namespace shardfeed::server
