#include "server/inspection/summary.h"

#include "common/status.h"
#include "common/text.h"
#include "server/plan/epoch_order.h"
#include "server/view/view.h"

namespace shardfeed::server {

absl::StatusOr<DatasetSummary> Summarize(const std::shared_ptr<const Dataset>& dataset) {
  View served;
  for (const Field& field : dataset->fields()) served.fields.push_back(field.name);
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ResolvedView> view, ResolvedView::Resolve(dataset, served));
  const SampleSet& samples = view->samples();
  DatasetSummary summary{absl::StrCat(CountOf(samples.size(), "sample"), " in ", CountOf(dataset->file_count(), "file"),
                                      " (", FormatSize(dataset->decoded_bytes()), " decoded), as ",
                                      LayoutName(*dataset->config().layout))};
  for (const auto& [name, revision] : dataset->revisions()) {
    absl::StrAppend(&summary.line, ", with ", Printable(name), " at ", revision);
  }
  const OrderSpec spec{{0, samples.size()}, 0, dataset->config().shuffle.Normalized()};
  summary.warning =
      PoorMixingWarning(spec, Blocks(samples.layout().segments(), spec.range, spec.settings.shuffle_bytes));
  if (const std::vector<Dataset::Withheld>& withheld = dataset->withheld(); !withheld.empty()) {
    std::vector<std::string> names(withheld.size());
    std::transform(withheld.begin(), withheld.end(), names.begin(), std::mem_fn(&Dataset::Withheld::name));
    summary.warning = absl::StrCat(summary.warning ? *summary.warning + ". Also, " : "", "it can't serve ",
                                   QuotedList(names), ": ", withheld[0].fault.message());
  }
  return summary;
}

}  // namespace shardfeed::server
