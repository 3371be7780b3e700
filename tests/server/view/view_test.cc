#include "server/view/view.h"

#include "server/view/slice.h"
#include "tests/support/datasets.h"

namespace shardfeed::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ViewTest : public DatasetTest {
 protected:
  absl::StatusOr<std::shared_ptr<const ResolvedView>> Resolve(const View& view, const Shaping& shaping = {}) {
    std::string text = R"({"n": 1, "ids": [1, 2, 3], "s": ")" + std::string(100'000, 'x') + "\"}\n";
    for (int i = 0; i < 999; ++i) {
      text += R"({"n": 2, "ids": [4], "s": "short"})"
              "\n";
    }
    folder_.Write("a.jsonl", text);
    return ResolvedView::Resolve(Open("a.jsonl").value(), view, shaping);
  }
};

TEST(ParseSlice, FillsInAnEllipsisAndNamesWhatIsWrong) {
  const std::vector<SliceItem> items = ParseSlice("2, ..., [4, -1]", 4).value();
  EXPECT_TRUE(items[0].drops_dimension && items[1].pick.IsAll() && items[2].pick.IsAll());
  EXPECT_THAT(items[3].pick.list, ElementsAre(4, -1));
  for (const char* text : {"1,2,3", "::0", "a", "[1", "...,..."}) {
    EXPECT_THAT(ErrorOf(ParseSlice(text, 2)), HasSubstr("; ")) << text;
  }
}

TEST_F(ViewTest, TheSchemaHasEachTensorThatABatchWill) {
  std::vector<std::string> names;
  const View view{.fields = {"ids", "n"}, .field_views = {{"ids", {.mask = true, .rename = "tokens"}}}};
  const Schema schema = Resolve(view).value()->Describe();
  for (const FieldSchema& tensor : schema.fields) names.push_back(tensor.name);
  EXPECT_THAT(names, ElementsAre("tokens", "tokens_lengths", "tokens_mask", "n"));
}

TEST_F(ViewTest, LengthsAreThoseAfterTheSlice) {
  const auto view = Resolve({.field_views = {{"ids", {.slice = "1:"}}}}).value();
  EXPECT_THAT(view->Lengths("ids", {0, 2}).value(), ElementsAre(2, 0));
  EXPECT_THAT(ErrorOf(view->Lengths("n", {0, 1})), HasSubstr("name a ragged field"));
}

TEST_F(ViewTest, OnlyAFieldWithARareLongValueIsUsuallySmallerThanAtWorst) {
  const auto view = Resolve({.fields = {"ids", "s"}}).value();
  EXPECT_EQ(view->fields()[0].usual.batch, view->fields()[0].worst.batch);
  EXPECT_LT(view->fields()[1].usual.batch, 300U);
  EXPECT_GT(view->fields()[1].worst.batch, 100'000U);
}

TEST_F(ViewTest, WhatCannotBeServedIsRefusedWithTheWayOut) {
  EXPECT_THAT(ErrorOf(Resolve({.fields = {"m"}})), HasSubstr("choose from 'n', 'ids' and 's'"));
  EXPECT_THAT(ErrorOf(Resolve({.field_views = {{"ids", {.slice = "1"}}}})), HasSubstr("can be as short as 1"));
  EXPECT_THAT(ErrorOf(Resolve({.field_views = {{"s", {.cast = DType::kInt8}}}})), HasSubstr("remove the cast"));
  EXPECT_THAT(ErrorOf(Resolve({.padding = {.length = 2}})), HasSubstr("its longest sample has 3"));
  EXPECT_EQ(ErrorOf(Resolve({.padding = {.length = 2}}, {.goes_by_lengths = true, .max_length = 2})), "");
}

}  // namespace
}  // namespace shardfeed::server
