#include "server/dataset/subset/timeline.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/dataset/derived/coordinates.h"
#include "server/dataset/subset/scalars.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

class Timeline {
 public:
  static absl::StatusOr<Timeline> Of(const Dataset& dataset, const Layout& rows) {
    SF_ASSIGN_OR_RETURN(const Field* field, dataset.FindField(*dataset.config().time));
    const SampleSet samples(rows, nullptr, IdSet());
    SF_RETURN_IF_ERROR(CheckScalar(*field, samples));
    if (IsReal(field->dtype) && field->take == Field::Take::kRows) {
      return Timeline(*field, rows, ScalarIdentity(*field, samples));
    }
    return InvalidArgument("the field ", Quoted(field->name),
                           " does not have a number for each row; name one that does");
  }

  const Field& field() const { return field_; }
  uint64_t identity() const { return identity_; }

  // Gives each row before `end`, and its time.
  absl::Status ForEach(uint64_t end, absl::FunctionRef<void(uint64_t, long double)> visit) const {
    // Nanoseconds are kept exact, where they can be.
    const auto is_packed = [](const Scaling& each) {
      return each.scale != 1 || each.offset != 0 || each.wrap != 0 || !each.fills.empty();
    };
    ScalarReader reader(field_, rows_, end, std::ranges::any_of(field_.scalings, is_packed));
    Scalars times;
    for (uint64_t row = 0; row < end;) {
      const IdRange part{row, std::min(end - row, ScalarsAtOnce(field_))};
      SF_RETURN_IF_ERROR(reader.Read({&part, 1}, times));
      for (const long double time : times.numbers) visit(row++, time == kNotATime ? NAN : time);
    }
    return absl::OkStatus();
  }

  // A half more, since months and clocks are uneven.
  absl::StatusOr<long double> UsualLimit() const {
    constexpr uint64_t kRowsLookedAt = 1 << 16;
    std::vector<long double> steps;
    long double last = NAN;
    SF_RETURN_IF_ERROR(ForEach(std::min(kRowsLookedAt, rows_.samples()), [&](uint64_t /*row*/, long double time) {
      if (const long double step = time - std::exchange(last, time); step > 0) steps.push_back(step);
    }));
    std::ranges::sort(steps);
    return steps.empty() ? 0 : 1.5L * steps[(steps.size() - 1) / 2];
  }

 private:
  Timeline(const Field& field, const Layout& rows, uint64_t identity)
      : field_(field), rows_(rows), identity_(identity) {}

  const Field& field_;
  const Layout& rows_;
  uint64_t identity_;
};

// The first sample of which it is false. It is true of those before, and false of those after.
template <typename Test>
uint64_t FirstNot(uint64_t samples, Test test) {
  uint64_t low = 0;
  for (uint64_t high = samples; low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    test(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

}  // namespace

absl::StatusOr<Table<uint64_t>> FindGaps(const Dataset& dataset, const Layout& rows) {
  constexpr uint64_t kMostGaps = 1 << 26;
  SF_ASSIGN_OR_RETURN(const Timeline timeline, Timeline::Of(dataset, rows));
  const std::optional<double> given = dataset.config().max_time_step;
  const uint64_t key =
      StableHash().AddNumber(timeline.identity()).AddNumber(std::bit_cast<uint64_t>(given.value_or(0))).value();
  return dataset.CachedTable("gaps", key, [&](TableWriter<uint64_t>& gaps) {
    SF_ASSIGN_OR_RETURN(const long double limit, given ? *given : timeline.UsualLimit());
    long double last = 0;
    SF_RETURN_IF_ERROR(timeline.ForEach(rows.samples(), [&](uint64_t row, long double time) {
      const long double step = time - std::exchange(last, time);
      if (row > 0 && !(step > 0 && step <= limit) && gaps.size() <= kMostGaps) gaps.Add(row);
    }));
    if (gaps.size() <= kMostGaps) return absl::OkStatus();
    return ResourceExhausted("it has over ", FormatCount(kMostGaps), " gaps; raise max_time_step");
  });
}

absl::StatusOr<IdSet> SamplesIn(const Dataset& dataset, const Layout& rows, const SampleSet& samples,
                                const CoordinateChoice& period) {
  SF_ASSIGN_OR_RETURN(const Timeline timeline, Timeline::Of(dataset, rows));
  const auto intervals = IntervalsOf(period, timeline.field().time, timeline.field().dtype == DType::kFloat32);
  SF_RETURN_IF_ERROR(About("field " + Quoted(timeline.field().name), intervals.status()));
  const auto find_bounds = [&](TableWriter<uint64_t>& bounds) {
    SF_RETURN_IF_ERROR(timeline.ForEach(rows.samples(), [&](uint64_t row, long double time) {
      const bool is_within =
          std::ranges::any_of(*intervals, [time](const Interval& each) { return each.Contains(time); });
      if (is_within != (bounds.size() % 2 == 1)) bounds.Add(row);
    }));
    if (bounds.size() % 2 == 1) bounds.Add(rows.samples());
    return absl::OkStatus();
  };
  const uint64_t key = StableHash().AddNumber(timeline.identity()).AddText(ToString(period)).value();
  SF_ASSIGN_OR_RETURN(const Table<uint64_t> bounds, dataset.CachedTable("period", key, find_bounds));
  const auto ends_of = [&](uint64_t id) {
    return samples.windows() == nullptr ? std::pair(id, id) : samples.windows()->EndsOf(id);
  };
  IdSet::Writer ids(dataset.cache());
  for (size_t i = 0; i < bounds.size(); i += 2) {
    const uint64_t first = FirstNot(samples.size(), [&](uint64_t id) { return ends_of(id).first < bounds[i]; });
    const uint64_t end = FirstNot(samples.size(), [&](uint64_t id) { return ends_of(id).second < bounds[i + 1]; });
    if (first < end) ids.Add({first, end - first});
  }
  return ids.Finish();
}

}  // namespace shardfeed::server
