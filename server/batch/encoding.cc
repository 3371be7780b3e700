#include "server/batch/encoding.h"

#include <algorithm>

#include "common/status.h"
#include "common/text.h"
#include "server/view/sample_bytes.h"

namespace shardfeed::server {

absl::StatusOr<IdRows> EncodeTexts(ThreadPool& threads, BatchRoom& room, const ViewField& field,
                                   std::span<const absl::string_view> texts) {
  std::vector<std::span<const absl::string_view>> portions;
  uint64_t total = 0;
  for (const absl::string_view text : texts) total += text.size();
  SF_RETURN_IF_ERROR(room.Charge(total));
  const uint64_t share = total / std::max<uint64_t>(1, total / kTextAtOnce);
  for (size_t first = 0, end = 0; first < texts.size(); first = end) {
    for (uint64_t bytes = 0; end < texts.size() && bytes <= share;) bytes += texts[end++].size();
    portions.push_back(texts.subspan(first, end - first));
  }
  std::vector<IdRows> parts(portions.size());
  SF_RETURN_IF_ERROR(threads.ForEach(parts.size(), [&](size_t i) {
    SF_ASSIGN_OR_RETURN(parts[i], field.encoder->Encode(portions[i]));
    return room.Charge(parts[i].ids.size() * kEncodingBytes);
  }));
  if (parts.size() == 1 && field.last_pick.IsAll()) return std::move(parts[0]);

  IdRows all;
  for (const IdRows& part : parts) {
    for (const auto& [row, fault] : part.faults) all.faults[all.starts.size() - 1 + row] = fault;
    for (size_t i = 0; i + 1 < part.starts.size(); ++i) {
      const std::span<const int32_t> row = part.Row(i);
      for (const Run run : field.last_pick.Resolve(row.size())) {
        all.ids.insert(all.ids.end(), row.data() + run.first, row.data() + run.end());
      }
      all.starts.push_back(all.ids.size());
    }
  }
  return all;
}

absl::Status EncodingFault(const ViewField& field, uint64_t id, absl::string_view fault) {
  return absl::OutOfRangeError(absl::StrCat("field ", Quoted(field.field->name), " of sample ", id, ": ", fault));
}

absl::StatusOr<FieldValues> ValuesOfIds(BatchRoom& room, const ViewField& field,
                                        std::span<const std::span<const int32_t>> rows) {
  FieldValues values{.samples = rows.size(), .rank = 1};
  uint64_t count = 0;
  for (const std::span<const int32_t> row : rows) count += values.shapes.emplace_back(row.size());
  SF_RETURN_IF_ERROR(room.Charge(count * (sizeof(int32_t) + 1)));
  values.numbers = Buffer(count * sizeof(int32_t));
  auto* out = reinterpret_cast<int32_t*>(values.numbers.data());
  for (const std::span<const int32_t> row : rows) {
    out = std::ranges::transform(row, out, [](int32_t id) { return id < 0 ? ~id : id; }).out;
  }
  if (field.assistant_mask == nullptr) return values;
  values.is_learnt.reserve(count);
  for (const std::span<const int32_t> row : rows) {
    for (const int32_t id : row) values.is_learnt.push_back(id >= 0 ? 1 : 0);
  }
  return values;
}

}  // namespace shardfeed::server
