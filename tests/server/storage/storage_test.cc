#include "server/format/detection.h"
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

}  // namespace
}  // namespace shardfeed::server
