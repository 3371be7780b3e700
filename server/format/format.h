#ifndef SHARDFEED_SERVER_FORMAT_FORMAT_H_
#define SHARDFEED_SERVER_FORMAT_FORMAT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/base/hash.h"
#include "server/base/table.h"
#include "server/base/wire.h"
#include "server/format/options.h"
#include "server/format/shard.h"

namespace shardfeed::server {

class HelperPool;
class FileResources;

// What formats may use. It outlives their shards.
struct FormatResources {
  FileResources& files;
  HelperPool& helpers;
  CacheFolder& cache;
};

// A file that is about to be indexed, or whose index is about to be loaded.
struct Opening {
  std::shared_ptr<const ByteSource> source;
  const FormatOptions& options;
  FormatResources resources;
  TableName index_name;
  std::atomic<uint64_t>* items = nullptr;  // If set, slow work adds the objects and chunks that it has found.

  uint64_t identity() const { return StableHash().AddText(index_name.key).value(); }

  // For a table that belongs to the index.
  TableName NameOf(absl::string_view table) const {
    return {absl::StrCat(index_name.name, "\n", table), index_name.key};
  }
};

// What a dataset says of one of its fields.
struct FieldRequest {
  absl::string_view name;
  std::optional<DType> dtype;
  std::optional<DefaultValue> default_value;
};

// A kind of file. It has no state, and only its own folder and the table in formats.cc name it.
class Format {
 public:
  struct Ending {
    // The highest. Beside other data, an archive is likely to be what that was unpacked from.
    static constexpr int kArchiveRank = 4;

    absl::string_view text;
    int rank = 1;  // In a folder, files of a higher one are taken for notes beside the data.
  };

  // Checks a field's columns, of which there is at least one, against each other and the request. Returns how they are
  // all to be read, unless their files settle that. Errors name the file.
  using ChooseRule = absl::StatusOr<std::optional<ValueRule>> (*)(const FieldRequest&, std::span<const Column>);

  struct Traits {
    absl::string_view name;
    std::vector<Ending> endings;
    absl::string_view magic;      // If not empty, what only its files start with. It overrules their names.
    absl::string_view companion;  // If not empty, the ending of a file beside each, which holds its values.
    std::vector<OptionSpec> options;
    ChooseRule choose_rule = nullptr;  // Formats that have the same can share a field.
    // If set, it takes a folder whole. One is taken for its own if it holds more files of which this holds than data
    // files.
    bool (*is_typical_in_folder)(absl::string_view name) = nullptr;
    std::vector<std::string> marks;  // If not empty, it takes a folder that holds one of these as one file.
    bool is_table = true;
    bool infers_types = false;       // From the values, unless a dtype is declared.
    bool may_be_compressed = false;  // As a whole.
    bool may_be_web_page = false;
    bool starts_with_name = false;          // Or with what looks like another kind of file's magic.
    bool needs_dtype = false;               // Which also implies the format, for a name that implies none.
    bool has_uneven_units = false;          // A block of an order then ends on a unit's bound in the largest field.
    bool has_parts = false;                 // A folder's files may lie in folders named KEY=VALUE.
    bool may_have_further_columns = false;  // Those that only some files have are served only if they are named.
  };

  explicit Format(Traits traits) : traits_(std::move(traits)) {}
  virtual ~Format() = default;

  const Traits& traits() const { return traits_; }
  absl::string_view name() const { return traits_.name; }

  // The options that bear on an index. Clients compare it among replicas, so it stays the same in every release.
  virtual std::string OptionsKey(const FormatOptions& /*options*/) const { return ""; }

  // Differs whenever the same file might get another index.
  virtual std::string IndexVersion() const = 0;

  // Whether the options vouch for a file, whatever it starts with; and what is wrong with a start that is no other
  // format's, as a cause and a way out.
  virtual bool TakesAnyStart(const FormatOptions& /*options*/) const { return false; }
  virtual absl::Status CheckStart(absl::string_view /*head*/) const { return absl::OkStatus(); }

  // If the file names others, which are the samples: their folder, relative to its own. That is then what is opened.
  virtual std::optional<std::string> FolderNamedBy(absl::string_view /*file*/, const FormatOptions& /*options*/) const {
    return std::nullopt;
  }

  // Errors name the file.
  virtual absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const = 0;

  // From what Shard::Save gave, or from any bytes at all. Null if the file must be indexed again.
  virtual absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const = 0;

  // A helper process's main function, for a format that has helpers.
  virtual void RunHelper() const {}

 protected:
  // An OptionsKey, from optional values.
  template <typename... Options>
  std::string KeyOf(const Options&... options) const {
    std::string key(name());
    ((key += options ? "+" + ToWire(*options) : "-"), ...);
    return key;
  }

 private:
  const Traits traits_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_FORMAT_H_
