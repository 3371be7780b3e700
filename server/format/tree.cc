#include "server/format/tree.h"

#include <algorithm>

namespace shardfeed::server {

void Tree::FinishTable() {
  std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.name < b.name; });
  groups = {{{0, static_cast<uint32_t>(entries.size())}}};
}

bool Tree::IsValid() const {
  const auto is_sound_group = [this](const Group& group) {
    return group.children.IsWithin(entries.size()) && group.attributes.IsWithin(entries.size());
  };
  const auto is_sound_array = [this](const Array& array) { return array.attributes.IsWithin(entries.size()); };
  const auto is_sound_entry = [this](const Entry& entry) {
    return (entry.kind == Entry::Kind::kGroup && entry.target < groups.size()) ||
           (entry.kind == Entry::Kind::kArray && entry.target < arrays.size()) ||
           (entry.kind == Entry::Kind::kLink && entry.target < links.size());
  };
  return !groups.empty() && std::all_of(groups.begin(), groups.end(), is_sound_group) &&
         std::all_of(arrays.begin(), arrays.end(), is_sound_array) &&
         std::all_of(entries.begin(), entries.end(), is_sound_entry);
}

const Entry* FindEntry(std::span<const Entry> entries, absl::string_view name) {
  const auto found = std::partition_point(entries.begin(), entries.end(),
                                          [name](const Entry& entry) { return absl::string_view(entry.name) < name; });
  return found != entries.end() && found->name == name ? &*found : nullptr;
}

}  // namespace shardfeed::server
