#include "server/view/normalization.h"

#include "common/status.h"
#include "server/dataset/statistics.h"
#include "server/view/slice.h"

namespace shardfeed::server {

absl::StatusOr<ChannelScales> ScalesFor(const Dataset& dataset, const Field& field, const FieldView& request,
                                        size_t leading) {
  SF_ASSIGN_OR_RETURN(const std::vector<Moments> channels, StatisticsOf(dataset, field, *request.normalize));
  const Shape shape = field.PlainRowShape();
  SF_ASSIGN_OR_RETURN(const std::vector<SliceItem> items, ParseSlice(request.slice, leading + shape.size()));
  ChannelScales scales{.together = field.channel_axis ? 1 : UINT32_MAX};
  for (size_t d = field.channel_axis.value_or(shape.size()) + 1; d < shape.size(); ++d) {
    scales.together *= items[leading + d].pick.Count(shape[d]);
  }
  const Pick picked = field.channel_axis ? items[leading + *field.channel_axis].pick : Pick();
  if (!picked.Fits(channels.size())) return scales;  // The slice is about to be refused.
  for (const Run run : picked.Resolve(channels.size())) {
    for (uint64_t i = run.first; i < run.end(); ++i) {
      if (channels[i].count == 0) {
        return FailedPrecondition("its channel ", i,
                                  " has no values to normalise by; name another subset in --normalize");
      }
      scales.means.push_back(channels[i].mean);
      scales.factors.push_back(channels[i].least < channels[i].most ? 1 / channels[i].deviation() : 1);
    }
  }
  return scales;
}

}  // namespace shardfeed::server
