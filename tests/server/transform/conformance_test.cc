#include <map>
#include <numeric>
#include <thread>

#include "common/status.h"
#include "server/format/numbers.h"
#include "server/transform/transforms.h"
#include "tests/support/datasets.h"

namespace shardfeed::server {
namespace {

using ::testing::HasSubstr;

// A request for a transform on float64 values, one of these and what it becomes, and one that it must refuse.
struct Example {
  FieldView request;
  double value;
  double result;
  double refused;
};

const Example& ExampleOf(const TransformKind& kind) {
  static const std::map<absl::string_view, Example> examples = {
      {"unpack", {{.unpack = true}, 10, 23, 1e300}},
      {"cast", {{.cast = DType::kInt16}, -7.9, -7, 40'000}},
  };
  return examples.at(kind.name);
}

class TransformConformance : public DatasetTest, public ::testing::WithParamInterface<TransformKind> {
 protected:
  void SetUp() override {
    folder_.Write("a.csv", "x\n0.5\n");
    dataset_ = Open("a.csv").value();
    field_ = {.name = "x", .columns = dataset_->fields()[0].columns, .dtype = DType::kFloat64, .scalings = {{2, 3}}};
    step_ = GetParam().bind(field_, ExampleOf(GetParam()).request, field_.dtype).value();
    ASSERT_NE(step_, nullptr);
  }

  // It also checks that nothing is written past the end.
  absl::StatusOr<std::vector<double>> Apply(std::span<const double> values) const {
    constexpr std::byte kGuard{0xA5};
    std::vector<std::byte> out(values.size() * DTypeSize(step_->output()) + 1, kGuard);
    SF_RETURN_IF_ERROR(step_->Apply(std::as_bytes(values), {}, out.data()));
    EXPECT_EQ(out.back(), kGuard);
    std::vector<double> results(values.size());
    SF_RETURN_IF_ERROR(CastNumbers(step_->output(), out.data(), values.size(), DType::kFloat64,
                                   reinterpret_cast<std::byte*>(results.data())));
    return results;
  }

  std::shared_ptr<const Dataset> dataset_;
  Field field_;
  std::unique_ptr<const Transform> step_;
};

TEST_P(TransformConformance, IsLeftOutUnlessAskedFor) {
  EXPECT_EQ(GetParam().bind(field_, {}, field_.dtype).value(), nullptr);
  EXPECT_TRUE(Transforms::Bind(field_, {}, field_.dtype).value().empty());
  EXPECT_EQ(Transforms::Bind(field_, ExampleOf(GetParam()).request, field_.dtype).value().dtype, step_->output());
}

TEST_P(TransformConformance, GivesItsResultForAnyNumberOfValues) {
  const Example& example = ExampleOf(GetParam());
  for (const size_t count : {0, 1, 511, 513, 5000}) {
    EXPECT_EQ(Apply(std::vector(count, example.value)).value(), std::vector(count, example.result));
  }
}

TEST_P(TransformConformance, GivesTheSameInPartsAndOnSeveralThreads) {
  std::vector<double> values(3000);
  std::iota(values.begin(), values.end(), -1000.25);
  std::vector<double> front;
  std::thread other([&] { front = Apply(std::span(values).first(777)).value(); });
  const std::vector<double> back = Apply(std::span(values).subspan(777)).value();
  other.join();
  front.insert(front.end(), back.begin(), back.end());
  EXPECT_EQ(front, Apply(values).value());
}

TEST_P(TransformConformance, ARefusedValueIsOutOfRangeAndNamesTheFieldAndTheWayOut) {
  const absl::Status status = Apply(std::vector{ExampleOf(GetParam()).value, ExampleOf(GetParam()).refused}).status();
  EXPECT_TRUE(absl::IsOutOfRange(status));
  EXPECT_THAT(std::string(status.message()), AllOf(HasSubstr("'x'"), HasSubstr("; ")));
}

INSTANTIATE_TEST_SUITE_P(All, TransformConformance, ::testing::ValuesIn(AllTransforms().begin(), AllTransforms().end()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace

}  // namespace shardfeed::server
