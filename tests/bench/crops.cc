// How many crops of JPEGs libjpeg-turbo decodes in a second on two threads, with no resizing and no loader in the way.
//
//   crops SECONDS TAR <TABLE    each line has a picture's offset and size, and a top, a left, a height and a width

#include <atomic>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

// It needs <cstdio>.
#include <jpeglib.h>

namespace {

struct Crop {
  size_t offset, size;
  JDIMENSION top, left, height, width;
};

void Decode(const std::string& archive, Crop crop, std::vector<JSAMPLE>& row) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{.err = jpeg_std_error(&errors)};
  jpeg_create_decompress(&info);
  jpeg_mem_src(&info, reinterpret_cast<const JSAMPLE*>(&archive.at(crop.offset)), crop.size);
  jpeg_read_header(&info, TRUE);
  info.out_color_space = JCS_EXT_RGBX;
  jpeg_start_decompress(&info);
  jpeg_crop_scanline(&info, &crop.left, &crop.width);
  jpeg_skip_scanlines(&info, crop.top);
  row.resize(size_t{4} * crop.width);
  for (JSAMPROW out = row.data(); info.output_scanline < crop.top + crop.height;) jpeg_read_scanlines(&info, &out, 1);
  jpeg_destroy_decompress(&info);
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<Crop> crops;
  for (Crop each{}; std::cin >> each.offset >> each.size >> each.top >> each.left >> each.height >> each.width;) {
    crops.push_back(each);
  }
  if (argc != 3 || crops.empty()) {
    std::cerr << "usage: crops SECONDS TAR <TABLE\n";
    return 2;
  }
  std::ifstream file(argv[2], std::ios::binary);
  const std::string archive(std::istreambuf_iterator<char>(file), {});
  std::atomic<size_t> done = 0;
  const auto elapsed = [start = std::chrono::steady_clock::now()] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const auto work = [&, seconds = std::strtod(argv[1], nullptr)] {
    for (std::vector<JSAMPLE> row; elapsed() < seconds;) Decode(archive, crops[done++ % crops.size()], row);
  };
  std::thread other(work);
  work();
  other.join();
  std::cout << static_cast<double>(done) / elapsed() << "\n";
}
