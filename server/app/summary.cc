#include "server/app/summary.h"

#include "common/status.h"
#include "common/text.h"
#include "server/plan/epoch_order.h"
#include "server/view/view.h"

namespace shardfeed::server {

absl::StatusOr<DatasetSummary> Summarize(const std::shared_ptr<const Dataset>& dataset) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ResolvedView> view, ResolvedView::Resolve(dataset, {}));
  const SampleSet& samples = view->samples();
  DatasetSummary summary{absl::StrCat(CountOf(samples.size(), "sample"), " in ", CountOf(dataset->file_count(), "file"),
                                      " (", FormatSize(dataset->decoded_bytes()), " decoded), as ",
                                      LayoutName(*dataset->config().layout))};
  const OrderSpec spec{{0, samples.size()}, 0, dataset->config().shuffle.Normalized()};
  summary.warning =
      PoorMixingWarning(spec, Blocks(samples.layout().segments(), spec.range, spec.settings.shuffle_bytes));
  return summary;
}

}  // namespace shardfeed::server
