#include "server/rpc/authenticator.h"
#include "server/rpc/gate.h"
#include "server/rpc/listen_address.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

using ::testing::HasSubstr;

TEST(Authenticator, KnowsEachSecretOfATokenUntilTheTokensChange) {
  Authenticator authenticator(false);
  EXPECT_EQ(authenticator.Identify({}).value(), Caller());
  authenticator.SetTokens(std::vector<Token>{{{"old", "new"}, {"team"}}});
  EXPECT_EQ(authenticator.Identify({"Bearer old"}).value().token, "team");
  EXPECT_EQ(authenticator.Identify({"bearer  new "}).value().token, "team");
  for (const char* header : {"", "old", "Bearer ", "Bearer ol", "Basic old"}) {
    EXPECT_TRUE(absl::IsUnauthenticated(authenticator.Identify({header}).status())) << header;
  }
  authenticator.SetTokens(std::vector<Token>());
  EXPECT_THAT(ErrorOf(authenticator.Identify({"Bearer old"})), HasSubstr("does not know this token"));
}

TEST(Authenticator, ATokenDoesNotStandInForACertificate) {
  Authenticator authenticator(true);
  authenticator.SetTokens(std::vector<Token>{{{"secret"}, {"team"}}});
  EXPECT_THAT(ErrorOf(authenticator.Identify({"Bearer secret"})), HasSubstr("client certificate"));
  EXPECT_EQ(ErrorOf(authenticator.Identify({"Bearer secret", true})), "");
}

TEST(Gate, CountsRefusalsAndRunsNothingForAStrangerOrOnceItIsClosed) {
  Authenticator authenticator(false);
  Gate gate(authenticator);
  int answers = 0;
  const auto serve = [&] {
    grpc::ServerContext context;
    const auto answer = [&](const Caller&) {
      return ++answers == 1 ? absl::OkStatus() : absl::NotFoundError("none; ask for another");
    };
    return gate.Serve(context, answer).error_code();
  };
  EXPECT_EQ(serve(), grpc::OK);
  EXPECT_EQ(serve(), grpc::NOT_FOUND);
  authenticator.SetTokens(std::vector<Token>());
  EXPECT_EQ(serve(), grpc::UNAUTHENTICATED);
  authenticator.SetTokens(std::nullopt);
  gate.Close();
  EXPECT_EQ(serve(), grpc::UNAVAILABLE);
  EXPECT_EQ(answers, 2);
  EXPECT_EQ(gate.refusals()[grpc::NOT_FOUND], 1U);
}

TEST(ListenAddress, AFileIsNeverTakenForASocket) {
  const TemporaryFolder folder;
  EXPECT_THAT(ErrorOf(CheckListenAddress("unix:" + folder.Write("file", ""))), HasSubstr("is not a socket"));
  EXPECT_EQ(ErrorOf(CheckListenAddress("unix:" + (folder.path() / "free").string())), "");
  EXPECT_FALSE(IsBeyondLoopback("127.3.2.1:1") || IsBeyondLoopback("unix:/a"));
  EXPECT_TRUE(IsBeyondLoopback("0.0.0.0:1"));
}

}  // namespace
}  // namespace shardfeed::server
