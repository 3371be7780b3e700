// What many tests share.
#ifndef SHARDFEED_TESTS_SUPPORT_TESTING_H_
#define SHARDFEED_TESTS_SUPPORT_TESTING_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace shardfeed {

// The message of a Status or StatusOr; empty if it is no error.
inline std::string ErrorOf(const absl::Status& status) { return std::string(status.message()); }
template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return ErrorOf(result.status());
}

// Whether the condition comes true within a time that only a fault would reach.
bool Eventually(absl::FunctionRef<bool()> condition);

// A new folder, removed with all it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

  // Creates the folders on the way too, and returns the file's path.
  std::string Write(const std::string& name, const std::string& contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_TESTS_SUPPORT_TESTING_H_
