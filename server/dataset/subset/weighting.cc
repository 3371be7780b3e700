#include "server/dataset/subset/weighting.h"

#include <bit>
#include <cmath>
#include <unordered_map>

#include "common/status.h"
#include "common/text.h"
#include "server/dataset/subset/scalars.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

constexpr size_t kMostClasses = 100'000;

// Turns a field into sums of whole-numbered weights, in two passes. Stored states depend on every detail.
class WeightsReader {
 public:
  WeightsReader(const Dataset& dataset, const SampleSet& samples, IdRange places, const Field& field)
      : dataset_(dataset), samples_(samples), places_(places), field_(field) {}

  absl::Status WriteGiven(TableWriter<uint64_t>& table) {
    double largest = 0;
    SF_RETURN_IF_ERROR(Scan<double>(
        [&](const Scalars& values, size_t i, uint64_t place, double& most) {
          const auto weight = static_cast<double>(values.numbers[i]);
          most = std::max(most, weight);
          return weight >= 0 && std::isfinite(weight) ? absl::OkStatus() : Refuse(place, weight, "weight", "from 0 up");
        },
        [&](double& most) {
          largest = std::max(largest, most);
          return absl::OkStatus();
        }));
    if (largest == 0) {
      return FailedPrecondition("every weight in ", Quoted(field_.name), " is 0; give some sample more");
    }
    const int shift = ShiftFor(largest);
    return WriteSums(table, [shift](const Scalars& values, size_t i) {
      return Whole(static_cast<double>(values.numbers[i]), shift);
    });
  }

  absl::Status WriteBalanced(std::optional<double> temperature, TableWriter<uint64_t>& table) {
    using Counts = std::unordered_map<uint64_t, uint64_t>;
    Counts classes;
    SF_RETURN_IF_ERROR(Scan<Counts>(
        [&](const Scalars& values, size_t i, uint64_t place, Counts& counts) {
          const bool is_new = counts[values.KeyAt(i)]++ == 0;
          if (is_new && !values.numbers.empty() && values.numbers[i] != std::trunc(values.numbers[i])) {
            return Refuse(place, static_cast<double>(values.numbers[i]), "class", "that are whole");
          }
          return CheckClasses(counts.size());
        },
        [&](Counts& counts) {
          for (const auto& [key, count] : counts) classes[key] += count;
          return CheckClasses(classes.size());
        }));
    uint64_t commonest = 0;
    for (const auto& [key, count] : classes) commonest = std::max(commonest, count);
    const auto weight_of = [&](uint64_t count) {
      // Coarse enough that libraries whose pow() differ in the last bit will hardly ever disagree.
      const double share =
          temperature ? std::pow(static_cast<double>(count) / static_cast<double>(commonest), 1 / *temperature) : 1;
      return std::max(1.0, std::round(share * 0x1p30)) / static_cast<double>(count);
    };
    double largest = 0;
    for (const auto& [key, count] : classes) largest = std::max(largest, weight_of(count));
    for (auto& [key, number] : classes) number = Whole(weight_of(number), ShiftFor(largest));
    return WriteSums(table, [&](const Scalars& values, size_t i) {
      const auto found = classes.find(values.KeyAt(i));
      return found == classes.end() ? 0 : found->second;
    });
  }

 private:
  // A power of two keeps small whole weights exact, and this one their sum below 2^62.
  int ShiftFor(double largest) const {
    return 61 - std::ilogb(largest) - static_cast<int>(std::bit_width(places_.count));
  }

  static uint64_t Whole(double weight, int shift) {
    return weight > 0 ? std::max<uint64_t>(1, std::llround(std::ldexp(weight, shift))) : 0;
  }

  absl::Status Refuse(uint64_t place, double value, absl::string_view noun, absl::string_view wanted) const {
    const uint64_t id = samples_.IdAt(place);
    const SampleLocation source = samples_.layout().SourceOf(id);
    return FailedPrecondition("sample ", id, " (row ", source.row, " of ", Printable(dataset_.FileOf(source.object)),
                              ") has the ", noun, " ", value, " in ", Quoted(field_.name), "; name a field of numbers ",
                              wanted, ", or leave it out with --where");
  }

  absl::Status CheckClasses(size_t count) const {
    if (count <= kMostClasses) return absl::OkStatus();
    return FailedPrecondition("the field ", Quoted(field_.name), " has over ", FormatCount(kMostClasses),
                              " classes; name another, or store weights and use --weights");
  }

  // Calls add(values, i, its place, its part's result) for each sample.
  template <typename T, typename Add>
  absl::Status Scan(Add add, absl::FunctionRef<absl::Status(T&)> take) const {
    const auto make = [&](IdRange part, T& result) {
      ScalarReader reader(field_, samples_.layout(), samples_.IdAt(part.end() - 1) + 1);
      Scalars values;
      for (uint64_t place = part.first; place < part.end(); place += ScalarsAtOnce(field_)) {
        const uint64_t count = std::min(ScalarsAtOnce(field_), part.end() - place);
        SF_RETURN_IF_ERROR(reader.Read(samples_.IdsAt({place, count}), values));
        for (size_t i = 0; i < count; ++i) SF_RETURN_IF_ERROR(add(values, i, place + i, result));
      }
      return absl::OkStatus();
    };
    return ScanInParts<T>(dataset_.threads(), places_, make, take);
  }

  template <typename WeightOf>
  absl::Status WriteSums(TableWriter<uint64_t>& table, WeightOf weight_of) const {
    uint64_t sum = 0;
    table.Add(sum);
    return Scan<std::vector<uint64_t>>(
        [&](const Scalars& values, size_t i, uint64_t, std::vector<uint64_t>& weights) {
          weights.push_back(weight_of(values, i));
          return absl::OkStatus();
        },
        [&](std::vector<uint64_t>& weights) {
          for (const uint64_t weight : weights) table.Add(sum += weight);
          return absl::OkStatus();
        });
  }

  const Dataset& dataset_;
  const SampleSet& samples_;
  const IdRange places_;
  const Field& field_;
};

}  // namespace

uint64_t Weighting::Hash() const {
  return StableHash()
      .AddText(field)
      .AddNumber(balances ? 1 : 0)
      .AddNumber(std::bit_cast<uint64_t>(temperature.value_or(0)))
      .AddNumber(draws.value_or(0))
      .value();
}

absl::Status CheckWeighting(const Dataset& dataset, const SampleSet& samples, const Weighting& weighting) {
  SF_ASSIGN_OR_RETURN(const Field* field, dataset.FindField(weighting.field));
  SF_RETURN_IF_ERROR(CheckScalar(*field, samples));
  if (weighting.balances || !IsBlob(field->dtype)) return absl::OkStatus();
  return InvalidArgument("the field ", Quoted(field->name),
                         " holds text, and no weights; name one of numbers, or use --balance");
}

absl::StatusOr<std::shared_ptr<const Weights>> ReadWeights(const Dataset& dataset, const SampleSet& samples,
                                                           IdRange places, const Weighting& weighting) {
  SF_RETURN_IF_ERROR(CheckWeighting(dataset, samples, weighting));
  const Field& field = *dataset.FieldNamed(weighting.field);
  const std::array inputs = {ScalarIdentity(field, samples), dataset.fingerprint(), places.first, places.count,
                             Weighting{"", weighting.balances, weighting.temperature}.Hash()};
  const uint64_t key = StableHash().AddNumbers(inputs).value();
  return dataset.memos().weights.Get(key, [&]() -> absl::StatusOr<std::shared_ptr<const Weights>> {
    SF_ASSIGN_OR_RETURN(Table<uint64_t> sums, dataset.CachedTable("weights 1", key, [&](TableWriter<uint64_t>& table) {
      WeightsReader reader(dataset, samples, places, field);
      return weighting.balances ? reader.WriteBalanced(weighting.temperature, table) : reader.WriteGiven(table);
    }));
    return std::make_shared<const Weights>(std::move(sums), places.first, dataset.cache());
  });
}

}  // namespace shardfeed::server
