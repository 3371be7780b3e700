#include "server/storage/key_store.h"

#include <filesystem>

#include "common/status.h"
#include "common/text.h"
#include "server/storage/local_file.h"

namespace shardfeed::server {
namespace {

class KeysOnDisk : public KeyStore {
 public:
  KeysOnDisk(std::string folder, DescriptorPool& descriptors) : folder_(std::move(folder)), descriptors_(descriptors) {}

  // A link that leads nowhere stands for a file that has not been fetched, so it is an error.
  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& key, bool /*afresh*/) const override {
    const std::filesystem::path path = folder_ / key;
    if (std::error_code ignored;
        std::filesystem::symlink_status(path, ignored).type() == std::filesystem::file_type::not_found) {
      std::filesystem::path above = path.parent_path();
      while (above != folder_ && !std::filesystem::is_symlink(above, ignored) &&
             !std::filesystem::exists(above, ignored)) {
        above = above.parent_path();
      }
      if (above == folder_ || std::filesystem::exists(above, ignored)) return nullptr;
    }
    return OpenLocalFile(path, descriptors_);
  }

  absl::StatusOr<std::vector<std::string>> FoldersIn(const std::string& folder) const override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator at(folder_ / folder, error);
         !error && at != std::filesystem::directory_iterator(); at.increment(error)) {
      if (std::error_code ignored; at->is_directory(ignored)) names.push_back(at->path().filename());
    }
    if (!error) return names;
    return FailedPrecondition(Printable((folder_ / folder).string()), ": ", error.message(),
                              "; let the daemon's user list it");
  }

 private:
  const std::filesystem::path folder_;
  DescriptorPool& descriptors_;
};

class SourceOfKeys : public ByteSource {
 public:
  SourceOfKeys(std::string name, std::shared_ptr<const KeyStore> keys, uint64_t prefetch_room)
      : name_(std::move(name)), keys_(std::move(keys)), prefetch_room_(prefetch_room) {}

  const std::string& name() const override { return name_; }
  uint64_t size() const override { return 0; }
  std::string version() const override { return ""; }
  absl::Status Read(std::span<const ByteRange> ranges) const override { return CheckWithin(ranges); }
  absl::Status CheckUnchanged(std::chrono::steady_clock::time_point /*since*/) const override {
    return absl::OkStatus();
  }
  uint64_t prefetch_room() const override { return prefetch_room_; }
  std::shared_ptr<const KeyStore> keys() const override { return keys_; }

 private:
  const std::string name_;
  const std::shared_ptr<const KeyStore> keys_;
  const uint64_t prefetch_room_;
};

}  // namespace

std::shared_ptr<const KeyStore> LocalKeyStore(std::string folder, DescriptorPool& descriptors) {
  return std::make_shared<KeysOnDisk>(std::move(folder), descriptors);
}

std::shared_ptr<const ByteSource> KeyStoreSource(std::string name, std::shared_ptr<const KeyStore> keys,
                                                 uint64_t prefetch_room) {
  return std::make_shared<SourceOfKeys>(std::move(name), std::move(keys), prefetch_room);
}

}  // namespace shardfeed::server
