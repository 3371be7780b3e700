// What this machine can do with no loader in the way, on two threads. It prints the bytes a second.
//
//   limits inflate|read SECONDS <TABLE    each line has an offset, a stored size, a decoded size and a path
//   limits socket SECONDS

#include <arpa/inet.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <iostream>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "common/buffer.h"
#include "common/handle.h"
#include "common/posix_io.h"

namespace shardfeed {
namespace {

using Clock = std::chrono::steady_clock;

struct Piece {
  int file = -1;
  uint64_t offset = 0;
  uint64_t stored = 0;
  uint64_t decoded = 0;
};

void Require(bool is_fine, const char* what) {
  if (is_fine) return;
  std::cerr << "limits: " << what << " failed\n";
  _exit(1);
}

std::vector<Piece> ReadTable() {
  std::map<std::string, int> files;
  std::vector<Piece> pieces;
  std::string path;
  for (Piece piece; std::cin >> piece.offset >> piece.stored >> piece.decoded && getline(std::cin >> std::ws, path);) {
    if (!files.contains(path)) files[path] = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    piece.file = files[path];
    pieces.push_back(piece);
  }
  Require(!pieces.empty(), "reading the table");
  return pieces;
}

// Each of two threads has `make` give it a step, and repeats that. A step returns its bytes.
template <typename Make>
double Rate(double seconds, Make make) {
  std::atomic<uint64_t> total = 0;
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  const auto work = [&](int thread) {
    uint64_t bytes = 0;
    for (auto step = make(thread); elapsed() < seconds;) bytes += step();
    total += bytes;
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  return static_cast<double>(total) / elapsed();
}

// The chunks are in memory already, and each is inflated into the same buffer.
double Inflate(double seconds) {
  const std::vector<Piece> pieces = ReadTable();
  std::vector<Buffer> stored;
  for (const Piece& piece : pieces) {
    Require(ReadAllAt(piece.file, piece.offset, stored.emplace_back(piece.stored).span()), "reading");
  }
  std::atomic<size_t> next = 0;
  return Rate(seconds, [&](int) {
    return [&, out = Buffer(),
            state = std::shared_ptr<libdeflate_decompressor>(libdeflate_alloc_decompressor(),
                                                             libdeflate_free_decompressor)]() mutable {
      const size_t i = next++ % pieces.size();
      const uint64_t size = pieces[i].decoded;
      Require(libdeflate_zlib_decompress(state.get(), stored[i].data(), stored[i].size(), out.Ensure(size).data(), size,
                                         nullptr) == LIBDEFLATE_SUCCESS,
              "inflating");
      return size;
    };
  });
}

// Random rows, each into the same buffer.
double Read(double seconds) {
  const std::vector<Piece> pieces = ReadTable();
  return Rate(seconds, [&](int thread) {
    return [&, out = Buffer(), random = std::mt19937_64(thread)]() mutable {
      const Piece& piece = pieces[random() % pieces.size()];
      Require(ReadAllAt(piece.file, piece.offset, out.Ensure(piece.stored)), "reading");
      return piece.stored;
    };
  });
}

// One TCP connection on loopback.
double Socket(double seconds) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  const Descriptor sender(socket(AF_INET, SOCK_STREAM, 0));
  Require(bind(listener.get(), name, size) == 0 && listen(listener.get(), 1) == 0 &&
              getsockname(listener.get(), name, &size) == 0 && connect(sender.get(), name, size) == 0,
          "connecting");
  const Descriptor receiver(accept(listener.get(), nullptr, nullptr));
  constexpr timeval kPatience{0, 10'000};  // For the one that stops last.
  setsockopt(sender.get(), SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof(kPatience));
  setsockopt(receiver.get(), SOL_SOCKET, SO_RCVTIMEO, &kPatience, sizeof(kPatience));
  return Rate(seconds, [&](int thread) {
    return [&, thread, bytes = std::vector<char>(1 << 20, 1)]() mutable -> uint64_t {
      if (thread == 0) return std::max<ssize_t>(0, recv(receiver.get(), bytes.data(), bytes.size(), 0));
      send(sender.get(), bytes.data(), bytes.size(), 0);
      return 0;
    };
  });
}

}  // namespace
}  // namespace shardfeed

int main(int argc, char** argv) {
  const std::map<std::string, double (*)(double)> limits = {
      {"inflate", shardfeed::Inflate}, {"read", shardfeed::Read}, {"socket", shardfeed::Socket}};
  const auto limit = argc == 3 ? limits.find(argv[1]) : limits.end();
  shardfeed::Require(limit != limits.end(), "reading the arguments, inflate|read|socket SECONDS,");
  std::cout << limit->second(std::strtod(argv[2], nullptr)) << "\n";
}
