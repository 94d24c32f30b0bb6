#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "runtime/huge_page_memory.h"
#include "support/pattern.h"

namespace spindrift::runtime {
namespace {

constexpr std::size_t kHugePage = HugePageMemory::kPageBytes;

std::size_t mapped_bytes(const HugePageMemory& memory) {
  return memory.reserved_bytes() + memory.transparent_bytes();
}

TEST(HugePages, SmallBlocksShareOneAlignedPage) {
  HugePageMemory memory;
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory.allocate(64 * kKiB)) % kHugePage, 0U);
  for (int block = 1; block < 32; ++block) ASSERT_NE(memory.allocate(64 * kKiB), nullptr);
  EXPECT_EQ(mapped_bytes(memory), kHugePage);
  ASSERT_NE(memory.allocate(1), nullptr);
  EXPECT_EQ(mapped_bytes(memory), 2 * kHugePage);
}

TEST(HugePages, BlocksNeverOverlap) {
  HugePageMemory memory;
  std::vector<ByteSpan> blocks;
  for (const std::size_t size : {1UL, 4097UL, kHugePage - 4 * kKiB, 3 * kHugePage + 1, 100UL, kMiB}) {
    blocks.emplace_back(static_cast<std::byte*>(memory.allocate(size)), size);
    test::fill_pattern(blocks.back(), size);
  }
  for (const ByteSpan block : blocks) EXPECT_TRUE(test::has_pattern(block, block.size())) << block.size();
}

TEST(HugePages, AFreedBlockIsUsedAgain) {
  HugePageMemory memory;
  for (int round = 0; round < 10; ++round) memory.deallocate(memory.allocate(kMiB + 1), kMiB + 1);
  EXPECT_EQ(mapped_bytes(memory), kHugePage);
}

}  // namespace
}  // namespace spindrift::runtime
