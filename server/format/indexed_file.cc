#include "server/format/indexed_file.h"

#include <deque>
#include <vector>

#include "common/status.h"
#include "common/text.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

std::string PathOf(const FileIndex& index, const Array& array) {
  std::vector<bool> seen(index.groups.size());
  std::deque<std::pair<uint32_t, std::string>> groups = {{0, ""}};
  const auto is_it = [&](const Entry& entry) {
    return entry.kind == Entry::Kind::kArray && &index.arrays[entry.target] == &array;
  };
  for (; !groups.empty(); groups.pop_front()) {
    const auto& [number, prefix] = groups.front();
    for (const Entry& attribute : index.groups[number].attributes.of(index.entries)) {
      if (is_it(attribute)) return absl::StrCat(prefix, "@", attribute.name);
    }
    for (const Entry& entry : index.groups[number].children.of(index.entries)) {
      if (is_it(entry)) return prefix + entry.name;
      if (entry.kind == Entry::Kind::kArray) {
        for (const Entry& attribute : index.arrays[entry.target].attributes.of(index.entries)) {
          if (is_it(attribute)) return absl::StrCat(prefix, entry.name, "@", attribute.name);
        }
      } else if (entry.kind == Entry::Kind::kGroup && !seen[entry.target]) {
        seen[entry.target] = true;
        groups.emplace_back(entry.target, absl::StrCat(prefix, entry.name, "/"));
      }
    }
  }
  return "?";
}

}  // namespace

absl::StatusOr<std::optional<Chunk>> IndexedFile::FindChunk(const Array& array, uint64_t number) const {
  // Numbers rise by at least one a place, so where every chunk is written the first guess is right.
  uint64_t low = 0;
  uint64_t high = std::min<uint64_t>(array.parts.count, number + 1);
  for (uint64_t guess = high - 1; low < high; guess = low + (high - low) / 2) {
    const uint64_t place = array.parts.first + guess;
    SF_ASSIGN_OR_RETURN(const Chunk chunk, chunk_table ? chunk_table->At(place) : index.chunks[place]);
    if (chunk.number == number) return chunk;
    chunk.number < number ? low = guess + 1 : high = guess;
  }
  return std::nullopt;
}

std::string HelperPath(const std::string& name) { return IsUrl(name) ? "/" + name : name; }

std::string Describe(const ArrayRef& ref) {
  return absl::StrCat(Printable(ref.file->source->name()), ": ", Quoted(PathOf(ref.file->index, *ref.array)));
}

}  // namespace shardfeed::server
