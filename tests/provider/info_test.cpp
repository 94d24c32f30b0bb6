#include <cstdlib>
#include <cstring>
#include <functional>

#include "provider/node.h"

namespace spindrift::test {
namespace {

TEST_F(Provider, GrantsOnlyThePrimaryCapabilitiesAskedFor) {
  const Info hints(fi_allocinfo());
  hints->caps = FI_TAGGED | FI_SEND;
  hints->mode = FI_CONTEXT;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  const Info info = get_info(hints.get());
  ASSERT_TRUE(info);
  EXPECT_EQ(info->next, nullptr);
  EXPECT_EQ(info->caps, FI_TAGGED | FI_SEND | FI_FENCE | FI_LOCAL_COMM | FI_REMOTE_COMM);
  EXPECT_EQ(info->mode, 0U);
  EXPECT_EQ(info->domain_attr->threading, FI_THREAD_DOMAIN);
  EXPECT_EQ(info->tx_attr->op_flags, FI_DELIVERY_COMPLETE);
  EXPECT_STREQ(info->domain_attr->name, "lo");
  EXPECT_STREQ(info->fabric_attr->name, "127.0.0.0/8");
}

TEST_F(Provider, AcceptsItsOwnAnswerAsHints) {
  const Info first = get_info(nullptr);
  const Info second = get_info(first.get());
  ASSERT_TRUE(second);
  EXPECT_EQ(second->caps, first->caps);
}

TEST_F(Provider, RefusesHintsThatItCannotMeet) {
  const std::function<void(fi_info&)> wishes[] = {
      [](fi_info& hints) { hints.caps = FI_MSG | FI_HMEM; },
      [](fi_info& hints) { hints.ep_attr->type = FI_EP_MSG; },
      [](fi_info& hints) { hints.ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT; },
      [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IN; },
      [](fi_info& hints) { hints.tx_attr->msg_order = FI_ORDER_SAW; },
      [](fi_info& hints) { hints.tx_attr->inject_size = kMiB; },
      [](fi_info& hints) { hints.domain_attr->name = strdup("absent0"); },
  };
  for (const auto& wish : wishes) {
    const Info hints(fi_allocinfo());
    wish(*hints);
    EXPECT_FALSE(get_info(hints.get())) << "wish " << &wish - wishes;
  }
}

TEST_F(Provider, ChoosesTheRegistrationModeForTheApiVersion) {
  const auto granted = [](std::uint32_t version, int offered) {
    const Info hints(fi_allocinfo());
    hints->domain_attr->mr_mode = offered;
    return get_info(hints.get(), version)->domain_attr->mr_mode;
  };
  EXPECT_EQ(granted(kApiVersion, 0), 0);
  EXPECT_EQ(granted(0, 0), 0);
  constexpr int kCommonOffer = FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
  EXPECT_EQ(granted(kApiVersion, kCommonOffer | FI_MR_ENDPOINT), 0) << "Open MPI 5";
  EXPECT_EQ(granted(kApiVersion, kCommonOffer | FI_MR_LOCAL | FI_MR_ENDPOINT), 0) << "fabtests";
  EXPECT_EQ(granted(kApiVersion, kCommonOffer), FI_MR_VIRT_ADDR | FI_MR_PROV_KEY) << "what EFA requires";
  EXPECT_EQ(granted(kApiVersion, kCommonOffer | FI_MR_LOCAL), FI_MR_VIRT_ADDR | FI_MR_PROV_KEY) << "EFA";
  EXPECT_EQ(granted(FI_VERSION(1, 4), 0), kScalableMrMode);
  EXPECT_EQ(granted(FI_VERSION(1, 4), kBasicMrMode), kBasicMrMode);
}

TEST_F(Provider, ASourceNodeAndServiceChooseTheInterfaceAndPort) {
  const Node node;
  EXPECT_FALSE(get_info(nullptr, kApiVersion, "127.9.9.9", nullptr, FI_SOURCE));
  unsetenv("FI_SPINDRIFT_IFACE");
  const Info info = get_info(nullptr, kApiVersion, "127.0.0.1", "4791", FI_SOURCE);
  ASSERT_TRUE(info);
  std::array<char, 64> text{};
  std::size_t size = text.size();
  EXPECT_STREQ(fi_av_straddr(node.addresses, info->src_addr, text.data(), &size),
               "spindrift://127.0.0.1:4791");
}

TEST_F(Provider, TheNicOutlivesTheInfoThatItWasCopiedFrom) {
  const Info copy(fi_dupinfo(get_info(nullptr).get()));
  EXPECT_STREQ(copy->nic->device_attr->name, "lo");
  EXPECT_STREQ(copy->nic->link_attr->address, "127.0.0.1");
  EXPECT_GE(copy->nic->link_attr->mtu, 1280U);
  const std::string text = fi_tostr(copy.get(), FI_TYPE_INFO);
  EXPECT_TRUE(text.starts_with("fi_info:") && text.find("address: 127.0.0.1") != std::string::npos) << text;
}

template <typename Table>
bool has_every_call(const Table* table) {
  std::array<std::uintptr_t, sizeof(Table) / sizeof(std::uintptr_t)> slots{};
  std::memcpy(slots.data(), table, sizeof(Table));
  return table->size == sizeof(Table) && std::ranges::count(slots, 0) == 0;
}

template <typename... Tables>
bool have_every_call(const Tables*... tables) {
  return (has_every_call(tables) && ...);
}

TEST_F(Provider, NoCallIsNull) {
  const Node node;
  const fid_ep& endpoint = *node.endpoint;
  EXPECT_TRUE(have_every_call(node.fabric->ops, node.domain->ops, node.domain->mr, node.addresses->ops,
                              node.queue->ops, node.counter->ops, node.info->nic->fid.ops));
  EXPECT_TRUE(have_every_call(endpoint.fid.ops, endpoint.ops, endpoint.cm, endpoint.msg, endpoint.tagged,
                              endpoint.rma, endpoint.atomic));
  EXPECT_EQ(fi_connect(node.endpoint, nullptr, nullptr, 0), -FI_ENOSYS);
}

TEST_F(Provider, ObjectsRefuseUseInTheWrongState) {
  const Node node;
  for (fid* used : {&node.fabric->fid, &node.domain->fid, &node.addresses->fid, &node.queue->fid}) {
    EXPECT_EQ(fi_close(used), -FI_EBUSY);
  }
  EXPECT_EQ(fi_ep_bind(node.endpoint, &node.counter->fid, FI_SEND), -FI_EOPBADSTATE);

  const Node stranger;
  fid_ep* fresh = nullptr;
  must(fi_endpoint(node.domain, node.info.get(), &fresh, nullptr));
  EXPECT_EQ(fi_inject(fresh, "", 0, 0), -FI_EOPBADSTATE);
  EXPECT_EQ(fi_enable(fresh), -FI_ENOAV);
  EXPECT_EQ(fi_ep_bind(fresh, &stranger.queue->fid, FI_RECV), -FI_EDOMAIN);
  must(fi_ep_bind(fresh, &node.addresses->fid, 0));
  must(fi_enable(fresh));
  EXPECT_EQ(fi_inject(fresh, "", 0, 0), -FI_ENOCQ);
  EXPECT_EQ(fi_close(&fresh->fid), 0);
}

}  // namespace
}  // namespace spindrift::test
