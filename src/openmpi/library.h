#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <vector>

#include "openmpi/abi.h"

// The Open MPI that has loaded us. We link to none, since the releases name their libraries differently.
namespace spindrift::openmpi {

// Null if this process's Open MPI has no such symbol, or if it has no Open MPI.
void* find_symbol(const char* name);

template <typename Type>
Type* find(const char* name) {
  return reinterpret_cast<Type*>(find_symbol(name));
}

struct Release {
  int major = 0;  // 0 without an Open MPI
  int minor = 0;
  int patch = 0;

  bool is_4_1() const { return major == 4 && minor == 1; }
  bool is_5_0() const { return major == 5 && minor == 0; }
};

Release find_release();

// What btl/spindrift calls.
struct Library {
  Release release = find_release();
  const Handler* handlers = find<Handler>("mca_btl_base_active_message_trigger");
  std::int32_t (*pack)(Convertor*, iovec*, std::uint32_t* pieces, std::size_t* bytes) =
      find<std::int32_t(Convertor*, iovec*, std::uint32_t*, std::size_t*)>("opal_convertor_pack");
  int (*set_bit)(Bitmap*, int) = find<int(Bitmap*, int)>("opal_bitmap_set_bit");

  // False for another release, and for a debug build, whose objects are laid out differently.
  bool suits_our_btl() const;

  // Whether ob1 may have us read into a GPU's memory without saying so, as 5.0's does if it has a GPU.
  bool hides_gpu_memory() const;

  bool publish_address(std::vector<std::uint8_t> address) const;
  // Empty if that process has published none.
  std::vector<std::uint8_t> address_of(const Process& process) const;
};

}  // namespace spindrift::openmpi
