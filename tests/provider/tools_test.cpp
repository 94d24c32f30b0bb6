// The built library, as libfabric's own programs and the dynamic linker see it.

#include <dlfcn.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdio>

#include "base/file_descriptor.h"
#include "provider/node.h"

namespace spindrift::test {
namespace {

// With its standard error.
std::string output_of(const std::string& command) {
  std::string output;
  std::FILE* pipe = popen(fmt::format("({}) 2>&1", command).c_str(), "r");
  for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe))
    output += static_cast<char>(letter);
  pclose(pipe);
  return output;
}

std::size_t occurrences(const std::string& text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

int free_tcp_port() {
  const FileDescriptor probe(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  must(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size));
  must(getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size));
  return ntohs(address.sin_port);
}

TEST_F(Provider, ExportsOnlyItsEntryPointAndNeedsNoCppRuntime) {
  const std::string library = SPINDRIFT_PROVIDER_DIR "/libspindrift-fi.so";
  EXPECT_EQ(output_of(fmt::format("nm -D --defined-only --format=just-symbols '{}'", library)),
            "fi_prov_ini\n");
  const std::string dynamic = output_of(fmt::format("readelf -d '{}'", library));
  EXPECT_EQ(occurrences(dynamic, "NODELETE"), 1U);
  EXPECT_EQ(occurrences(dynamic, "libstdc++"), 0U);
}

TEST_F(Provider, FiInfoListsUsAloneWithOurSettings) {
  const std::string listing = output_of("fi_info -p spindrift");
  EXPECT_TRUE(listing.starts_with("provider: spindrift\n")) << listing;
  EXPECT_EQ(occurrences(listing, "provider:"), occurrences(listing, "provider: spindrift\n"))
      << "none is layered on us";
  EXPECT_LT(listing.find("FI_EP_RDM"), listing.find("FI_EP_DGRAM"));
  EXPECT_EQ(occurrences(output_of("fi_info -p 'spindrift;ofi_rxd'"), "provider:"), 0U);
  EXPECT_EQ(occurrences(output_of("fi_info -e"), "# FI_SPINDRIFT_PATHS"), 1U);
}

TEST_F(Provider, ARefusedHintIsNamedInTheLog) {
  EXPECT_GE(occurrences(output_of("FI_LOG_LEVEL=info fi_info -p spindrift -c FI_TRIGGER"),
                        "refused hints: caps: FI_TRIGGER"),
            1U);
}

TEST_F(Provider, DeviceMemoryIsOfferedOnlyIfTheDriverLoads) {
  const Info hints(fi_allocinfo());
  hints->caps = FI_MSG | FI_HMEM;
  hints->domain_attr->mr_mode = FI_MR_HMEM;
  const bool offered = get_info(hints.get()) != nullptr;
  EXPECT_EQ(offered, dlopen("libcuda.so.1", RTLD_NOW) != nullptr);
}

TEST_F(Provider, ABadSettingGivesOneLineAndNoProvider) {
  for (const char* setting : {"FI_SPINDRIFT_PATHS=100", "FI_SPINDRIFT_IFACE=absent0"}) {
    const std::string output = output_of(fmt::format("{} fi_info -p spindrift", setting));
    EXPECT_EQ(occurrences(output, fmt::format("spindrift: {}: ", setting)), 1U) << output;
    EXPECT_EQ(occurrences(output, "provider:"), 0U);
  }
}

TEST_F(Provider, AJobThatHidesUsIsToldSo) {
  EXPECT_EQ(occurrences(output_of("SPINDRIFT_RUN=job FI_PROVIDER=tcp fi_info -l"), "FI_PROVIDER=tcp hides"),
            1U);
  EXPECT_EQ(occurrences(output_of("SPINDRIFT_RUN=job FI_PROVIDER=^efa fi_info -l"), "hides"), 0U);
}

TEST_P(Carriers, FiPingpongChecksItsData) {
  // The client fails until the server listens.
  const std::string output = output_of(fmt::format(
      "run() {{ timeout 60 fi_pingpong -p spindrift -e rdm -c -I 5 -S 100000 \"$@\"; }}; "
      "(run -B {0} && echo server passed) & "
      "for try in $(seq 50); do sleep 0.1; run -P {0} 127.0.0.1 && echo client passed && break; done; wait",
      free_tcp_port()));
  EXPECT_EQ(occurrences(output, " passed"), 2U) << output;
}

}  // namespace
}  // namespace spindrift::test
