#include "server/dataset/dataset.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

namespace {

// `subset` may be null.
IdSet IdsOf(const Subset* subset, const Layout& layout, CacheFolder& folder) {
  if (subset != nullptr && !subset->of_objects) return subset->members;
  IdSet::Writer ids(folder);
  if (subset == nullptr) ids.Add({0, layout.samples()});
  for (const IdRange& objects : subset == nullptr ? std::span<const IdRange>() : subset->members.ranges()) {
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
    SF_ASSIGN_OR_RETURN(lazy.lengths, ReadValueLengths(files_.store(), threads_, field));
  }
  return &*lazy.lengths;
}

absl::StatusOr<Sieved> Dataset::Sieve(uint64_t key, absl::FunctionRef<absl::StatusOr<Sieved>()> sieve) const {
  constexpr size_t kMostKept = 16;
  std::unique_lock lock(mutex_);
  const auto found =
      std::find_if(sievings_.begin(), sievings_.end(), [key](const auto& each) { return each.first == key; });
  const std::shared_ptr<Sieving> sieving = found != sievings_.end() ? found->second : std::make_shared<Sieving>();
  if (found != sievings_.end()) sievings_.erase(found);
  sievings_.emplace_back(key, sieving);
  if (sievings_.size() > kMostKept) sievings_.pop_front();
  lock.unlock();
  std::call_once(sieving->once, [&] { sieving->result = sieve(); });
  return sieving->result;
}

absl::string_view Dataset::FileOf(size_t object) const {
  return absl::string_view(objects_[object].file->name()).substr(common_folder_.size());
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

absl::StatusOr<std::shared_ptr<const SampleSet>> Dataset::Samples(const std::string& subset_name,
                                                                  const Window& window) const {
  SF_ASSIGN_OR_RETURN(const std::optional<WindowShape> shape, ResolveWindow(window));
  const Subset* subset = nullptr;
  if (!subset_name.empty()) {
    const auto found = subsets_.find(subset_name);
    if (found == subsets_.end()) {
      std::vector<std::string> names;
      for (const auto& [name, ignored] : subsets_) names.push_back(name);
      return NotFound("it has no subset ", Quoted(subset_name), "; its configuration declares ", QuotedList(names));
    }
    subset = &found->second;
    SF_ASSIGN_OR_RETURN(const std::optional<WindowShape> configured, ResolveWindow({}));
    if (!subset->of_objects && shape != configured) {
      return InvalidArgument("the subset ", Quoted(subset_name), " picks single samples, which another window would ",
                             "change; remove --window or --subset");
    }
  }

  std::lock_guard lock(mutex_);
  std::erase_if(sample_sets_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const SampleSet>& cached = sample_sets_[{subset_name, shape}];
  if (std::shared_ptr<const SampleSet> samples = cached.lock()) return samples;
  std::shared_ptr<const WindowsLayout> windows;
  if (shape) {
    SF_ASSIGN_OR_RETURN(windows, WindowsLayout::Create(fields_, *layout_, objects_.size(), *shape));
  }
  const Layout& layout = shape ? *windows : *layout_;
  const auto samples = std::make_shared<const SampleSet>(layout, windows, IdsOf(subset, layout, cache()));
  cached = samples;
  return samples;
}

}  // namespace shardfeed::server
