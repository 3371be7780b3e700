#include "common/address.h"
#include "common/buffer_recycler.h"
#include "common/text.h"
#include "shardfeed/tensor.h"
#include "tests/support/testing.h"

namespace shardfeed {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(ParseSize, TakesPowersOf1024HoweverWritten) {
  EXPECT_EQ(ParseSize("4096").value(), 4096U);
  for (const char* text : {"1536M", "1.5G", "1.5 GiB", "1536mb", " 1572864k "}) {
    EXPECT_EQ(ParseSize(text).value(), 1536U << 20) << text;
  }
  for (const char* text : {"", "G", "-1", "1.5", "1,5G", "1GG", "1e3", "1.2.3M", "99999999T"}) {
    EXPECT_FALSE(ParseSize(text).ok()) << text;
  }
}

TEST(ParseCount, TakesDecimalDigitsOnly) {
  EXPECT_EQ(ParseCount("010").value(), 10U);
  EXPECT_EQ(ParseCount("18446744073709551615").value(), UINT64_MAX);
  for (const char* text : {"", "-1", "+1", "0x10", "1 ", "18446744073709551616"}) {
    EXPECT_FALSE(ParseCount(text).ok()) << text;
  }
}

TEST(Text, FormatsNumbersForPeopleAndForFlags) {
  EXPECT_EQ(CountOf(1234567, "row"), "1,234,567 rows");
  EXPECT_EQ(FormatSize(1536), "1.5 KiB");
  EXPECT_EQ(SizeSetting(3 << 20), "3M");
  EXPECT_EQ(SizeSetting(1025), "1025");
}

TEST(Text, EscapesWhatATerminalOrProtobufWouldTripOver) {
  EXPECT_EQ(Printable("é\n\x1b\xff\xc2\x9b"), "é\\x0a\\x1b\\xff\\xc2\\x9b");
  EXPECT_EQ(ValidUtf8("é\n\xff\xed\xa0\x80"), "é\n\\xff\\xed\\xa0\\x80");
  EXPECT_EQ(DoubleQuoted("a\"\\\n"), R"("a\"\\\u000a")");
}

TEST(Text, FindsTheNearestName) { EXPECT_EQ(NearestName("Shufle", {"files", "shuffle_bytes", "shuffle"}), "shuffle"); }

TEST(Address, IsAHostAndPortOrASocket) {
  for (const char* text : {"localhost:1", "[::1]:65535", "unix:/tmp/s", "unix:relative"}) {
    EXPECT_EQ(GrpcTarget(ParseAddress(text).value()), text);
  }
  for (const char* text : {"", "host", ":1", "host:", "host:65536", "::1:5", "http://host:1", "unix:"}) {
    EXPECT_FALSE(ParseAddress(text).ok()) << text;
  }
}

TEST(BufferRecycler, ReusesABufferOnlyOnceItIsReleased) {
  auto recycler = std::make_unique<BufferRecycler>(1000);
  std::shared_ptr<Buffer> first = recycler->Take(100);
  const std::byte* const bytes = first->data();
  const std::shared_ptr<Buffer> second = recycler->Take(100);
  EXPECT_NE(second->data(), bytes);
  first.reset();
  EXPECT_EQ(recycler->Take(50)->data(), bytes);
  recycler.reset();
  EXPECT_EQ(second->size(), 100U);
}

TEST(Tensor, GivesOnlyItsOwnType) {
  const auto numbers = std::make_shared<std::vector<int32_t>>(std::vector<int32_t>{1, 2});
  const Tensor tensor(DType::kInt32, {2}, {numbers, reinterpret_cast<const std::byte*>(numbers->data())}, 8);
  const std::span<const int32_t> values = tensor.values<int32_t>().value();
  EXPECT_THAT(std::vector(values.begin(), values.end()), ElementsAre(1, 2));
  EXPECT_THAT(ErrorOf(tensor.values<float>()), HasSubstr("holds int32, not float32"));
  EXPECT_FALSE(tensor.strings().ok());
}

}  // namespace
}  // namespace shardfeed
