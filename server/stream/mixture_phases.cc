#include "server/stream/mixture_phases.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/status.h"
#include "common/text.h"
#include "server/plan/mixture_order.h"
#include "server/stream/encoded_samples.h"
#include "server/stream/mean_length.h"

namespace shardfeed::server {
namespace {

class PhaseConverter {
 public:
  // `means` is empty if nothing counts tokens.
  PhaseConverter(const Selection& selection, std::vector<double> means)
      : selection_(selection), given_(selection.mixture), means_(std::move(means)) {}

  MixtureWeights Run(uint64_t epoch_samples, uint64_t span_samples) const {
    std::vector<uint64_t> weights = FirstWeights();
    MixtureWeights made{weights, {weights, epoch_samples, span_samples}};
    double tokens = 0;  // Before the latest phase.
    // Which comes next depends on the weights until then, if some starts are in tokens.
    for (std::vector<Phase> left = given_.phases; !left.empty();) {
      const uint64_t begin = made.phases.last_begin();
      const double mean = MeanOf(weights);
      const auto start_of = [&](const Phase& phase) {
        if ((phase.unit ? phase.unit : given_.mix_by) != MixBy::kTokens) return phase.start;
        const double samples = std::ceil(std::max(0.0, static_cast<double>(phase.start) - tokens) / mean);
        return SaturatingAdd(begin, static_cast<uint64_t>(std::min(samples, 0x1p63)));
      };
      const auto next = std::ranges::min_element(left, {}, start_of);
      std::vector<double> shares;
      for (const Selection::Source& source : selection_.sources) {
        shares.push_back(next->mix.contains(source.name) ? next->mix.at(source.name) : 0);
      }
      weights = InSamples(shares);
      made.phases.Add(start_of(*next), weights);
      tokens += mean * static_cast<double>(made.phases.last_begin() - begin);
      left.erase(next);
    }
    return made;
  }

 private:
  bool is_by_tokens() const { return given_.mix_by == MixBy::kTokens; }

  std::vector<uint64_t> InSamples(std::vector<double> shares) const {
    for (size_t s = 0; s < shares.size() && is_by_tokens(); ++s) shares[s] /= means_[s];
    return WholeWeights(shares, {}, 1);
  }

  std::vector<uint64_t> FirstWeights() const {
    std::vector<double> shares;
    for (const auto& [name, weight] : given_.sources) {
      if (weight) shares.push_back(*weight);
    }
    if (!shares.empty()) return InSamples(shares);
    std::vector<uint64_t> sizes;
    for (const Selection::Source& source : selection_.sources) {
      const uint64_t samples = source.view->samples().size();
      sizes.push_back(is_by_tokens() ? static_cast<uint64_t>(
                                           std::clamp(static_cast<double>(samples) * means_[sizes.size()], 1.0, 0x1p62))
                                     : samples);
    }
    const std::vector<uint64_t> weights = WholeWeights({}, sizes, given_.temperature.value_or(1));
    return is_by_tokens() ? InSamples({weights.begin(), weights.end()}) : weights;
  }

  double MeanOf(std::span<const uint64_t> weights) const {
    double tokens = 0;
    for (size_t s = 0; s < means_.size(); ++s) tokens += static_cast<double>(weights[s]) * means_[s];
    return tokens / static_cast<double>(std::reduce(weights.begin(), weights.end()));
  }

  const Selection& selection_;
  const Mixture& given_;
  const std::vector<double> means_;
};

}  // namespace

absl::StatusOr<MixtureWeights> WeighMixture(const Resources& resources, const Selection& selection,
                                            const LengthPolicy& policy, uint64_t epoch_samples,
                                            const std::function<bool()>& is_wanted) {
  std::vector<double> means;
  for (size_t s = 0; s < selection.sources.size() && CountsTokens(selection.mixture); ++s) {
    const absl::StatusOr<double> mean = MeanLength({resources, selection, policy, is_wanted}, selection.sources[s]);
    if (!mean.ok()) return About("dataset " + Quoted(selection.sources[s].name), mean.status());
    means.push_back(*mean);
  }
  return PhaseConverter(selection, std::move(means))
      .Run(epoch_samples, policy.is_by_spans() ? policy.span_samples() : 0);
}

}  // namespace shardfeed::server
