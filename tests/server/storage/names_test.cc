#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "server/storage/braces.h"
#include "server/storage/url.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Braces, ExpandAsInAShell) {
  EXPECT_THAT(ExpandBraces("p-{08..10}.h5").value(), ElementsAre("p-08.h5", "p-09.h5", "p-10.h5"));
  EXPECT_THAT(ExpandBraces("{a,b}/{9..10}").value(), ElementsAre("a/9", "a/10", "b/9", "b/10"));
  EXPECT_THAT(ExpandBraces("{x}{").value(), ElementsAre("{x}{"));
  EXPECT_FALSE(ExpandBraces("{0..1000}{0..1000}").ok());
  EXPECT_FALSE(ExpandBraces("{0..99999999999}").ok());
}

TEST(Url, AKeyIsTakenLetterByLetterAndAPathIsDecoded) {
  const Url key = ParseUrl("S3://bucket/a b+c%20?d=é").value();
  EXPECT_EQ(key.name(), "s3://bucket/a b+c%20?d=é");
  EXPECT_EQ(key.sent_path, "/a%20b%2Bc%2520%3Fd%3D%C3%A9");
  EXPECT_EQ(ParseUrl("http://Host/a%20b c#part").value().name(), "http://host/a b c");
}

TEST(Url, ShowsNoSecretEvenIfItIsMalformed) {
  const Url url = ParseUrl("https://me:hush@host/a?sig=hush").value();
  EXPECT_EQ(url.name(), "https://host/a");
  EXPECT_EQ(url.Target(), "https://host/a?sig=hush");
  for (const char* text : {"https://me:hu/hush@host/a", "s3://me:hush@bucket/a", "https://host/%00?hush"}) {
    EXPECT_FALSE(ParseUrl(text).ok());
    EXPECT_THAT(ErrorOf(ParseUrl(text)), Not(HasSubstr("hush")));
  }
}

TEST(Url, ALoginStaysWithinItsOrigin) {
  const Url base = ParseUrl("https://me:hush@host/data/a?sig=1").value();
  EXPECT_EQ(ResolveLink(base, "../b").value().Target(), "https://host/b");
  EXPECT_EQ(ResolveLink(base, "https://host/b").value().login, "me:hush");
  EXPECT_EQ(ResolveLink(base, "https://host:8443/b").value().login, "");
  EXPECT_EQ(ResolveLink(base, "//other/b").value().login, "");
}

}  // namespace
}  // namespace shardfeed::server
