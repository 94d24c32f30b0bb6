/* Preloaded, it gives every interface a PCI address. MPI libraries deal only such NICs to their ranks. */
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int descriptor, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  struct ifreq* interface = va_arg(rest, struct ifreq*);
  va_end(rest);
  const int result = (int)syscall(SYS_ioctl, descriptor, request, interface);
  if (result != 0 || request != SIOCETHTOOL) return result;
  struct ethtool_drvinfo* driver = (struct ethtool_drvinfo*)interface->ifr_data;
  if (driver->cmd == ETHTOOL_GDRVINFO) {
    const unsigned bus = if_nametoindex(interface->ifr_name) % 256;
    snprintf(driver->bus_info, sizeof driver->bus_info, "0000:%02x:00.0", bus);
  }
  return 0;
}
