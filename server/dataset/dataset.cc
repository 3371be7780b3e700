#include "server/dataset/dataset.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

uint64_t Dataset::decoded_bytes() const {
  uint64_t bytes = 0;
  for (const Segment& segment : layout_->segments()) bytes = SaturatingAdd(bytes, segment.bytes);
  return bytes;
}

absl::string_view Dataset::FileOf(size_t object) const {
  return absl::string_view(objects_[object].file->source->name()).substr(common_folder_.size());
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
  const auto samples = std::make_shared<const SampleSet>(shape ? *windows : *layout_, windows, subset);
  cached = samples;
  return samples;
}

}  // namespace shardfeed::server
