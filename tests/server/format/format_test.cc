#include <random>

#include "server/format/array/array_reader.h"
#include "server/format/array/codecs.h"
#include "server/format/hdf5/hdf5_format.h"
#include "server/format/numbers.h"
#include "tests/fuzz/targets.h"
#include "tests/support/shards.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::span<const std::byte> BytesOf(const std::string& text) { return std::as_bytes(std::span(text)); }

TEST(FuzzTargets, AcceptTheirSeedsAndSurviveMutations) {
  std::mt19937 random(1);
  for (const FuzzTarget& target : FuzzTargets()) {
    int refused = 0;
    for (const std::string& seed : target.seeds()) {
      ASSERT_TRUE(target.run(seed)) << target.name;
      for (int round = 0; round < 3000; ++round) {
        std::string input = seed;
        for (uint32_t edits = 1 + random() % 3; edits > 0; --edits) {
          input[random() % input.size()] = static_cast<char>(random() >> random() % 32);
        }
        if (round % 8 == 0) input.resize(random() % input.size());
        refused += target.run(input) ? 0 : 1;
      }
    }
    EXPECT_GT(refused, 500) << target.name;
  }
}

TEST(Fletcher32, AcceptsBothStoredByteOrdersAndAnOddLength) {
  // The words 0x6162, 0x6364 and 0x6500 sum to 0x29C7, and their running sums to 0x4FF0.
  EXPECT_TRUE(HasValidFletcher32(BytesOf("abcde\xC7\x29\xF0\x4F")));
  EXPECT_TRUE(HasValidFletcher32(BytesOf("abcde\x29\xC7\x4F\xF0")));
  EXPECT_FALSE(HasValidFletcher32(BytesOf("abcdf\xC7\x29\xF0\x4F")));
  EXPECT_TRUE(HasValidFletcher32(BytesOf("\xFF\xFF\xFF\xFF\xFF\xFF")));
  EXPECT_FALSE(HasValidFletcher32(BytesOf("abc")));
}

TEST(RunCopy, WritesRunsOfEverySizeAndNothingBetweenThem) {
  constexpr uint64_t kRuns = 11;
  for (uint64_t size = 1; size < 140; ++size) {
    std::vector<std::byte> tile(kRuns * (size + 1));
    std::vector<std::byte> expected(kRuns * (size + 3));
    for (size_t i = 0; i < tile.size(); ++i) tile[i] = static_cast<std::byte>(1 + i % 251);
    for (uint64_t run = 0; run < kRuns; ++run) {
      std::copy_n(&tile[1 + run * (size + 1)], size, &expected[3 + run * (size + 3)]);
    }
    std::vector<std::byte> out(expected.size());
    RunCopy({1, 3, size, kRuns, size + 1, size + 3}, tile.data(), out.data());
    ASSERT_EQ(out, expected) << size;
  }
}

TEST(CastNumbers, FindsAMisfitAtAnyPlaceInAVector) {
  for (size_t place = 0; place < 70; ++place) {
    std::vector<uint64_t> numbers(70, 5);
    std::vector<int64_t> out(numbers.size());
    const auto cast = [&] {
      return ErrorOf(CastNumbers(DType::kUint64, reinterpret_cast<const std::byte*>(numbers.data()), numbers.size(),
                                 DType::kInt64, reinterpret_cast<std::byte*>(out.data())));
    };
    ASSERT_EQ(cast(), "");
    ASSERT_THAT(out, ::testing::Each(5));
    numbers[place] = uint64_t{1} << 63;
    ASSERT_THAT(cast(), HasSubstr("9223372036854775808 does not fit in int64"));
  }
}

TEST(Pick, FollowsNumpy) {
  const auto indexes = [](const Pick& pick) {
    std::vector<uint64_t> all;
    for (const server::Run run : pick.Resolve(5)) {
      for (uint64_t i = run.first; i < run.end(); ++i) all.push_back(i);
    }
    EXPECT_EQ(all.size(), pick.Count(5));
    return all;
  };
  EXPECT_THAT(indexes({-2}), ElementsAre(3, 4));
  EXPECT_THAT(indexes({-9, 99, 2}), ElementsAre(0, 2, 4));
  EXPECT_THAT(indexes({4, 1}), ElementsAre());
  EXPECT_THAT(indexes({.list = {-1, 0, 1, 1}}), ElementsAre(4, 0, 1, 1));
  EXPECT_FALSE((Pick{.list = {-6}}).Fits(5));
}

// Logs what is asked of it.
class LoggedSource : public MemorySource {
 public:
  LoggedSource(std::string bytes, std::string name, std::string& log)
      : MemorySource(std::move(bytes), std::move(name)), log_(log) {}

  void ExpectRows(std::span<const ByteRange> ranges) const override { Log("expect", ranges); }
  absl::Status ReadRows(std::span<const ByteRange> ranges) const override {
    Log("read", ranges);
    return Read(ranges);
  }

 private:
  void Log(absl::string_view what, std::span<const ByteRange> ranges) const {
    absl::StrAppend(&log_, what, " ", ranges.size(), " of ", name(), "; ");
  }

  std::string& log_;
};

TEST(ArrayReader, AnnouncesScatteredRowsOfAllFilesBeforeItReadsAny) {
  const auto read = [](uint64_t rows) {
    std::string log;
    MemoryShards shards;
    const ArrayIndex index =
        ArrayIndex::OfOne("letters", {8}, {0}, {{1, {{.kind = ValueKind::kNumber, .size = 1}}}, Storage::kContiguous});
    const ArrayShard a(Hdf5Format(), shards.Prepare(std::make_shared<LoggedSource>("abcdefgh", "a", log)), index);
    const ArrayShard b(Hdf5Format(), shards.Prepare(std::make_shared<LoggedSource>("ABCDEFGH", "b", log)), index);
    std::string out(4 * rows, '?');
    auto* place = reinterpret_cast<std::byte*>(out.data());
    ArrayReader reader;
    for (const ArrayShard* file : {&a, &b}) {
      for (const uint64_t first : {0, 5}) {
        const Column column{file, file->tree().arrays.data()};
        EXPECT_EQ(ErrorOf(reader.Queue(column, Projection(), {first, rows}, std::exchange(place, place + rows))), "");
      }
    }
    EXPECT_EQ(ErrorOf(reader.Flush()), "");
    return log + out;
  };
  EXPECT_EQ(read(1), "expect 2 of a; expect 2 of b; read 2 of a; read 2 of b; afAF");
  EXPECT_EQ(read(3), "read 2 of a; read 2 of b; abcfghABCFGH");
}

// A 3 x 3 array of letters in 2 x 2 chunks, of which the last was never written.
class LettersTest : public ::testing::Test {
 protected:
  LettersTest() { index_.chunks = {{0, 0, 4}, {1, 4, 4}, {2, 8, 4}}; }

  std::string Read(const Projection& projection, server::Run rows) {
    const ArrayShard file(Hdf5Format(), shards_.Prepare("abdec?f?gh??"), index_);
    Values out{Buffer(rows.count * projection.RowElements({3, 3}))};
    const absl::Status status = file.Read({&file, file.tree().arrays.data()}, projection, rows, out);
    return status.ok() ? std::string(reinterpret_cast<char*>(out.elements.data()), out.elements.size())
                       : ErrorOf(status);
  }

  MemoryShards shards_;
  ArrayIndex index_ =
      ArrayIndex::OfOne("letters", {3, 3}, {0, {0, 3}},
                        {{1, {{.kind = ValueKind::kNumber, .size = 1}}, {2, 2}}, Storage::kChunked, {}, "."});
};

TEST_F(LettersTest, RowsComeTogetherFromTilesAlongEitherAxis) {
  EXPECT_EQ(Read(Projection(0), {0, 3}), "abcdefgh.");
  EXPECT_EQ(Read(Projection(1), {1, 2}), "behcf.");
  EXPECT_EQ(Read(Projection(0, {{.list = {2, 0, 2}}}), {1, 2}), "fdf.g.");
}

TEST_F(LettersTest, AChunkOfTheWrongSizeOrPastTheEndIsNamed) {
  index_.chunks[1].size = 3;
  index_.chunks[2].offset = 9;
  EXPECT_THAT(Read(Projection(0), {0, 1}), HasSubstr("/memory: 'letters': the chunk at [0, 2] is damaged"));
  EXPECT_THAT(Read(Projection(0), {2, 1}), HasSubstr("past the end"));
}

}  // namespace
}  // namespace shardfeed::server
