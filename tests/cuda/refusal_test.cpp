// What is offered, what is refused, and what happens when a copy fails.

#include "cuda/buffer.h"

namespace spindrift::test {
namespace {

class DeviceMemory : public Provider {
 protected:
  DeviceMemory() { prepare_gpu(); }

  static Info offer(std::uint64_t caps, int mr_mode = FI_MR_HMEM, std::uint32_t version = kApiVersion) {
    const Info hints(fi_allocinfo());
    hints->caps = caps;
    hints->domain_attr->mr_mode = mr_mode;
    return get_info(hints.get(), version);
  }
};

TEST_F(DeviceMemory, IsOfferedOnlyWhenAskedForAndWithoutAtomics) {
  EXPECT_EQ(get_info(nullptr)->caps & FI_HMEM, 0U);
  EXPECT_EQ(offer(FI_MSG)->caps & FI_HMEM, 0U);
  EXPECT_EQ(offer(FI_MSG)->domain_attr->mr_mode, 0);
  const Info info = offer(FI_HMEM);
  EXPECT_EQ(info->caps & (FI_HMEM | FI_TAGGED | FI_RMA | FI_ATOMIC), FI_HMEM | FI_TAGGED | FI_RMA);
  EXPECT_EQ(info->domain_attr->mr_mode, FI_MR_HMEM);
  EXPECT_EQ(info->next, nullptr) << "datagrams take none";
  EXPECT_TRUE(get_info(info.get()));
  EXPECT_FALSE(offer(FI_RMA | FI_ATOMIC | FI_HMEM)) << "Open MPI's btl/ofi then asks again without FI_HMEM";
  EXPECT_FALSE(offer(FI_MSG | FI_HMEM, 0));
  EXPECT_FALSE(offer(FI_MSG | FI_HMEM, FI_MR_HMEM, FI_VERSION(1, 6)))
      << "aws-ofi-nccl would assume GPUDirect";
}

TEST_F(DeviceMemory, IsListedForMpichWhenItsSettingAsks) {
  setenv("MPIR_CVAR_CH4_OFI_ENABLE_HMEM", "1", 1);
  const Info info = get_info(nullptr);
  unsetenv("MPIR_CVAR_CH4_OFI_ENABLE_HMEM");
  EXPECT_EQ(info->caps & (FI_HMEM | FI_ATOMIC | FI_MULTI_RECV), FI_HMEM | FI_MULTI_RECV);
  EXPECT_EQ(info->domain_attr->mr_mode, FI_MR_HMEM | FI_MR_PROV_KEY) << "it would ask for key 0 every time";
}

TEST_F(DeviceMemory, RegistrationRefusesWhatCannotBeReached) {
  const Node node(kDeviceOptions);
  const Node plain;
  const Buffer buffer(node, Place::kDevice, 100);
  Bytes ordinary(100);
  const auto attempt = [](const Node& at, void* memory, fi_hmem_iface iface, std::uint64_t flags = 0,
                          std::size_t bytes = 100) {
    const iovec whole{memory, bytes};
    const fi_mr_attr attributes{.mr_iov = &whole, .iov_count = 1, .iface = iface};
    fid_mr* region = nullptr;
    const int result = fi_mr_regattr(at.domain, &attributes, flags, &region);
    return result == 0 ? fi_close(&region->fid) : result;
  };
  constexpr std::uint64_t kDmabuf = 1ULL << 40;
  EXPECT_EQ(attempt(node, buffer.data(), FI_HMEM_CUDA, FI_HMEM_DEVICE_ONLY), 0);
  EXPECT_EQ(attempt(node, buffer.data(), FI_HMEM_CUDA, kDmabuf), -FI_EOPNOTSUPP);
  EXPECT_EQ(attempt(node, buffer.data(), FI_HMEM_ROCR), -FI_ENOSYS);
  EXPECT_EQ(attempt(node, ordinary.data(), FI_HMEM_CUDA), -FI_EINVAL);
  EXPECT_EQ(attempt(node, buffer.data(), FI_HMEM_CUDA, 0, 1024 * kMiB), -FI_EINVAL);
  EXPECT_EQ(attempt(plain, buffer.data(), FI_HMEM_CUDA), -FI_ENOSYS);
}

TEST_F(DeviceMemory, TakesOpenMpisKeysAndItsDescriptorInPlaceOfAnArray) {
  const Pair pair({.caps = FI_TAGGED | FI_HMEM, .mr_mode = FI_MR_HMEM | FI_MR_ALLOCATED});
  const Buffer destination(pair.right, Place::kDevice, 100);
  const Buffer source(pair.left, Place::kHost, 100, 1);
  const iovec whole{destination.data(), destination.size()};
  const fi_mr_attr attributes{.mr_iov = &whole,
                              .iov_count = 1,
                              .access = FI_SEND | FI_RECV,
                              .requested_key = 0,
                              .iface = FI_HMEM_CUDA};
  std::array<fid_mr*, 2> regions{};
  for (fid_mr*& region : regions) must(fi_mr_regattr(pair.right.domain, &attributes, 0, &region));
  const fi_msg_tagged call{
      .msg_iov = &whole, .desc = static_cast<void**>(fi_mr_desc(regions[1])), .iov_count = 1};
  must(fi_trecvmsg(pair.right.endpoint, &call, FI_COMPLETION));
  post([&] { return fi_tinject(pair.left.endpoint, source.data(), source.size(), 0, 0); });
  pair.right.next();
  EXPECT_TRUE(destination.holds(100, 1));
  for (fid_mr* region : regions) must(fi_close(&region->fid));
}

TEST_F(DeviceMemory, AtomicsInjectsAndStrayPointersAreRefused) {
  const Pair pair(kDeviceOptions);
  const Buffer local(pair.left, Place::kDevice, 64);
  const Buffer host(pair.left, Place::kHost, 64);
  const Buffer target(pair.right, Place::kDevice, 64, 1);
  fid_ep* endpoint = pair.left.endpoint;
  const auto add = [&](const Buffer& operand, const Buffer& result) {
    return fi_fetch_atomic(endpoint, operand.data(), 1, operand.descriptor(), result.data(),
                           result.descriptor(), 0, 0, target.key(), FI_UINT64, FI_SUM, &endpoint);
  };
  EXPECT_EQ(add(local, host), -FI_EOPNOTSUPP);
  EXPECT_EQ(add(host, local), -FI_EOPNOTSUPP);
  post([&] { return add(host, host); });
  EXPECT_EQ(pair.left.next_error().err, FI_EOPNOTSUPP);
  EXPECT_TRUE(target.holds(64, 1));
  fi_atomic_attr attributes{};
  EXPECT_EQ(fi_query_atomic(pair.left.domain, FI_UINT64, FI_SUM, &attributes, FI_HMEM), -FI_EOPNOTSUPP);

  const iovec whole{local.data(), local.size()};
  void* descriptor = local.descriptor();
  const fi_msg call{.msg_iov = &whole, .desc = &descriptor, .iov_count = 1};
  EXPECT_EQ(fi_sendmsg(endpoint, &call, FI_INJECT), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_inject(endpoint, local.data(), 8, 0), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_inject_write(endpoint, local.data(), 8, 0, 0, target.key()), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_send(endpoint, local.data() + 1, local.size(), descriptor, 0, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_recv(endpoint, local.data(), local.size() + 1, descriptor, 0, nullptr), -FI_EINVAL);
}

class FreedMemory : public DeviceMemory, public testing::WithParamInterface<const char*> {
 protected:
  // What the real driver does with such a pointer is undefined.
  void SetUp() override {
    if (uses_real_gpu()) GTEST_SKIP() << "needs the stand-in";
    setenv("FI_SPINDRIFT_SHM", GetParam(), 1);
  }
};

TEST_P(FreedMemory, AsASourceFailsBothEndsAndDeliversNothing) {
  const Pair pair(kDeviceOptions);
  Buffer source(pair.left, Place::kDevice, kMiB);
  const Buffer destination(pair.right, Place::kHost, kMiB);
  source.free_memory();
  must(fi_recv(pair.right.endpoint, destination.data(), kMiB, nullptr, 0, &source));
  post([&] { return fi_send(pair.left.endpoint, source.data(), kMiB, source.descriptor(), 0, &source); });
  EXPECT_EQ(pair.left.next_error().err, FI_EIO);
  EXPECT_EQ(pair.right.next_error().err, FI_ECONNRESET);
  EXPECT_TRUE(destination.holds(0, 0));
}

TEST_P(FreedMemory, AsADestinationFailsItsOperationsAndSparesHostMemory) {
  const Pair pair(kDeviceOptions);
  const Buffer source(pair.left, Place::kHost, kMiB, 1);
  Buffer freed(pair.right, Place::kDevice, kMiB);
  const Buffer host(pair.right, Place::kHost, kMiB);
  freed.free_memory();
  for (const Buffer* destination : {&std::as_const(freed), &host}) {
    must(fi_recv(pair.right.endpoint, destination->data(), kMiB, destination->descriptor(), 0, &freed));
    post([&] { return fi_send(pair.left.endpoint, source.data(), kMiB, nullptr, 0, &freed); });
    pair.left.next();
  }
  EXPECT_EQ(pair.right.next_error().err, FI_EIO);
  pair.right.next();
  EXPECT_TRUE(host.holds(kMiB, 1));
  post([&] { return fi_write(pair.left.endpoint, source.data(), 8, nullptr, 0, 0, freed.key(), &freed); });
  EXPECT_EQ(pair.left.next_error().err, FI_EIO);
  must(fi_send(pair.right.endpoint, freed.data(), 8, freed.descriptor(), 0, &freed));
  EXPECT_EQ(pair.right.next_error().err, FI_EIO);
}

INSTANTIATE_TEST_SUITE_P(Shm, FreedMemory, testing::Values("off", "on"),
                         [](const auto& shm) { return shm.param; });

}  // namespace
}  // namespace spindrift::test
