#include <fcntl.h>

#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "common/status.h"
#include "server/format/data_folder_rule.h"
#include "server/storage/file_system.h"
#include "server/storage/listing.h"
#include "server/storage/local_file.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(FileSystem, ListsFilesFoldersAndGlobs) {
  FileResources resources(1, "", 0, 0);
  FileSystem system(resources, {});
  const DataFolderRule rule({});
  const TemporaryFolder folder;
  for (const char* name : {"a10.h5", "a2.HDF5", "notes.txt", ".hidden.h5", "sub/deep/b.h5", "odd[1].h5"}) {
    folder.Write(name, "");
  }
  std::filesystem::create_directory_symlink(folder.path(), folder.path() / "sub" / "loop");
  const auto list = [&](const std::vector<std::string>& patterns) {
    std::vector<std::string> files = system.List({patterns}, folder.path(), rule).value();
    for (std::string& file : files) file.erase(0, folder.path().string().size() + 1);
    return files;
  };
  EXPECT_THAT(list({"."}), ElementsAre("a2.HDF5", "a10.h5", "odd[1].h5"));
  EXPECT_THAT(list({"**/[ab]*.h5"}), ElementsAre("a10.h5", "sub/deep/b.h5"));
  EXPECT_THAT(list({"odd[1].h5", "notes.txt", "./sub/../notes.txt", "sub/deep/"}),
              ElementsAre("notes.txt", "odd[1].h5", "sub/deep/b.h5"));
  EXPECT_THAT(ErrorOf(system.List({{"a10.h5", "c*"}}, folder.path(), rule)), HasSubstr("c*: no file matches"));
}

TEST(CommonFolder, EndsAtAWholeName) { EXPECT_EQ(CommonFolder({"/data/train/a.h5", "/data/test/a.h5"}), "/data/"); }

TEST(LocalFile, ReadsRangesInAnyOrderThroughOneDescriptor) {
  const TemporaryFolder folder;
  DescriptorPool pool(1);
  const auto first = OpenLocalFile(folder.Write("first", "0123456789"), pool).value();
  const auto second = OpenLocalFile(folder.Write("second", "abc"), pool).value();
  std::string out(7, '\0');
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(out));
  const ByteRange ranges[] = {{1, bytes.first(2)}, {6, bytes.subspan(2, 2)}, {0, bytes.subspan(4, 2)}};
  EXPECT_TRUE(first->Read(ranges).ok());
  EXPECT_TRUE(second->ReadAt(2, bytes.last(1)).ok());
  EXPECT_EQ(out, "126701c");
  EXPECT_THAT(ErrorOf(first->ReadAt(4, bytes)), HasSubstr("truncated"));
}

TEST(LocalFile, RefusesAnotherVersionButNotOtherPermissions) {
  const TemporaryFolder folder;
  DescriptorPool pool(1);
  const std::string path = folder.Write("file", "old");
  const auto file = OpenLocalFile(path, pool).value();
  std::byte byte{};
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  EXPECT_TRUE(file->ReadAt(0, {&byte, 1}).ok());
  folder.Write("file", "newer");
  EXPECT_THAT(ErrorOf(file->ReadAt(0, {&byte, 1})), HasSubstr("changed"));
  std::filesystem::remove(path);
  EXPECT_THAT(ErrorOf(file->CheckUnchanged(std::chrono::steady_clock::now())), HasSubstr("was removed"));
}

bool IsMapped(const std::string& path) {
  std::ostringstream mappings;
  mappings << std::ifstream("/proc/self/maps").rdbuf();
  return mappings.str().find(path) != std::string::npos;
}

std::string RandomBytes(size_t size, std::mt19937_64& random) {
  std::string bytes(size, '\0');
  std::generate(bytes.begin(), bytes.end(), [&] { return static_cast<char>(random() | 1); });
  return bytes;
}

absl::StatusOr<std::string> ReadRow(const ByteSource& file, ByteSpan row, size_t misalignment = 0) {
  std::string out(misalignment + row.size, '\0');
  const ByteRange range{row.offset, std::as_writable_bytes(std::span(out)).subspan(misalignment)};
  SF_RETURN_IF_ERROR(file.ReadRows({&range, 1}));
  return out.substr(misalignment);
}

TEST(LocalFile, GivesTheSameRowsOnceItIsMapped) {
  const TemporaryFolder folder;
  std::mt19937_64 random(1);
  const std::string bytes = RandomBytes(100'001, random);
  const std::string path = folder.Write("file", bytes);
  DescriptorPool pool(1, bytes.size());
  auto file = OpenLocalFile(path, pool).value();
  for (int i = 0; i < 500; ++i) {
    const uint64_t offset = random() % bytes.size();
    const uint64_t size = (random() % (bytes.size() - offset + 1)) >> (random() % 8);
    ASSERT_EQ(ReadRow(*file, {offset, size}, random() % 64).value(), bytes.substr(offset, size));
  }
  EXPECT_TRUE(IsMapped(path));
  EXPECT_THAT(ErrorOf(ReadRow(*file, {bytes.size() - 1, 2})), HasSubstr("truncated"));
  file.reset();
  EXPECT_FALSE(IsMapped(path));
}

TEST(LocalFile, NamesAFileThatIsTruncatedUnderItsMapping) {
  const TemporaryFolder folder;
  std::mt19937_64 random(2);
  const std::string bytes = RandomBytes(1 << 18, random);
  for (int i = 0; i < 50; ++i) {
    const std::string path = folder.Write("file", bytes);
    DescriptorPool pool(1, bytes.size());
    const auto file = OpenLocalFile(path, pool).value();
    for (int reads = 0; reads < 100; ++reads) ASSERT_TRUE(ReadRow(*file, {0, 1}).ok());
    ASSERT_TRUE(IsMapped(path));
    // Within the last page there is no signal, only zeros.
    const uint64_t left = i % 2 == 0 ? bytes.size() - 1 - random() % 100 : random() % bytes.size();
    std::thread truncating([&] { std::filesystem::resize_file(path, left); });
    absl::StatusOr<std::string> row = bytes;
    while (row.ok() && *row == bytes) row = ReadRow(*file, {0, bytes.size()});
    truncating.join();
    EXPECT_THAT(ErrorOf(row), HasSubstr(path + ": the file changed"));
  }
}

TEST(LocalFile, ForgetsItsMappingWhenItIsOpenedAgain) {
  const TemporaryFolder folder;
  DescriptorPool pool(1, 100);
  const std::string path = folder.Write("file", "old");
  const auto file = OpenLocalFile(path, pool).value();
  for (int reads = 0; reads < 100; ++reads) ASSERT_TRUE(ReadRow(*file, {0, 3}).ok());
  ASSERT_TRUE(IsMapped(path));
  ASSERT_TRUE(ReadRow(*OpenLocalFile(folder.Write("other", "x"), pool).value(), {0, 1}).ok());
  std::filesystem::rename(path, folder.path() / "moved");
  std::filesystem::last_write_time(folder.Write("file", "old"),
                                   std::filesystem::last_write_time(folder.path() / "moved"));
  std::fstream(folder.path() / "moved") << "new";
  for (int reads = 0; reads < 100; ++reads) ASSERT_EQ(ReadRow(*file, {0, 3}).value(), "old");
  EXPECT_TRUE(IsMapped(path));
}

TEST(MappingPool, TakesRoomOnlyFromFilesThatAreIdle) {
  const TemporaryFolder folder;
  std::array<Descriptor, 3> files;
  for (Descriptor& file : files) file = Descriptor(open(folder.Write("file", "12345").c_str(), O_RDONLY | O_CLOEXEC));
  MappingPool pool(12);
  const auto maps = [&, start = MappingPool::Clock::now()](size_t file, int seconds) {
    return pool.Use(files[file], 5, start + std::chrono::seconds(seconds)) != nullptr;
  };
  EXPECT_TRUE(maps(0, 0) && maps(1, 0) && maps(1, 50));
  EXPECT_FALSE(maps(2, 50));
  EXPECT_TRUE(maps(2, 70));
  EXPECT_FALSE(maps(0, 80));
  pool.Erase(files[1]);
  EXPECT_TRUE(maps(0, 80));
}

}  // namespace
}  // namespace shardfeed::server
