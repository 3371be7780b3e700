#include "server/format/hdf5/relayed_file.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "server/base/wire.h"

namespace shardfeed::server::hdf5 {

std::string RelayedFile::Ask(uint64_t offset, uint64_t size) const {
  SendMessage(socket_, MessageKind::kRead, ToWire(HelperRead{name_, {offset}, size}));
  std::optional<HelperMessage> reply = ReceiveMessage<MessageKind>(socket_, size);
  if (!reply || reply->body.size() != size) _exit(0);
  return std::move(reply->body);
}

void RelayedFile::Read(uint64_t offset, std::span<std::byte> out) {
  constexpr size_t kMostBlocks = 256;
  if (out.size() > 2 * kHelperBlock) {
    std::memcpy(out.data(), Ask(offset, out.size()).data(), out.size());
    return;
  }
  while (!out.empty()) {
    if (blocks_.size() > kMostBlocks) blocks_.clear();
    const uint64_t start = offset / kHelperBlock * kHelperBlock;
    std::string& block = blocks_[start];
    if (block.empty()) block = Ask(start, std::min(kHelperBlock, size_ - start));
    const size_t taken = std::min<uint64_t>(out.size(), start + block.size() - offset);
    std::memcpy(out.data(), &block[offset - start], taken);
    offset += taken;
    out = out.subspan(taken);
  }
}

// A node is "TREE", its type, its level, a 16-bit count and two siblings, and then keys and children in turn. With the
// library's defaults it has room for 64 children, which gives away the size of a key.
void RelayedFile::HintChildren(std::span<const std::byte> node, uint64_t base) const {
  constexpr size_t kHeader = 24;
  constexpr size_t kRoom = 64;
  constexpr size_t kBesideKeys = kHeader + kRoom * sizeof(uint64_t);
  if (node.size() <= kBesideKeys || (node.size() - kBesideKeys) % (kRoom + 1) != 0 ||
      std::memcmp(node.data(), "TREE\1", 5) != 0 || node[5] == std::byte{0}) {
    return;
  }
  const size_t key = (node.size() - kBesideKeys) / (kRoom + 1);
  HelperRead hint{name_, {}, node.size()};
  for (size_t i = 0; i < std::min(kRoom, static_cast<size_t>(node[6])); ++i) {
    uint64_t address = 0;
    std::memcpy(&address, &node[kHeader + key + i * (key + sizeof(address))], sizeof(address));
    hint.offsets.push_back(base + address);
  }
  SendMessage(socket_, MessageKind::kHint, ToWire(hint));
}

}  // namespace shardfeed::server::hdf5
