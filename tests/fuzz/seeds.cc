#include <blosc.h>
#include <libdeflate.h>
#include <lz4.h>
#include <png.h>
#include <zstd.h>

extern "C" {
#include <lzf.h>
#include <szlib.h>
}

#include "absl/strings/str_cat.h"
#include "server/base/wire.h"
#include "server/format/array/filters.h"
#include "server/plan/state.h"
#include "tests/fuzz/targets.h"
#include "tests/support/tars.h"

// It needs <cstdio>, which the others bring.
#include <jpeglib.h>

namespace shardfeed::server {
namespace {

std::string LittleEndian(uint64_t value, size_t width) { return {reinterpret_cast<const char*>(&value), width}; }

std::string BigEndian(uint64_t value, size_t width) {
  const std::string bytes = LittleEndian(value, width);
  return {bytes.rbegin(), bytes.rend()};
}

// `compress` fills a buffer, and returns how much of it.
template <typename Compress>
std::string Compressed(Compress compress) {
  std::string out(4096, '\0');
  out.resize(compress(out.data(), out.size()));
  return out;
}

}  // namespace

std::vector<std::string> ChunkSeeds() {
  std::string raw;
  for (int i = 0; i < 512; ++i) raw += static_cast<char>(i / 16 + i % 3);
  const auto seed = [&](const std::vector<Filter>& filters, const std::string& stored) {
    return absl::StrCat(ToWire(filters), ToWire(0), ToWire(raw.size()), stored);
  };
  libdeflate_compressor* deflater = libdeflate_alloc_compressor(6);
  const std::string gzip = Compressed(
      [&](char* out, size_t size) { return libdeflate_zlib_compress(deflater, raw.data(), raw.size(), out, size); });
  libdeflate_free_compressor(deflater);
  const std::string lz4 = Compressed(
      [&](char* out, size_t size) { return LZ4_compress_default(raw.data(), out, 512, static_cast<int>(size)); });
  SZ_com_t szip{SZ_RAW_OPTION_MASK | SZ_NN_OPTION_MASK | SZ_LSB_OPTION_MASK, 16, 8, 64};
  const std::string szipped = Compressed([&](char* out, size_t size) {
    SZ_BufftoBuffCompress(out, &size, raw.data(), raw.size(), &szip);
    return size;
  });
  return {
      seed({{kShuffleFilter, {4}}, {kGzipFilter}}, gzip),
      seed({{kShuffleFilter, {3}}, {kFletcher32Filter}}, std::string(516, '\0')),
      seed({{kSzipFilter, {static_cast<uint32_t>(szip.options_mask), 8, 16, 64}}}, LittleEndian(512, 4) + szipped),
      seed({{kLz4Filter}}, absl::StrCat(BigEndian(512, 8), BigEndian(512, 4), BigEndian(lz4.size(), 4), lz4)),
      seed({{kLzfFilter}},
           Compressed([&](char* out, size_t size) { return lzf_compress(raw.data(), raw.size(), out, size); })),
      seed({{kZstdFilter}},
           Compressed([&](char* out, size_t size) { return ZSTD_compress(out, size, raw.data(), raw.size(), 1); })),
      seed({{kBloscFilter}}, Compressed([&](char* out, size_t size) {
             return blosc_compress_ctx(5, 1, 2, raw.size(), raw.data(), out, size, "lz4", 0, 1);
           })),
  };
}

std::vector<std::string> HeapSeeds() {
  const auto reference = [](uint64_t length, uint64_t object) {
    return absl::StrCat(LittleEndian(length, 4), LittleEndian(32, 8), LittleEndian(object, 4));
  };
  const auto object = [](uint64_t number, const std::string& bytes) {
    return absl::StrCat(LittleEndian(number, 8), LittleEndian(bytes.size(), 8), bytes,
                        std::string(-bytes.size() % 8, '\0'));
  };
  const std::string objects = object(1, "abcdef") + object(2, "0123456789") + object(0, "");
  return {absl::StrCat(reference(5, 2), reference(3, 1), "GCOL", LittleEndian(1, 4),
                       LittleEndian(16 + objects.size(), 8), objects)};
}

std::vector<std::string> IndexSeeds() {
  const Member number{.kind = ValueKind::kNumber, .dtype = DType::kInt16, .big_endian = true, .size = 2};
  const Member pair{"pair", ValueKind::kNumber, DType::kUint8, false, 1, 1, {2}, {2}};
  ArrayIndex index;
  index.groups = {{{0, 3}, {3, 1}}, {}};
  index.arrays = {{{4, 6}}, {{3, 2, 2}}, {{2}}};
  index.placements = {{0, {0, 2}, 0}, {100, {}, 1}, {0, {}, 2}};
  index.entries = {{"a", Entry::Kind::kArray, 0},
                   {"b", Entry::Kind::kArray, 1},
                   {"g", Entry::Kind::kGroup, 1},
                   {"n", Entry::Kind::kArray, 2}};
  index.encodings = {{{2, {number}, {3, 4}}, Storage::kChunked, {{kShuffleFilter, {2}}}, "ab"},
                     {{4, {pair, number}}, Storage::kContiguous},
                     {{2, {number}}, Storage::kInline}};
  index.links = {{"other.h5", "x"}};
  index.chunks = {{1, 10, 24, 0}, {3, 50, 24, 1}};
  index.chunk_count = 2;
  index.inline_bytes = "abcd";

  return {ToWire(index)};
}

std::vector<std::string> NpySeeds() {
  const auto file = [](const std::string& header, size_t bytes) {
    return absl::StrCat("\x93NUMPY", LittleEndian(1, 2), LittleEndian(header.size(), 2), header,
                        std::string(bytes, 'x'));
  };
  return {file("{'descr': '>i2', 'fortran_order': True, 'shape': (3, 2), }\n", 12),
          file("{'descr': [('a', '<f4', (2,)), ('b', '|S3')], 'fortran_order': False, 'shape': (2,), }\n", 22)};
}

std::vector<std::string> TextSeeds() {
  return {"0{\"a\": [1, -2], \"b\": {\"c\": \"\\u00e9\"}, \"d\": 1e3}\n\n{\"d\": 2, \"a\": [], \"b\": {\"c\": \"\"}}",
          "1id;note;cost\r\n007;\"a \"\"b\"\"\n\";1,5\r\n8;;2\r\n", "2a\tb\n1\ttrue\n", "3\xEF\xBB\xBFone\n\ntwo"};
}

std::vector<std::string> TarSeeds() {
  return {TarMemberOf("pax", "16 path=a/1.jpg\n10 size=3\n", 'x') + TarMemberOf("short", "abc") +
          TarMemberOf("long", "a/1.json", 'L') + TarMemberOf("short", R"({"a": [1], "b": {"c": "d"}})") +
          TarMemberOf("a/1.cls", "7\n") + TarMemberOf("a/2.cls", "8") + TarEnd()};
}

std::vector<std::string> PictureSeeds() {
  constexpr int kSide = 18;
  std::vector<uint8_t> pixels(size_t{3} * kSide * kSide);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = i / 7;
  std::string png(4096, '\0');
  png_image image{.version = PNG_IMAGE_VERSION, .width = kSide, .height = kSide, .format = PNG_FORMAT_GRAY};
  size_t size = png.size();
  png_image_write_to_memory(&image, png.data(), &size, 0, pixels.data(), 0, nullptr);
  png.resize(size);

  jpeg_error_mgr errors{};
  jpeg_compress_struct info{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&info);
  std::string jpeg(4096, '\0');
  auto* out = reinterpret_cast<uint8_t*>(jpeg.data());
  size = jpeg.size();
  jpeg_mem_dest(&info, &out, &size);
  std::tie(info.image_width, info.image_height, info.input_components) = std::tuple(kSide, kSide, 3);
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  info.optimize_coding = TRUE;
  jpeg_start_compress(&info, TRUE);
  const std::string exif = absl::StrCat(LittleEndian(0x66697845, 6), "II*", LittleEndian(8 << 8, 5), LittleEndian(1, 2),
                                        LittleEndian(0x1'0003'0112, 8), LittleEndian(6, 8));
  jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const uint8_t*>(exif.data()), exif.size());
  for (uint8_t* row = pixels.data(); info.next_scanline < kSide; row += kSide) jpeg_write_scanlines(&info, &row, 1);
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  jpeg.resize(size);
  return {png, jpeg};
}

std::vector<std::string> StepsSeeds() {
  return {"resize=5 max_size=6 filter=bicubic,random_crop=7x9 padding=3/1 padding_mode=reflect,normalize std=2,box"};
}

std::vector<std::string> StateSeeds() {
  return {EncodeState({7, {}, {3, 1000}, {{OrderInput::kFingerprint, 99}}}),
          EncodeState({0, {Shuffle::kNone}, {}, {}})};
}

}  // namespace shardfeed::server
