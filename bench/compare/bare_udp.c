// bare_udp SECONDS echo | stream BYTES DEPTH: the limit of any transport on kernel sockets, between lab hosts
// h1 and h2. It has no header, acknowledgement or retransmission, and uses MPI only to start.

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "measure.h"

enum { kPort = 7000, kBurstBytes = 65507, kIpAndUdpBytes = 28 };

static int link_socket;

static void set_option(int level, int name, int value) {
  check(setsockopt(link_socket, level, name, &value, sizeof(value)) == 0, "a socket option was refused");
}

static void connect_to(const char* host) {
  struct addrinfo* found = NULL;
  check(getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) == 0, "not on a lab");
  struct sockaddr_in peer = *(struct sockaddr_in*)found->ai_addr;
  freeaddrinfo(found);
  const struct sockaddr_in own = {.sin_family = AF_INET, .sin_port = peer.sin_port = htons(kPort)};
  link_socket = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
  check(bind(link_socket, (const struct sockaddr*)&own, sizeof(own)) == 0 &&
            connect(link_socket, (const struct sockaddr*)&peer, sizeof(peer)) == 0,
        "cannot open the socket");
}

static void ask(uint64_t number) {
  uint64_t answer = 0;
  send(link_socket, &number, sizeof(number), 0);
  while (recv(link_socket, &answer, sizeof(answer), 0) < 0) continue;
  check(answer == number, "a wrong answer came back");
}

static void answer_all(void) {
  for (uint64_t number = 1; number != 0;) {
    if (recv(link_socket, &number, sizeof(number), 0) > 0) send(link_socket, &number, sizeof(number), 0);
  }
}

// Both ends walk through as much memory as the stream of messages does.
static void stream(struct Period period, bool sending, size_t memory_bytes) {
  int mtu = 0;
  getsockopt(link_socket, IPPROTO_IP, IP_MTU, &mtu, &(socklen_t){sizeof(mtu)});
  const size_t burst_bytes = kBurstBytes - kBurstBytes % (mtu - kIpAndUdpBytes);
  set_option(SOL_UDP, UDP_SEGMENT, mtu - kIpAndUdpBytes);
  set_option(SOL_UDP, UDP_GRO, 1);
  set_option(SOL_SOCKET, SO_RCVBUF, 8 << 20);
  char* memory = malloc(memory_bytes + burst_bytes);
  for (size_t byte = 0; byte < memory_bytes + burst_bytes; ++byte) memory[byte] = (char)byte;
  double counted_bytes = 0;
  size_t offset = 0;
  for (double time = now(); time < period.until;) {
    const ssize_t bytes = sending ? send(link_socket, memory + offset, burst_bytes, 0)
                                  : recv(link_socket, memory + offset, burst_bytes, 0);
    time = now();
    if (bytes <= 0) continue;
    offset = (offset + bytes) % memory_bytes;
    if (time >= period.from) counted_bytes += (double)bytes;
  }
  if (!sending) printf("gbps %f\n", 8e-9 * counted_bytes / (period.until - period.from));
  free(memory);
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  check(argc == 3 || argc == 5, "usage: bare_udp SECONDS echo | stream BYTES DEPTH");
  connect_to(rank == 0 ? "h2" : "h1");
  const struct Period period = begin_period(strtod(argv[1], NULL));
  if (argc == 5) {
    stream(period, rank == 1, strtoul(argv[3], NULL, 10) * strtoul(argv[4], NULL, 10));
  } else if (rank == 0) {
    time_round_trips(period, ask);
    ask(0);
  } else {
    answer_all();
  }
  fflush(stdout);
  close(link_socket);
  return MPI_Finalize();
}
