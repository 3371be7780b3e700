#include "server/format/zarr/hierarchy.h"

#include <mutex>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/base/thread_pool.h"
#include "server/format/json_surrogates.h"
#include "server/storage/decoding.h"
#include "server/storage/json.h"

namespace shardfeed::server {
namespace {

constexpr char kAttributesKey[] = ".zattrs";
constexpr char kConsolidatedKey[] = ".zmetadata";

// Of a word or a whole number that Python writes bare, and that the parser would refuse; or 0.
size_t UnparsedLength(absl::string_view text) {
  const absl::string_view word = text.substr(0, text.find_first_of(",]}[{:\" \t\r\n"));
  if (word == "NaN" || word == "Infinity" || word == "-Infinity") return word.size();
  int64_t whole = 0;
  uint64_t large = 0;
  const bool is_whole = word.size() > 1 && word.find_first_not_of("-0123456789") == absl::string_view::npos;
  return is_whole && !absl::SimpleAtoi(word, &whole) && !absl::SimpleAtoi(word, &large) ? word.size() : 0;
}

std::string AsStrictJson(absl::string_view text) {
  std::string json;
  for (bool is_in_string = false; !text.empty();) {
    const bool starts_value = !is_in_string && !json.empty() && absl::StrContains(":,[ \t\r\n", json.back());
    const size_t word = starts_value ? UnparsedLength(text) : 0;
    const absl::string_view next = text.substr(0, word > 0 ? word : text[0] == '\\' ? 2 : 1);
    is_in_string ^= next == "\"";
    absl::StrAppend(&json, word > 0 ? "\"" : "", next, word > 0 ? "\"" : "");
    text.remove_prefix(next.size());
  }
  ForEachLoneSurrogate(json, [&](size_t place) { json.replace(place, 4, "fffd"); });
  return json;
}

std::string KeyIn(const std::string& path, absl::string_view name) {
  return absl::StrCat(path, path.empty() ? "" : "/", name);
}

ZarrNode NodeOfVersion3(const Json& document, std::string key) {
  ZarrNode node{document["node_type"].Text() == "array", true, "", document["attributes"].ToString(), std::move(key)};
  if (node.is_array) node.metadata = document.ToString();
  return node;
}

class HierarchyReader {
 public:
  HierarchyReader(const KeyStore& keys, const ByteSource& store, std::atomic<uint64_t>* items)
      : keys_(keys), store_(store), items_(items), waiters_(store.prefetch_room() > 0 ? kAskedAtOnce - 1 : 0) {}

  absl::StatusOr<Hierarchy> Read() && {
    simdjson::dom::parser parser;
    SF_ASSIGN_OR_RETURN(Json document, Load(kVersion3Key, parser));
    is_version_3_ = document.exists();
    if (!is_version_3_) {
      SF_ASSIGN_OR_RETURN(document, Load(kConsolidatedKey, parser));
    }
    const Json all = is_version_3_ ? document["consolidated_metadata"]["metadata"] : document["metadata"];
    if (is_version_3_) found_.nodes[""] = NodeOfVersion3(document, kVersion3Key);
    for (const auto& [key, own] : all.Members()) {
      is_version_3_ ? void(found_.nodes[key] = NodeOfVersion3(own, kVersion3Key)) : AddConsolidated(key, own);
    }
    if (!found_.nodes.contains("")) SF_RETURN_IF_ERROR(AddNode(""));
    if (!found_.nodes.contains("")) {
      return NotFound(Printable(store_.name()), ": it is no Zarr store, since it has no ", kVersion3Key, ", ",
                      kGroupKey, " or ", kArrayKey, "; check the path");
    }
    if (!all.is_object() && !found_.nodes[""].is_array) SF_RETURN_IF_ERROR(AddChildren("", 0));
    return std::move(found_);
  }

 private:
  static constexpr size_t kAskedAtOnce = 32;

  // It does not exist if the file does not.
  absl::StatusOr<Json> Load(const std::string& key, simdjson::dom::parser& parser) {
    constexpr uint64_t kLargestDocument = 256 << 20;
    SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> file, keys_.Open(key, true));
    if (file == nullptr) return Json(parser, "null");
    if (file->size() > kLargestDocument) {
      return ResourceExhausted(Printable(file->name()), ": it is over ", FormatSize(kLargestDocument),
                               "; remove it, or split the store");
    }
    SF_ASSIGN_OR_RETURN(const std::string text, file->ReadHead(file->size()));
    const Json document(parser, AsStrictJson(absl::StripPrefix(text, kByteOrderMark)));
    if (!document.is_object()) {
      return DataLoss(Printable(file->name()), ": it is no JSON object; restore it from a good copy");
    }
    std::lock_guard lock(mutex_);
    found_.version += StableHash().AddText(key).AddText(file->version()).value();
    return document;
  }

  void AddConsolidated(const std::string& key, const Json& document) {
    const size_t name = key.rfind('/') + 1;
    const absl::string_view kind = absl::string_view(key).substr(name);
    if (kind != kArrayKey && kind != kGroupKey && kind != kAttributesKey) return;
    ZarrNode& node = found_.nodes[key.substr(0, std::max<size_t>(name, 1) - 1)];
    node.key = kConsolidatedKey;
    node.is_array |= kind == kArrayKey;
    if (kind != kGroupKey) (kind == kArrayKey ? node.metadata : node.attributes) = document.ToString();
  }

  // It adds nothing for a folder that is no node.
  absl::Status AddNode(const std::string& path) {
    simdjson::dom::parser parser;
    ZarrNode node{.key = KeyIn(path, is_version_3_ ? kVersion3Key : kArrayKey)};
    SF_ASSIGN_OR_RETURN(Json document, Load(node.key, parser));
    node.is_array = document.exists();
    if (!is_version_3_ && !node.is_array) {
      SF_ASSIGN_OR_RETURN(document, Load(node.key = KeyIn(path, kGroupKey), parser));
    }
    if (!document.exists()) return absl::OkStatus();
    if (is_version_3_) {
      node = NodeOfVersion3(document, node.key);
    } else {
      node.metadata = node.is_array ? document.ToString() : "";
      SF_ASSIGN_OR_RETURN(document, Load(KeyIn(path, kAttributesKey), parser));
      node.attributes = document.is_object() ? document.ToString() : "";
    }
    if (items_ != nullptr) ++*items_;
    std::lock_guard lock(mutex_);
    found_.nodes[path] = std::move(node);
    return absl::OkStatus();
  }

  absl::Status AddChildren(const std::string& group, int depth) {
    constexpr int kDeepest = 32;
    if (depth > kDeepest) {
      return FailedPrecondition(Printable(store_.name()),
                                ": its groups nest too deep; remove the link that goes round");
    }
    SF_ASSIGN_OR_RETURN(const std::vector<std::string> names, keys_.FoldersIn(KeyIn(group, "")));
    SF_RETURN_IF_ERROR(waiters_.ForEach(names.size(), [&](size_t i) { return AddNode(KeyIn(group, names[i])); }));
    for (const std::string& name : names) {
      const auto child = found_.nodes.find(KeyIn(group, name));
      if (child != found_.nodes.end() && !child->second.is_array) {
        SF_RETURN_IF_ERROR(AddChildren(child->first, depth + 1));
      }
    }
    return absl::OkStatus();
  }

  const KeyStore& keys_;
  const ByteSource& store_;
  std::atomic<uint64_t>* const items_;
  ThreadPool waiters_;
  bool is_version_3_ = false;
  std::mutex mutex_;
  Hierarchy found_;
};

}  // namespace

absl::StatusOr<Hierarchy> Hierarchy::Read(const KeyStore& keys, const ByteSource& store, std::atomic<uint64_t>* items) {
  return HierarchyReader(keys, store, items).Read();
}

}  // namespace shardfeed::server
