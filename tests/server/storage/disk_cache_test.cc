#include "server/storage/disk_cache.h"

#include <gtest/gtest.h>

#include <fstream>
#include <thread>

#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kPage = DiskCache::kPage;
constexpr uint64_t kCell = DiskCache::kCell;

std::vector<std::byte> Contents(uint64_t file, uint64_t offset, uint64_t size) {
  std::vector<std::byte> bytes(size);
  for (uint64_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>((offset + i) % 251 + file);
  return bytes;
}

// How many of the bytes the cache lacks. Those that it gives must be right.
uint64_t Lacking(const DiskCache& cache, uint64_t file, uint64_t offset, uint64_t size) {
  const std::vector<std::byte> expected = Contents(file, offset, size);
  std::vector<std::byte> out(size);
  std::vector<ByteRange> missing;
  DiskCache::Reader(cache, file).Read({offset, out}, missing);
  uint64_t lacking = 0;
  for (const ByteRange& range : missing) {
    std::copy_n(&expected[range.offset - offset], range.out.size(), range.out.begin());
    lacking += range.out.size();
  }
  EXPECT_TRUE(out == expected);
  return lacking;
}

class DiskCacheTest : public ::testing::Test {
 protected:
  static void Write(DiskCache& cache, uint64_t file, uint64_t offset, uint64_t size) {
    EXPECT_EQ(ErrorOf(cache.Write(file, offset, Contents(file, offset, size))), "");
  }

  const TemporaryFolder folder_;
  DiskCache cache_{folder_.path(), 4 * kCell, 4};
  DiskCache neighbour_{folder_.path(), 4 * kCell, 4};
};

TEST_F(DiskCacheTest, AnOpenCellShowsWhatAnotherDaemonAdds) {
  Write(cache_, 1, 0, kPage);
  EXPECT_EQ(Lacking(cache_, 1, 100, 2 * kPage), kPage + 100);
  Write(neighbour_, 1, kPage, kPage + 100);
  EXPECT_EQ(Lacking(cache_, 1, 100, 2 * kPage), 0);
  EXPECT_EQ(Lacking(cache_, 2, 0, kPage), kPage);
}

TEST_F(DiskCacheTest, ADamagedPageReadsAsMissing) {
  Write(cache_, 1, 0, 3 * kPage);
  EXPECT_EQ(Lacking(cache_, 1, 0, 3 * kPage), 0);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_.path())) {
    if (!entry.is_regular_file() || entry.file_size() < kPage) continue;
    std::fstream(entry.path(), std::ios::in | std::ios::out).seekp(2 * kPage + 7).put('\xff');
  }
  EXPECT_EQ(Lacking(cache_, 1, 0, 3 * kPage), kPage);
}

TEST_F(DiskCacheTest, WritersKeepToTheLimitAndSpareWhatIsPinned) {
  const DiskCache::Pin pin(cache_, 9);
  ASSERT_TRUE(cache_.Grow(9, kCell).ok());
  Write(cache_, 9, 0, kCell);
  EXPECT_FALSE(cache_.Grow(9, 5 * kCell).ok());
  const auto churn = [this](uint64_t file) {
    for (uint64_t cell = 0; cell < 6; ++cell) {
      Write(cache_, file, cell * kCell, kCell / 2);
      Lacking(cache_, 3 - file, cell * kCell, kPage);
    }
  };
  std::thread other(churn, 1);
  churn(2);
  other.join();
  EXPECT_LE(cache_.used_bytes(), cache_.limit());
  EXPECT_GT(Lacking(neighbour_, 1, 0, kPage) + Lacking(neighbour_, 2, 0, kPage), 0);
  EXPECT_EQ(Lacking(neighbour_, 9, 0, kCell), 0);
}

}  // namespace
}  // namespace shardfeed::server
