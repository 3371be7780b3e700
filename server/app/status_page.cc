#include "server/app/status_page.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "page_files.h"
#include "proto/json.h"
#include "server/rpc/status.h"

namespace shardfeed::server {
namespace {

std::string JsonOf(const google::protobuf::Message& message) {
  return ToJson(message, JsonKeys::kCamelCase).value_or("{}");
}

}  // namespace

bool IsOfStatusPage(const std::string& path) { return path == "/" || path == "/page.js" || path == "/page.json"; }

HttpPort::Answer AnswerStatusPage(const std::string& path, const Caller& caller, const Feed& feed, const Load& load,
                                  const JobLog& log) {
  if (path == "/") return {200, kPageHtml, "text/html; charset=utf-8"};
  if (path == "/page.js") return {200, kPageScript, "text/javascript; charset=utf-8"};
  const v1::GetStatusResponse status = StatusFor(feed, load, caller, {}).value_or(v1::GetStatusResponse());
  v1::ListDatasetsResponse datasets = DatasetsFor(feed, caller.sees_all_jobs ? Caller() : caller);
  for (v1::Dataset& dataset : *datasets.mutable_datasets()) {  // The metrics tell as much of the others.
    v1::Dataset shown;
    shown.set_name(dataset.name());
    shown.set_state(dataset.state());
    if (!caller.MayRead(dataset.name())) dataset = shown;
    if (dataset.has_schema()) dataset.mutable_schema()->clear_fields();
  }
  const auto append_rates = [&](std::string* out, const v1::Job& job) {
    absl::StrAppend(out, "[", absl::StrJoin(log.RatesOf(job), ","), "]");
  };
  return {
      200,
      absl::StrCat(R"({"status":)", JsonOf(status), R"(,"catalog":)", JsonOf(datasets), R"(,"rates":[)",
                   absl::StrJoin(status.jobs(), ",", append_rates), R"(],"interval":)", JobLog::kInterval.count(), "}"),
      "application/json"};
}

}  // namespace shardfeed::server
