#include "server/transform/image/geometry.h"
#include "tests/server/plan/generators.h"

namespace shardfeed::server::image {
namespace {

int64_t Number(int64_t least, int64_t most) { return static_cast<int64_t>(Between(least, most)); }

Size AnySize() { return {Number(1, 60), Number(1, 60)}; }

Interval AnyPartOf(int64_t size) {
  const int64_t first = Number(0, size - 1);
  return {first, Number(1, size - first)};
}

// The same seed gives the same picture, of which this makes only a region.
Pixels Noise(Region region, uint64_t seed) {
  Pixels pixels(region.size());
  for (int64_t row = 0; row < region.rows.count; ++row) {
    for (int64_t column = 0; column < region.columns.count; ++column) {
      const uint64_t place = (region.rows.first + row) * 1000 + region.columns.first + column + seed;
      pixels.At(row, column) = place * place * 0x9E3779B97F4A7C15 >> 32;
    }
  }
  return pixels;
}

std::vector<Pixel> ColoursOf(const Pixels& pixels) {
  std::vector<Pixel> colours;
  for (int64_t row = 0; row < pixels.size().height; ++row) {
    for (int64_t column = 0; column < pixels.size().width; ++column) {
      colours.push_back(pixels.At(row, column) & 0xFFFFFF);
    }
  }
  return colours;
}

TEST(Resampling, AnyPartOnAnyProcessorIsThatPartOfThePortableWhole) {
  Check([] {
    const Resampling resize{AnySize(), AnySize(), static_cast<Filter>(Between(0, 2))};
    const Region all{{0, resize.to.height}, {0, resize.to.width}};
    const Region part{AnyPartOf(resize.to.height), AnyPartOf(resize.to.width)};
    const uint64_t seed = Between(0, 1 << 30);
    Pixels whole = resize.Run(Noise(resize.SourceOf(all), seed), all, Instructions::kPortable);
    whole.Crop(part);
    RC_ASSERT(ColoursOf(resize.Run(Noise(resize.SourceOf(part), seed), part)) == ColoursOf(whole));
  });
}

TEST(Resampling, AFlatColourStaysAsItIsAtAnyScale) {
  for (const Filter filter : {Filter::kBilinear, Filter::kBicubic}) {
    for (int64_t from = 1; from < 3000; from += 1 + from / 4) {
      for (const int64_t to : {1, 2, 3, 8, 21}) {
        Pixels source({1, from});
        std::fill_n(source.Row(0), from, PixelOf(255, 128, 1));
        const Pixels result = Resampling{{1, from}, {1, to}, filter}.Run(std::move(source), {{0, 1}, {0, to}});
        ASSERT_EQ(ColoursOf(result), std::vector(to, PixelOf(255, 128, 1))) << from << " to " << to;
      }
    }
  }
}

TEST(Geometry, ALastCropGivesThatPartOfWhatTheStepsBeforeItGive) {
  Check([] {
    std::vector<Step> steps(Between(0, 4));
    for (Step& step : steps) {
      step = {.kind = static_cast<Step::Kind>(Between(0, 4)),
              .size = AnySize(),
              .filter = static_cast<Filter>(Between(0, 2)),
              .padding = {Number(0, 70), Number(0, 3), Number(0, 3), Number(0, 70)},
              .pads_if_needed = true,
              .border = {static_cast<Border::Mode>(Between(0, 3)), 7}};
    }
    const auto run = [&, size = AnySize(), orientation = Between(1, 8), seed = Between(0, 1 << 30)] {
      const Geometry geometry = Geometry::Choose(steps, size, static_cast<int>(orientation), seed).value();
      return geometry.Run(Noise(geometry.source(), seed));
    };
    Pixels whole = run();
    const Size margin{Number(0, (whole.size().height - 1) / 2), Number(0, (whole.size().width - 1) / 2)};
    whole.Crop({{margin.height, whole.size().height - 2 * margin.height},
                {margin.width, whole.size().width - 2 * margin.width}});
    steps.push_back({Step::Kind::kCenterCrop, whole.size()});
    RC_ASSERT(ColoursOf(run()) == ColoursOf(whole));
  });
}

}  // namespace
}  // namespace shardfeed::server::image
