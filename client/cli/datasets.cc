#include "client/cli/datasets.h"

#include <iostream>

#include "absl/strings/str_join.h"
#include "client/cli/admin_call.h"
#include "client/replicas/connection.h"
#include "common/status.h"
#include "common/text.h"
#include "shardfeed/v1/admin.grpc.pb.h"

namespace shardfeed {
namespace {

std::string FormatDataset(const v1::Dataset& dataset) {
  const std::string name = Printable(dataset.name());
  if (dataset.state() == v1::Dataset::STATE_INDEXING) {
    return absl::StrCat(
        name, ": being indexed, ", FormatCount(dataset.files_indexed()), " of ", CountOf(dataset.files(), "file"),
        " done", dataset.names_listed() == 0 ? "" : ", " + CountOf(dataset.names_listed(), "name") + " listed", "\n");
  }
  if (!dataset.error().empty()) return absl::StrCat(name, ": failed: ", Printable(dataset.error()), "\n");
  const v1::Schema& schema = dataset.schema();
  std::string out =
      absl::StrCat(name, ": ", CountOf(schema.samples(), "sample"), " in ", CountOf(dataset.files(), "file"), " (",
                   FormatSize(dataset.decoded_bytes()), " decoded), as ", Printable(dataset.layout()), "\n");
  std::vector<std::vector<std::string>> rows;
  for (const v1::FieldSchema& field : schema.fields()) {
    const auto append_size = [](std::string* text, int64_t size) { *text += size < 0 ? "ragged" : absl::StrCat(size); };
    rows.push_back({Printable(field.name()), Printable(field.dtype()),
                    absl::StrCat("[", absl::StrJoin(field.shape(), ", ", append_size), "]")});
  }
  out += FormatTable(rows, "  ");
  for (const v1::SourceSchema& source : schema.sources()) {
    absl::StrAppend(&out, "  source ", Quoted(source.name()), ": ", CountOf(source.samples(), "sample"),
                    ", with ids from ", source.first_id(), "\n");
  }
  for (const auto& [revision, commit] : dataset.revisions()) {
    absl::StrAppend(&out, "  ", Printable(revision), " is at ", Printable(commit), "\n");
  }
  if (!dataset.reload_error().empty()) {
    absl::StrAppend(&out, "  not reloaded: ", Printable(dataset.reload_error()), "\n");
  }
  for (const std::string& text : dataset.warnings()) absl::StrAppend(&out, "  warning: ", Printable(text), "\n");
  if (!schema.subsets().empty()) {
    absl::StrAppend(&out, "  subsets: ", Printable(absl::StrJoin(schema.subsets(), ", ")), "\n");
  }
  return out;
}

}  // namespace

absl::Status PrintDatasets(const ClientOptions& options) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Connection::Create(options));
  v1::ListDatasetsResponse response;
  SF_RETURN_IF_ERROR(CallAdmin(*connection, &v1::Admin::Stub::ListDatasets, v1::ListDatasetsRequest(), response));
  for (const v1::Dataset& dataset : response.datasets()) std::cout << FormatDataset(dataset);
  return absl::OkStatus();
}

}  // namespace shardfeed
