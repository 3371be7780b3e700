#include "server/dataset/statistics.h"

#include <algorithm>
#include <array>
#include <bit>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/dataset/subset/scalars.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

using Words = std::array<uint64_t, sizeof(Moments) / sizeof(uint64_t)>;

class Measurer {
 public:
  Measurer(const Dataset& dataset, const Field& field)
      : threads_(dataset.threads()), field_(field), projection_(field.axis) {
    const Shape shape = field.PlainRowShape();
    row_values_ = SaturatingProduct(shape);
    together_ = field.channel_axis ? SaturatingProduct(std::span(shape).subspan(*field.channel_axis + 1)) : row_values_;
    total_.resize(field.channel_axis ? shape[*field.channel_axis] : 1);
  }

  // Pieces come in stored order. Rows that an earlier one had are left out.
  absl::Status Add(Piece piece) {
    if (piece.column != last_.column) last_ = {piece.column};
    const Column& column = field_.columns[piece.column];
    const Units units = column.file->UnitsOf(column, projection_);
    const uint64_t row_bytes =
        std::max<uint64_t>(1, projection_.RowElements(column.shape()) * column.type().element_size);
    for (uint64_t row = std::max(piece.rows.first, last_.rows.end()); row < piece.rows.end();) {
      if (tasks_.empty() || tasks_.back().column != piece.column || row >= tasks_.back().end) {
        if (tasks_.size() >= kMostTasks || bytes_ >= kMostBytes) SF_RETURN_IF_ERROR(Flush());
        const uint64_t end = units.Rows(units.NumberOf(std::min(units.rows - 1, row + kTaskBytes / row_bytes))).end();
        tasks_.push_back({piece.column, end});
        bytes_ += (end - row) * row_bytes + column.file->CostOf(column, units.NumberOf(row)).scratch +
                  total_.size() * sizeof(Moments);
      }
      last_.rows = {row, std::min(piece.rows.end(), tasks_.back().end) - row};
      tasks_.back().runs.push_back(last_.rows);
      row = last_.rows.end();
    }
    return absl::OkStatus();
  }

  absl::Status Flush() {
    std::vector<std::vector<Moments>> results(tasks_.size(), std::vector<Moments>(total_.size()));
    SF_RETURN_IF_ERROR(threads_.ForEach(tasks_.size(), [&](size_t i) { return Measure(tasks_[i], results[i]); }));
    for (const std::vector<Moments>& result : results) {
      for (size_t channel = 0; channel < total_.size(); ++channel) total_[channel].Add(result[channel]);
    }
    tasks_.clear();
    bytes_ = 0;
    return absl::OkStatus();
  }

  // The next piece may be anywhere.
  void StartOver() {
    last_ = {};
    if (!tasks_.empty()) tasks_.back().end = 0;
  }

  const std::vector<Moments>& total() const { return total_; }

 private:
  static constexpr uint64_t kTaskBytes = 1 << 20;
  static constexpr size_t kMostTasks = 256;
  static constexpr uint64_t kMostBytes = 256 << 20;

  // Rows that are read together.
  struct Task {
    size_t column;
    uint64_t end;
    std::vector<Run> runs;
  };

  absl::Status Measure(const Task& task, std::vector<Moments>& channels) const {
    const Column& column = field_.columns[task.column];
    const Run rows{task.runs[0].first, task.runs.back().end() - task.runs[0].first};
    const uint64_t row_bytes = projection_.RowElements(column.shape()) * column.type().element_size;
    if (row_bytes == 0) return absl::OkStatus();
    Values values{Buffer(rows.count * row_bytes)};
    SF_RETURN_IF_ERROR(column.file->Read(column, projection_, rows, values));
    const std::vector<uint64_t> offsets = ValueOffsets(*column.member);
    const Buffer stored(row_values_ * column.member->size);
    std::vector<double> numbers(row_values_);
    for (const Run run : task.runs) {
      for (uint64_t row = run.first - rows.first; row < run.end() - rows.first; ++row) {
        if (!values.missing.empty() && values.missing[row]) continue;
        ExtractNumbers(*column.member, offsets, values.elements.span().subspan(row * row_bytes, row_bytes),
                       column.type().element_size, stored.data());
        SF_RETURN_IF_ERROR(CastNumbers(field_.dtype, stored.data(), row_values_, DType::kFloat64,
                                       reinterpret_cast<std::byte*>(numbers.data())));
        field_.ScalingOf(task.column).Apply(field_.dtype, numbers);
        for (uint64_t i = 0; i * together_ < row_values_; ++i) {
          channels[i % channels.size()].Add(std::span(numbers).subspan(i * together_, together_));
        }
      }
    }
    return absl::OkStatus();
  }

  ThreadPool& threads_;
  const Field& field_;
  const Projection projection_;
  uint64_t row_values_;
  uint64_t together_;  // The consecutive values of one channel.
  std::vector<Moments> total_;
  std::vector<Task> tasks_;
  uint64_t bytes_ = 0;
  Piece last_{};
};

absl::Status MeasureAll(const Dataset& dataset, const Field& field, const SampleSet& samples,
                        TableWriter<uint64_t>& table) {
  constexpr uint64_t kSamplesAtOnce = 1 << 16;
  const FieldWindow whole{0, samples.windows() == nullptr ? 1 : samples.windows()->shape().length};
  Measurer measurer(dataset, field);
  for (uint64_t place = 0; place < samples.size(); place += kSamplesAtOnce) {
    std::vector<Piece> pieces;
    for (const IdRange ids : samples.IdsAt({place, std::min(kSamplesAtOnce, samples.size() - place)})) {
      samples.layout().Cover(field, whole, ids, pieces);
    }
    std::ranges::sort(pieces, {}, [](const Piece& piece) { return std::pair(piece.column, piece.rows.first); });
    if (field.take == Field::Take::kSlices) measurer.StartOver();
    for (const Piece& piece : pieces) SF_RETURN_IF_ERROR(measurer.Add(piece));
  }
  SF_RETURN_IF_ERROR(measurer.Flush());
  for (const Moments& channel : measurer.total()) {
    for (const uint64_t word : std::bit_cast<Words>(channel)) table.Add(word);
  }
  return absl::OkStatus();
}

uint64_t KeyOf(const Dataset& dataset, const Field& field, const SampleSet& samples) {
  StableHash hash;
  hash.AddNumber(ScalarIdentity(field, samples)).AddNumber(field.axis).AddNumber(field.channel_axis.value_or(SIZE_MAX));
  hash.AddNumber(dataset.fingerprint()).AddNumber(dataset.config().conventions ? 1 : 0);
  return hash.AddBytes(std::as_bytes(field.slices.items())).value();
}

}  // namespace

void Moments::Add(std::span<const double> values) {
  Moments part;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    part = {part.count + 1, part.mean + value, 0, std::min(part.least, value), std::max(part.most, value)};
  }
  part.mean /= static_cast<double>(std::max<uint64_t>(1, part.count));
  for (const double value : values) {
    part.squares += std::isfinite(value) ? (value - part.mean) * (value - part.mean) : 0;
  }
  Add(part);
}

void Moments::Add(const Moments& other) {
  if (other.count == 0) return;
  const double apart = other.mean - mean;
  const double share = static_cast<double>(other.count) / static_cast<double>(count + other.count);
  *this = {count + other.count, mean + apart * share,
           squares + other.squares + apart * apart * share * static_cast<double>(count), std::min(least, other.least),
           std::max(most, other.most)};
}

absl::StatusOr<std::vector<Moments>> StatisticsOf(const Dataset& dataset, const Field& field,
                                                  const std::string& subset) {
  constexpr uint64_t kMostChannels = 1 << 20;
  if (!field.has_plain_rows()) {
    return InvalidArgument(
        "it is not dense rows of real numbers in one shape, so it has no statistics; name another field");
  }
  if (!field.unpack_problem.empty()) return FailedPrecondition(field.unpack_problem);
  if (field.channel_axis && field.PlainRowShape()[*field.channel_axis] > kMostChannels) {
    return ResourceExhausted("it has over ", FormatCount(kMostChannels),
                             " channels; name another field, or another channel_axis");
  }
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const SampleSet> samples, dataset.Samples(subset, {}));
  const uint64_t key = KeyOf(dataset, field, *samples);
  SF_ASSIGN_OR_RETURN(const Table<uint64_t> table, dataset.memos().statistics.Get(key, [&] {
    return dataset.CachedTable(absl::StrCat("statistics\n", field.name, "\n", subset), key,
                               [&](TableWriter<uint64_t>& out) { return MeasureAll(dataset, field, *samples, out); });
  }));
  std::vector<Moments> channels;
  for (Words words; (channels.size() + 1) * words.size() <= table.size();
       channels.push_back(std::bit_cast<Moments>(words))) {
    std::ranges::copy(table.items().subspan(channels.size() * words.size(), words.size()), words.begin());
  }
  return channels;
}

}  // namespace shardfeed::server
