#include <rdma/fi_domain.h>

#include <set>

#include "nccl/fixture.h"

namespace spindrift::test {
namespace {

// Its threads each ask for the same keys, and rely on the provider to ignore that.
TEST(AwsOfiNccl, ItsHintsGetKeysThatTheProviderChooses) {
  const Session session({});
  const std::unique_ptr<fi_info, decltype(&fi_freeinfo)> hints(fi_allocinfo(), fi_freeinfo);
  hints->caps = FI_LOCAL_COMM | FI_REMOTE_COMM | FI_TAGGED | FI_MSG;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->mr_key_size = 2;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  fi_info* info = nullptr;
  ASSERT_EQ(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &info), 0);
  EXPECT_EQ(info->domain_attr->mr_mode, FI_MR_VIRT_ADDR | FI_MR_PROV_KEY);

  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  ASSERT_EQ(fi_fabric(info->fabric_attr, &fabric, nullptr), 0);
  ASSERT_EQ(fi_domain(fabric, info, &domain, nullptr), 0);
  std::array<fid_mr*, 3> regions{};
  std::set<std::uint64_t> keys;
  for (fid_mr*& region : regions) {
    ASSERT_EQ(fi_mr_reg(domain, &keys, sizeof keys, FI_REMOTE_READ, 0, 0, 0, &region, nullptr), 0);
    keys.insert(fi_mr_key(region));
  }
  EXPECT_EQ(keys.size(), regions.size());
  for (fid_mr* region : regions) fi_close(&region->fid);
  fi_close(&domain->fid);
  fi_close(&fabric->fid);
  fi_freeinfo(info);
}

}  // namespace
}  // namespace spindrift::test
