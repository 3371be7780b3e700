#include "server/transform/image/convolve.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>

namespace shardfeed::server::image {
namespace {

template <typename PixelAt>
Pixel WeightedSum(const Kernel& kernel, size_t i, PixelAt pixel_at) {
  const int32_t half = 1 << kernel.shift >> 1;
  std::array sums = {half, half, half};
  for (int64_t tap = 0; tap < kernel.taps[i].count; ++tap) {
    const Pixel pixel = pixel_at(kernel.taps[i].first + tap);
    for (size_t c = 0; c < sums.size(); ++c) {
      sums[c] += static_cast<int32_t>(pixel >> 8 * c & 255) * kernel.WeightsOf(i)[tap];
    }
  }
  for (int32_t& sum : sums) sum = std::clamp(sum >> kernel.shift, 0, 255);
  return PixelOf(sums[0], sums[1], sums[2]);
}

#ifdef __x86_64__
bool UsesAvx2(Instructions instructions) {
  return instructions == Instructions::kWidest && __builtin_cpu_supports("avx2");
}

// Two weights, beside each other in every 32 bits.
[[gnu::target("avx2")]] __m256i WeightPair(const int16_t* weights) {
  int32_t both = 0;
  std::memcpy(&both, weights, sizeof(both));
  return _mm256_set1_epi32(both);
}

[[gnu::target("avx2")]] __m256i AddProducts(__m256i sums, __m256i value_pairs, __m256i weight_pair) {
  return _mm256_add_epi32(sums, _mm256_madd_epi16(value_pairs, weight_pair));
}

// Each half of each argument has one pixel's sums. Each half of the result has those four pixels.
[[gnu::target("avx2")]] __m256i ToPixels(__m256i a, __m256i b, __m256i c, __m256i d, int shift) {
  const __m256i by = _mm256_set1_epi32(shift);
  return _mm256_packus_epi16(_mm256_packs_epi32(_mm256_srav_epi32(a, by), _mm256_srav_epi32(b, by)),
                             _mm256_packs_epi32(_mm256_srav_epi32(c, by), _mm256_srav_epi32(d, by)));
}

// One column's sums in two rows. Most kernels have no more taps than are taken at once, and then there is no loop.
template <bool kIsShort>
[[gnu::target("avx2")]] inline __m256i SumAcross(const Pixel* upper, const Pixel* lower, Interval taps,
                                                 const int16_t* weights, __m256i sums) {
  // Of four pixels, these pair the channels of the first two, and of the last two.
  const __m256i first_two =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, -1, -1, -1, -1));
  const __m256i last_two =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(8, -1, 12, -1, 9, -1, 13, -1, 10, -1, 14, -1, -1, -1, -1, -1));
  for (int64_t tap = 0; tap < (kIsShort ? 1 : taps.count); tap += Kernel::kTapsAtOnce) {
    const __m256i pixels = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(lower + taps.first + tap),
                                               reinterpret_cast<const __m128i*>(upper + taps.first + tap));
    sums = AddProducts(sums, _mm256_shuffle_epi8(pixels, first_two), WeightPair(weights + tap));
    sums = AddProducts(sums, _mm256_shuffle_epi8(pixels, last_two), WeightPair(weights + tap + 2));
  }
  return sums;
}

// Returns the number of columns that it has done. A vector's store may alias anything, so what the loops need is
// copied.
template <bool kIsShort>
[[gnu::target("avx2")]] int64_t AcrossWithAvx2(const Pixels& source, const Kernel& kernel, const Pixels& result) {
  const auto [height, width] = result.size();
  const int64_t stride = kernel.stride;
  const int shift = kernel.shift;
  const __m256i half = _mm256_set1_epi32(1 << shift >> 1);
  for (int64_t row = 0; row < height; row += 2) {
    const int64_t next = std::min(row + 1, height - 1);
    const Pixel *const upper = source.Row(row), *const lower = source.Row(next);
    Pixel *const upper_out = result.Row(row), *const lower_out = result.Row(next);
    const Interval* taps = kernel.taps.data();
    const int16_t* weights = kernel.weights.data();
    for (int64_t column = 0; column + 4 <= width; column += 4, taps += 4, weights += 4 * stride) {
      _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(lower_out + column),
                           reinterpret_cast<__m128i*>(upper_out + column),
                           ToPixels(SumAcross<kIsShort>(upper, lower, taps[0], weights, half),
                                    SumAcross<kIsShort>(upper, lower, taps[1], weights + stride, half),
                                    SumAcross<kIsShort>(upper, lower, taps[2], weights + 2 * stride, half),
                                    SumAcross<kIsShort>(upper, lower, taps[3], weights + 3 * stride, half), shift));
    }
  }
  return width / 4 * 4;
}

[[gnu::target("avx2")]] int64_t DownWithAvx2(const Pixels& source, const Kernel& kernel, const Pixels& result) {
  const auto [height, width] = result.size();
  const __m256i zero = _mm256_setzero_si256();
  const int shift = kernel.shift;
  const ptrdiff_t down = source.down();
  for (int64_t row = 0; row < height; ++row) {
    const auto [first, count] = kernel.taps[row];
    const int16_t* const weights = kernel.WeightsOf(row);
    const Pixel* const top = source.Row(first);
    Pixel* const out = result.Row(row);
    for (int64_t column = 0; column + 8 <= width; column += 8) {
      __m256i a = _mm256_set1_epi32(1 << shift >> 1), b = a, c = a, d = a;
      for (int64_t tap = 0; tap < count; tap += 2) {
        const Pixel* const in = top + tap * down + column;
        const __m256i upper = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in));
        const __m256i lower = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(tap + 1 < count ? in + down : in));
        const __m256i pair = WeightPair(weights + tap);
        const __m256i left = _mm256_unpacklo_epi8(upper, lower);
        const __m256i right = _mm256_unpackhi_epi8(upper, lower);
        a = AddProducts(a, _mm256_unpacklo_epi8(left, zero), pair);
        b = AddProducts(b, _mm256_unpackhi_epi8(left, zero), pair);
        c = AddProducts(c, _mm256_unpacklo_epi8(right, zero), pair);
        d = AddProducts(d, _mm256_unpackhi_epi8(right, zero), pair);
      }
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + column), ToPixels(a, b, c, d, shift));
    }
  }
  return width / 8 * 8;
}
#endif

}  // namespace

Pixels ConvolveAcross(const Pixels& source, const Kernel& kernel, [[maybe_unused]] Instructions instructions) {
  Pixels result({source.size().height, std::ssize(kernel.taps)});
  int64_t done = 0;
#ifdef __x86_64__
  const bool is_short = std::ranges::max(kernel.taps, {}, &Interval::count).count <= Kernel::kTapsAtOnce;
  if (UsesAvx2(instructions)) done = (is_short ? AcrossWithAvx2<true> : AcrossWithAvx2<false>)(source, kernel, result);
#endif
  for (int64_t row = 0; row < result.size().height; ++row) {
    for (int64_t column = done; column < result.size().width; ++column) {
      result.Row(row)[column] = WeightedSum(kernel, column, [in = source.Row(row)](int64_t at) { return in[at]; });
    }
  }
  return result;
}

Pixels ConvolveDown(const Pixels& source, const Kernel& kernel, [[maybe_unused]] Instructions instructions) {
  Pixels result({std::ssize(kernel.taps), source.size().width});
  int64_t done = 0;
#ifdef __x86_64__
  if (UsesAvx2(instructions)) done = DownWithAvx2(source, kernel, result);
#endif
  for (int64_t row = 0; row < result.size().height; ++row) {
    for (int64_t column = done; column < result.size().width; ++column) {
      result.Row(row)[column] = WeightedSum(kernel, row, [&](int64_t at) { return source.Row(at)[column]; });
    }
  }
  return result;
}

}  // namespace shardfeed::server::image
