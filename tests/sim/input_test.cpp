#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "sim/input/files.h"
#include "sim/scenarios.h"

namespace spindrift::sim {
namespace {

class TextFile {
 public:
  explicit TextFile(std::string_view text) {
    const int file = mkstemp(path_.data());
    EXPECT_EQ(write(file, text.data(), text.size()), std::ssize(text));
    close(file);
  }
  TextFile(const TextFile&) = delete;
  TextFile& operator=(const TextFile&) = delete;
  ~TextFile() { std::remove(path_.c_str()); }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = testing::TempDir() + "sim-input-XXXXXX";
};

std::string refusal_of(const std::string& words) {
  try {
    scenario_of(words);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

void expect_refused(const std::string& words, std::string_view text, const std::string& cause) {
  const TextFile file(text);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, file.path() + cause, refusal_of(words + file.path()));
}

constexpr std::string_view kLeafSpine =
    "Nodes 8\nTiers 2\nPodsize 8\n"
    "Tier 0\nDownlink_speed_Gbps 25\nRadix_Down 4\nRadix_Up 2\nDownlink_Latency_ns 500\nOversubscribed 2\n"
    "Tier 1\nDownlink_speed_Gbps 25\nRadix_Down 4\nBundle 2\nDownlink_Latency_ns 700\nQueue_Down 90000";

std::string replaced(std::string_view text, std::string_view old_part, std::string_view new_part) {
  std::string result(text);
  for (std::size_t at = 0; (at = result.find(old_part, at)) != std::string::npos; at += new_part.size())
    result.replace(at, old_part.size(), new_part);
  return result;
}

TEST(Input, ATopologyIsReadHoweverItWasSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : kLeafSpine) utf16 += {letter, '\0'};
  for (const std::string& text :
       {std::string(kLeafSpine), "\xef\xbb\xbf" + replaced(kLeafSpine, "\n", " \r\n\r\n"),
        replaced(lower_case(kLeafSpine), " ", "\t"), replaced(kLeafSpine, "\n", " # x\r"), utf16}) {
    const Shape shape = read_topology_file(TextFile(text).path());
    EXPECT_EQ(std::tuple(shape.hosts, shape.leaves(), shape.spines(), shape.spine_bundle),
              std::tuple(8, 2, 1, 2));
    EXPECT_EQ(std::tuple(shape.tier[0].gbps, shape.tier[1].link_delay_ns, shape.tier[1].down_buffer_bytes),
              std::tuple(25, 700, 90'000));
  }
}

TEST(Input, DefectsOfATopologyAreNamedWithTheirLines) {
  const auto check = [](std::string_view old_part, std::string_view new_part, const std::string& cause) {
    expect_refused("fabric.topology=", replaced(kLeafSpine, old_part, new_part), cause);
  };
  check("Radix_Up", "Radix_Upp", ":7: unknown key 'radix_upp'");
  check("Radix_Up 2\n", "", ":4: tier 0 has no radix_up");
  check("ns 500", "ns 5us", ":8: downlink_latency_ns '5us': expected a number");
  check("Bundle 2", "Bundle 1", ":12: radix_down '4': expected 2");
  check("Oversubscribed 2", "Oversubscribed 1", ":9: oversubscribed '1': the radixes and speeds give 2");
  check("Nodes 8", "Nodes 1000000", ":1: nodes '1000000': the limit is 65536");
}

TEST(Input, DefectsOfTrafficAreNamedWithTheirLines) {
  const auto check = [](std::string_view text, const std::string& cause) {
    expect_refused("fabric.hosts=16 workload.traffic=", text, cause);
  };
  check("Nodes 4\n0->4 start 0 size 1", ":2: host '4': out of range");
  check("Nodes 99\n\n0->16 start 0 size 1", ":3: host '16': out of range: the fabric has 16");
  check("Connections 2\n0->1 start 0 size 1", ":1: it declares 2 connections, but the file has 1");
  check("0->1 trigger 7 size 1", ":1: trigger 7 is used but never defined");
  check("0->1 start 0 size 2MB", ":1: size '2mb': expected a number");
  check("0->1 start 0 size", ":1: 'size' has no value");
  check("0->1 start 0 size 1 colour 3", ":1: unknown key 'colour'");
  check("0->1 start 1e12 size 1", ":1: start '1e12': the limit is one hour; for picoseconds");
  check("3->3 start 0 size 1", ":1: host 3 sends to itself");
  check("0->1 start 0 size 1\nfailure switch_type AGG switch_id 8 link_id 0", ":2: spine 8 is out of range");
  check("# nothing", ": the file has no flows");
}

TEST(Input, TriggersStartFlowsAsInHtsim) {
  const TextFile file(
      "0->1 start 2.5 size 100000 send_done_trigger 1 recv_done_trigger 2\n"
      "2->3 start 0 size 900000 send_done_trigger 1\n"
      "4->5 trigger 1 size 10 send_done_trigger 2\n"
      "6->7 trigger 2 size 10\n"
      "6->7 trigger 2 size 10\n"
      "6->7 trigger 2 size 10\n"
      "trigger id 1 barrier count 2\n"
      "trigger id 2 multishot\n");
  Ran run = ran("workload.traffic=" + file.path());
  ASSERT_EQ(run.flows.size(), 5U);
  std::ranges::sort(run.flows, {}, &Flow::tag);
  EXPECT_EQ(run.flows[0].started_at, 2500);
  EXPECT_EQ(run.flows[2].started_at, run.flows[1].ended_at);
  EXPECT_LT(run.flows[3].started_at, run.flows[0].ended_at);
  EXPECT_EQ(run.flows[4].started_at, run.flows[2].ended_at);
  EXPECT_EQ(run.cause, "1 of 6 flows wait for triggers that nothing is left to fire");
}

TEST(Input, PoissonArrivalsFollowTheirDistributionAndLoad) {
  for (const std::string_view text : {"0 0\n1000 50\n9000 100\n", "bytes,share\n0,0\n1e3,0.5\n9e3,1"}) {
    const TextFile file(text);
    const Ran run =
        ran("transport=roce fabric.hosts=8 workload.kind=poisson workload.duration=400us workload.sizes=" +
            file.path());
    const auto small = std::ranges::count_if(run.flows, [](const Flow& flow) { return flow.bytes <= 500; });
    EXPECT_NEAR(real(small) / real(run.flows.size()), 0.25, 0.03);
    EXPECT_NEAR(run.goodput_gbps, 0.3 * 800, 20);
  }
  expect_refused("workload.kind=poisson workload.sizes=", "0 0\n10 97",
                 ":2: share '97': the last must be 1 or 100");
  expect_refused("workload.kind=poisson workload.sizes=", "10 5\n5 100", ":2: size '5': it is less than");
}

TEST(Input, UnitsMeanWhatTheySay) {
  EXPECT_EQ(Value{.text = "1.5 MiB"}.bytes(0, kMaxFlowBytes), 1'572'864U);
  EXPECT_EQ(Value{.text = "2mb"}.bytes(0, kMaxFlowBytes), 2'000'000U);
  EXPECT_EQ(Value{.text = "1.5µs"}.time_ns(0, kSecond), 1500);
  EXPECT_EQ(Value{.text = "500mbit"}.gbps(), 0.5);
  EXPECT_EQ(Value{.text = "25GB/s"}.gbps(), 200);
  EXPECT_EQ(Value{.text = "16Gb/s"}.ns_per_byte(), 0.5);
  EXPECT_EQ(Value{.text = "25%"}.share(), 0.25);
}

TEST(Input, SettingsThatCannotBeMetAreRefused) {
  for (const auto& [words, cause] : std::vector<std::pair<std::string, std::string>>{
           {"fabric.link_delay=5", "expected a time"},
           {"fabric.link_speed=100", "expected a speed"},
           {"fabric.buffer=1KB", "too small"},
           {"fabric.hots=4", "did you mean 'fabric.hosts'?"},
           {"fabric.hosts=16 workload.ranks=17", "the fabric has only 16 hosts"},
           {"workload.load=50%", "applies only to the poisson workload"},
           {"workload.kind=all-to-all fabric.hosts=65536", "flows, and the limit is"},
           {"workload.size=100GB fabric.hosts=1024", "packets, and the limit is"},
           {"fabric.oversubscription=3",
            "the nearest are 2:1 with 2 up and 4:1 with 1 up, or give --hosts-per-leaf 6"},
           {"fabric.core_oversubscription=8", "the nearest is 4:1 with 1 up, or give --leaves-per-pod 8"},
           {"fabric.tiers=1 fabric.oversubscription=2", "that needs two tiers or three"},
           {"fabric.tiers=1 fault=kind=dead,share=1%", "one switch has no links to others"},
           {"host.gpus=8 workload.kind=all-gather workload.ranks=20", "the nearest are 16 and 24"},
           {"workload.algorithm=tree", "applies only to the all-reduce workload"},
           {"workload.kind=all-reduce workload.size=20GB fault=kind=dead,share=1%,at=1ms",
            "give --sample all"},
           {"workload.kind=nccl-all-to-all fabric.hosts=65536", "connections, and the limit is"},
           {"fault=kind=dead,share=90%", "hosts would be cut off"},
           {"fault=kind=stall,links=leaf0", "only a NIC can stall"},
           {"fault=kind=slow,links=host0", "the fault has no 'speed'"}}) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, refusal_of(words));
  }
}

}  // namespace
}  // namespace spindrift::sim
