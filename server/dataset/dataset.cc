#include "server/dataset/dataset.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/weak_map.h"
#include "server/dataset/subset/rule_subsets.h"

namespace shardfeed::server {

namespace {

// `subset` may be null.
IdSet IdsOf(const Subset* subset, const Layout& layout, CacheFolder& folder) {
  if (subset != nullptr && !subset->of_objects) return subset->members;
  IdSet::Writer ids(folder);
  if (subset == nullptr) ids.Add({0, layout.samples()});
  for (const IdRange& objects :
       subset == nullptr ? std::vector<IdRange>() : subset->members.IdsAt({0, subset->members.size()})) {
    const uint64_t first = layout.IdsOfObject(objects.first).first;
    ids.Add({first, layout.IdsOfObject(objects.end() - 1).end() - first});
  }
  return ids.Finish();
}

}  // namespace

uint64_t Dataset::decoded_bytes() const {
  uint64_t bytes = 0;
  for (const Segment& segment : layout_->segments()) bytes = SaturatingAdd(bytes, segment.bytes);
  return bytes;
}

const Field* Dataset::FieldNamed(const std::string& name) const {
  const auto found = field_places_.find(name);
  return found == field_places_.end() ? nullptr : &fields_[found->second];
}

absl::StatusOr<const ValueLengths*> Dataset::LengthsOf(const Field& field) const {
  std::unique_lock all_lock(mutex_);
  LazyLengths& lazy = lengths_[&field];
  all_lock.unlock();
  std::lock_guard lock(lazy.mutex);
  if (!lazy.lengths) {
    SF_ASSIGN_OR_RETURN(lazy.lengths, ReadValueLengths(files_.store(), threads(), field));
  }
  return &*lazy.lengths;
}

absl::StatusOr<const Field*> Dataset::FindField(const std::string& name) const {
  if (const Field* field = FieldNamed(name)) return field;
  for (const Withheld& other : withheld_) {
    if (other.name == name) return other.fault;
  }
  std::vector<std::string> names(fields_.size());
  std::transform(fields_.begin(), fields_.end(), names.begin(), std::mem_fn(&Field::name));
  return NotFound("it has no field ", Quoted(name), "; choose from ", QuotedList(names));
}

absl::StatusOr<Table<uint64_t>> Dataset::CachedTable(
    absl::string_view kind, uint64_t key, absl::FunctionRef<absl::Status(TableWriter<uint64_t>&)> fill) const {
  constexpr uint64_t kMostOfKind = 16;
  const TableName name{absl::StrCat(kind, "\n", config_.name, "\n", key % kMostOfKind), absl::StrCat(kind, "\n", key)};
  if (std::optional<Table<uint64_t>> cached = Table<uint64_t>::Open(cache(), name)) return *std::move(cached);
  TableWriter<uint64_t> writer(cache(), name, TableWriter<uint64_t>::Keep::kAlways);
  SF_RETURN_IF_ERROR(fill(writer));
  return writer.Finish();
}

absl::string_view Dataset::StableNameOf(size_t object) const {
  const absl::string_view name = objects_[object].file->name();
  size_t longest = 0;
  for (const std::string& folder : fixed_folders_) {
    longest = absl::StartsWith(name, folder) ? std::max(longest, folder.size()) : longest;
  }
  return name.substr(longest);
}

absl::string_view Dataset::FileOf(size_t object) const {
  const absl::string_view name = absl::string_view(objects_[object].file->name()).substr(common_folder_.size());
  return name.empty() ? "./" : name;
}

absl::string_view Dataset::PathOf(const SampleLocation& place) const {
  return ShardOf(place.object).FileOfRow(place.row).value_or(PathOf(place.object));
}

absl::StatusOr<std::optional<WindowShape>> Dataset::ResolveWindow(const Window& window) const {
  const LayoutKind layout = *config_.layout;
  if (layout != LayoutKind::kWindows && window == Window()) return std::nullopt;
  if (layout != LayoutKind::kWindows && layout != LayoutKind::kRows) {
    return InvalidArgument("its layout is '", LayoutName(layout), "', which has no windows; remove --window");
  }
  std::optional<uint64_t> length = window.length ? window.length : config_.window.length;
  if (!length) {  // Just enough for every field's part.
    for (const Field& field : fields_) {
      if (!field.window.length) continue;
      length = std::max(length.value_or(0), SaturatingAdd(field.window.offset.value_or(0), *field.window.length));
    }
  }
  if (!length) return InvalidArgument("the window has no length; set one, as in length = 10");
  const auto setting = [&](std::optional<uint64_t> Window::*member, uint64_t otherwise) {
    return (window.*member).value_or((config_.window.*member).value_or(otherwise));
  };
  return WindowShape{*length,
                     setting(&Window::stride, 1),
                     setting(&Window::step, 1),
                     setting(&Window::pad_before, 0),
                     setting(&Window::pad_after, 0),
                     config_.across_files};
}

absl::StatusOr<std::shared_ptr<const SampleSet>> Dataset::Samples(const std::string& subset, const Window& window,
                                                                  const std::string& where) const {
  SF_ASSIGN_OR_RETURN(const std::optional<WindowShape> shape, ResolveWindow(window));
  const SubsetConfig* rule = nullptr;
  if (!subset.empty()) {
    const auto found = config_.subsets.find(subset);
    if (found == config_.subsets.end()) {
      std::vector<std::string> names;
      for (const auto& [name, ignored] : config_.subsets) names.push_back(name);
      return NotFound("it has no subset ", Quoted(subset), "; its configuration declares ", QuotedList(names));
    }
    if (IsByRule(config_, found->second)) rule = &config_.subsets.at(found->second.except.value_or(subset));
    SF_ASSIGN_OR_RETURN(const std::optional<WindowShape> configured, ResolveWindow({}));
    if (shape != configured && (rule == nullptr ? !subsets_.at(subset).of_objects : SharesByRow(config_, *rule))) {
      return InvalidArgument("the subset ", Quoted(subset), " picks single samples, which another window would ",
                             "change; remove --window or --subset");
    }
  }
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const SampleSet> samples, StoredSamples(rule == nullptr ? subset : "", shape));
  if (rule != nullptr) {
    const absl::StatusOr<IdSet> ids = ApplyRule(*this, *samples, *rule, config_.subsets.at(subset).except.has_value());
    SF_RETURN_IF_ERROR(About("subset " + Quoted(subset), ids.status()));
    samples = Narrow(*samples, *ids);
  }
  if (where.empty()) return samples;
  const absl::StatusOr<IdSet> ids = ApplyRule(*this, *samples, {.where = where});
  SF_RETURN_IF_ERROR(About("--where", ids.status()));
  if (ids->size() > 0) return Narrow(*samples, *ids);
  return FailedPrecondition("--where keeps none of its ", CountOf(samples->size(), "sample"), "; widen it");
}

// Streams share their orders only if they have the same object.
std::shared_ptr<const SampleSet> Dataset::Narrow(const SampleSet& samples, const IdSet& kept) const {
  const uint64_t window = samples.windows() == nullptr ? 0 : samples.windows()->shape().Hash();
  std::lock_guard lock(mutex_);
  return FindOrMake(narrowed_, {window, kept.hash()},
                    [&] { return std::make_shared<const SampleSet>(samples.Narrowed(kept)); });
}

absl::StatusOr<std::shared_ptr<const SampleSet>> Dataset::StoredSamples(const std::string& subset_name,
                                                                        const std::optional<WindowShape>& shape) const {
  const Subset* const subset = subset_name.empty() ? nullptr : &subsets_.at(subset_name);
  std::lock_guard lock(mutex_);
  std::erase_if(sample_sets_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const SampleSet>& cached = sample_sets_[{subset_name, shape}];
  if (std::shared_ptr<const SampleSet> samples = cached.lock()) return samples;
  std::shared_ptr<const WindowsLayout> windows;
  if (shape) {
    SF_ASSIGN_OR_RETURN(windows,
                        WindowsLayout::Create(fields_, *layout_, objects_.size(), *shape, after_gaps_.items()));
  }
  const Layout& layout = shape ? *windows : *layout_;
  const auto samples = std::make_shared<const SampleSet>(layout, windows, IdsOf(subset, layout, cache()));
  cached = samples;
  return samples;
}

std::vector<uint64_t> Dataset::FileStarts(const SampleSet& samples, IdRange places) const {
  std::vector<uint64_t> starts = {places.first};
  for (size_t i = 1; i < objects_.size(); ++i) {
    if (objects_[i].file == objects_[i - 1].file) continue;
    const uint64_t place = samples.ids().PlacesBefore(samples.layout().IdsOfObject(i).first);
    if (place > starts.back() && place < places.end()) starts.push_back(place);
  }
  starts.push_back(places.end());
  return starts;
}

uint64_t Dataset::FileBytesAt(const SampleSet& samples, uint64_t place) const {
  const uint64_t id = samples.IdAt(place);
  const auto after = std::ranges::partition_point(objects_, [&](const Object& object) {
    return samples.layout().IdsOfObject(&object - objects_.data()).first <= id;
  });
  const Shard& file = *std::prev(after)->file;
  return (file.expanded_copy() != nullptr ? file.expanded_copy() : file.source().get())->size();
}

}  // namespace shardfeed::server
