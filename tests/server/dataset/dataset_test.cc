#include <random>
#include <set>

#include "absl/strings/match.h"
#include "tests/support/datasets.h"

namespace shardfeed::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Lines(uint64_t count) {
  std::string text;
  for (uint64_t i = 0; i < count; ++i) absl::StrAppend(&text, "[", i % 3 == 0 ? "" : "1,", "2]\n");
  return text;
}

TEST(IdSet, AgreesWithASetOfItsIdsWhetherItIsMappedOrNot) {
  const TemporaryFolder folder;
  std::mt19937 random(1);
  for (const uint64_t end : {0, 50, 20'000}) {
    CacheFolder cache(folder.path());
    IdSet::Writer writer(cache);
    std::vector<uint64_t> ids;
    for (uint64_t id = 0; id < end; ++id) {
      if (random() % 2 == 0) writer.Add({ids.emplace_back(id), 1});
    }
    const IdSet set = writer.Finish();
    ASSERT_EQ(set.size(), ids.size());
    for (size_t place = 0; place < ids.size(); ++place) {
      ASSERT_EQ(set.IdAt(place), ids[place]);
      ASSERT_EQ(set.PlacesBefore(ids[place]), place);
    }
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(DatasetTest, SubsetsAndTheirComplementsPartTheSamples) {
  folder_.Write("a.jsonl", Lines(1000));
  const auto dataset =
      Open("a.jsonl", {.subsets = {{"some", {.fraction = std::pair(0.2, 0.5)}}, {"rest", {.except = "some"}}}}).value();
  const auto some = dataset->Samples("some", {}).value();
  const auto rest = dataset->Samples("rest", {}).value();
  EXPECT_EQ(some->size(), 300U);
  for (uint64_t id = 0; id < 1000; ++id) ASSERT_NE(some->Contains(id), rest->Contains(id));
  EXPECT_THAT(ErrorOf(dataset->Samples("other", {})), HasSubstr("declares 'rest' and 'some'"));
}

TEST_F(DatasetTest, WindowsStayWithinTheirFiles) {
  folder_.Write("a.jsonl", Lines(5));
  folder_.Write("b.jsonl", Lines(4));
  const auto dataset = Open("*.jsonl").value();
  const auto windows = dataset->Samples("", {.length = 3, .stride = 2}).value();
  ASSERT_EQ(windows->size(), 3U);
  EXPECT_EQ(windows->layout().SourceOf(1).row, 2U);
  EXPECT_EQ(dataset->FileOf(windows->layout().SourceOf(2).object), "b.jsonl");
}

TEST_F(DatasetTest, LengthsAreReadOnceAndOnlyWhenAskedFor) {
  folder_.Write("a.jsonl", Lines(4));
  const auto dataset = Open("a.jsonl").value();
  const auto cached_files = [this] {
    return std::distance(std::filesystem::directory_iterator(folder_.path() / "cache"), {});
  };
  EXPECT_EQ(cached_files(), 1);
  const ValueLengths* lengths = dataset->LengthsOf(dataset->fields()[0]).value();
  EXPECT_THAT(std::vector(lengths->by_column[0].begin(), lengths->by_column[0].end()), ElementsAre(1, 2, 2, 1));
  EXPECT_EQ(cached_files(), 2);
  EXPECT_EQ(dataset->LengthsOf(dataset->fields()[0]).value(), lengths);
}

TEST_F(DatasetTest, AKeyThatSomeRowsLackIsWithheldUnlessItIsNamed) {
  folder_.Write("a.jsonl", "{\"x\": 1, \"rare\": 2}\n{\"x\": 2}\n");
  const auto dataset = Open("a.jsonl").value();
  EXPECT_NE(dataset->FieldNamed("x"), nullptr);
  ASSERT_EQ(dataset->withheld().size(), 1U);
  EXPECT_THAT(ErrorOf(dataset->withheld()[0].fault), HasSubstr("a.jsonl:2: 'rare' has no value"));
  EXPECT_THAT(ErrorOf(Open("a.jsonl", {.fields = {{.name = "rare"}}})), HasSubstr("'rare' has no value"));
}

TEST_F(DatasetTest, ABitmapAnswersAsTheSameRangesDo) {
  std::mt19937_64 random(1);
  for (const uint64_t one_in : {1, 2, 30, 2000}) {
    IdSet::Writer writer(store_.cache());
    std::vector<uint64_t> words(200);
    for (uint64_t id = 0; id < 64 * words.size(); ++id) {
      if (random() % one_in != 0) continue;
      writer.Add({id, 1});
      words[id / 64] |= uint64_t{1} << id % 64;
    }
    const IdSet ranges = writer.Finish();
    const IdSet bitmap = IdSet::OfBitmap(Table<uint64_t>::Of(words), store_.cache());
    ASSERT_EQ(bitmap.size(), ranges.size());
    for (int i = 0; i < 500; ++i) {
      const uint64_t id = random() % (64 * words.size() + 100);
      const uint64_t place = random() % ranges.size();
      const IdRange places{place, random() % std::min<uint64_t>(200, ranges.size() - place + 1)};
      ASSERT_EQ(bitmap.PlacesBefore(id), ranges.PlacesBefore(id));
      ASSERT_EQ(bitmap.IdAt(place), ranges.IdAt(place));
      ASSERT_EQ(bitmap.IdsAt(places), ranges.IdsAt(places));
    }
  }
}

TEST_F(DatasetTest, WhereComparesLargeIntegersExactlyAndNanAsNumpyDoes) {
  const std::array<double, 3> reals = {std::nan(""), 1.5, -2};
  folder_.Write("b.bin", std::string(reinterpret_cast<const char*>(reals.data()), sizeof(reals)));
  folder_.Write("a.csv", "id\n9007199254740993\n9007199254740992\n18446744073709551615\n");
  const FieldConfig real{
      .name = "a b", .patterns = {{"b.bin"}}, .options = {.dtype = ParseStoredType("float64").value()}};
  const auto dataset = Open("a.csv", {.fields = {{.name = "id"}, real}}).value();
  const auto kept = [&](const std::string& where) {
    const auto samples = dataset->Samples("", {}, where).value();
    return samples->IdsAt({0, samples->size()});
  };
  EXPECT_THAT(kept("id = 9007199254740993"), ElementsAre(IdRange{0, 1}));
  EXPECT_THAT(kept("id IN [18446744073709551615, -1]"), ElementsAre(IdRange{2, 1}));
  EXPECT_THAT(kept("`a b` <> -2"), ElementsAre(IdRange{0, 2}));
  EXPECT_THAT(kept("-2e+0 <= `a b`"), ElementsAre(IdRange{1, 2}));
}

TEST_F(DatasetTest, AnyExpressionIsAnsweredOrRefusedWithAWayOut) {
  folder_.Write("a.jsonl", R"({"n": 1, "s": "a", "b": true})");
  const auto dataset = Open("a.jsonl").value();
  const std::vector<std::string> words = {"n", "s", "b", "1",   "-",  "'a'", "'",  "\\", "(",  ")",
                                          "[", "]", ",", "not", "in", "and", "or", "<",  "==", "1e"};
  std::mt19937_64 random(1);
  int answered = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string text;
    for (uint64_t count = 1 + random() % 6; count > 0; --count) {
      absl::StrAppend(&text, words[random() % words.size()], random() % 4 == 0 ? "" : " ");
    }
    const auto samples = dataset->Samples("", {}, text);
    answered += samples.ok() ? 1 : 0;
    ASSERT_TRUE(samples.ok() || absl::StrContains(samples.status().message(), "; ")) << text;
  }
  EXPECT_GT(answered, 20);
}

TEST_F(DatasetTest, ASievingIsKeptWhileItIsAmongTheLatest) {
  folder_.Write("a.jsonl", Lines(1));
  const auto dataset = Open("a.jsonl").value();
  uint64_t runs = 0;
  const auto sieve = [&](uint64_t key) {
    return dataset->memos().sievings.Get(key, [&] { return Sieved{nullptr, ++runs}; })->left_out;
  };
  for (uint64_t key = 1; key < 40; ++key) {
    EXPECT_EQ(sieve(0), 1U);
    sieve(key);
  }
  EXPECT_EQ(sieve(1), 41U);
}

}  // namespace
}  // namespace shardfeed::server
