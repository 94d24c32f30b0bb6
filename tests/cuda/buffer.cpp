#include "cuda/buffer.h"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>

#include "cuda/application_api.h"

namespace spindrift::test {
namespace {

using namespace cuda;  // NOLINT(google-build-using-namespace): the lists of calls name its types

constexpr std::size_t kStepBytes = 4 * kMiB;

std::filesystem::path build_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path().parent_path();
}

struct Calls {
  Calls() {
    const std::string file =
        uses_real_gpu() ? "libcuda.so.1" : build_folder() / "tests/lib/cuda/libcuda.so.1";
    void* library = dlopen(file.c_str(), RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(dlerror());
#define BIND(ours, theirs, parameters) ours = reinterpret_cast<decltype(ours)>(dlsym(library, #theirs));
    SPINDRIFT_CUDA_APPLICATION_CALLS(BIND)
    BIND(retain_primary_context, cuDevicePrimaryCtxRetain, )
  }

#define MEMBER(ours, theirs, parameters) Status(*ours) parameters = nullptr;
  SPINDRIFT_CUDA_APPLICATION_CALLS(MEMBER)
  decltype(Driver::retain_primary_context) retain_primary_context = nullptr;
};

const Calls& driver() {
  static const Calls calls;
  return calls;
}

void must_cuda(Status status) {
  if (status != kSuccess) throw std::runtime_error("CUDA error " + std::to_string(status));
}

}  // namespace

bool uses_real_gpu() {
  const char* chosen = std::getenv("SPINDRIFT_TEST_CUDA");
  return chosen != nullptr && std::string_view(chosen) == "real";
}

void prepare_gpu() {
  setenv("FI_PROVIDER_PATH", (build_folder() / "lib/libfabric").c_str(), 1);
  Context context = nullptr;
  must_cuda(driver().initialise(0));
  must_cuda(driver().retain_primary_context(&context, 0));
  must_cuda(driver().set_context(context));
}

Buffer::Buffer(const Node& node, Place place, std::size_t bytes, std::uint64_t sequence)
    : domain_(node.domain), place_(place), bytes_(bytes) {
  Pointer pointer = 0;
  if (place == Place::kDevice) must_cuda(driver().allocate(&pointer, bytes));
  data_ = place == Place::kDevice ? reinterpret_cast<std::byte*>(pointer) : new std::byte[bytes];
  const iovec whole{data_, bytes};
  const fi_mr_attr attributes{
      .mr_iov = &whole,
      .iov_count = 1,
      .access = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE,
      .iface = place == Place::kDevice ? FI_HMEM_CUDA : FI_HMEM_SYSTEM};
  must(fi_mr_regattr(node.domain, &attributes, 0, &region_));
  fill(sequence);
}

Buffer::~Buffer() {
  deregister();
  free_memory();
}

void Buffer::deregister() {
  if (region_ != nullptr) fi_close(&std::exchange(region_, nullptr)->fid);
}

void Buffer::free_memory() {
  if (std::exchange(bytes_, 0) == 0) return;
  place_ == Place::kDevice ? void(driver().free(pointer_to(data_))) : delete[] data_;
}

// A peer's access is ordered with ours by packets, which ThreadSanitizer cannot follow. A registration takes
// the lock that the target's progress thread holds, and makes no progress.
void Buffer::show_order_to_sanitizer() const {
#ifdef __SANITIZE_THREAD__
  if (region_ == nullptr) return;
  char unused = 0;
  fid_mr* region = nullptr;
  must(fi_mr_reg(domain_, &unused, 1, FI_REMOTE_READ, 0, kUntouched, 0, &region, nullptr));
  fi_close(&region->fid);
#endif
}

void Buffer::fill(std::uint64_t sequence) const {
  if (place_ == Place::kHost) {
    fill_pattern({data_, bytes_}, sequence);
    return show_order_to_sanitizer();
  }
  Bytes step(std::min(kStepBytes, bytes_));
  for (std::size_t done = 0; done < bytes_; done += kStepBytes) {
    const ByteSpan part = ByteSpan(step).first(std::min(kStepBytes, bytes_ - done));
    fill_pattern(part, sequence, done);
    must_cuda(driver().upload(pointer_to(data_ + done), part.data(), part.size()));
  }
}

testing::AssertionResult Buffer::has(std::size_t at, std::size_t bytes, std::uint64_t sequence,
                                     std::size_t offset) const {
  if (place_ == Place::kHost) show_order_to_sanitizer();
  Bytes step(std::min(kStepBytes, bytes));
  for (std::size_t done = 0; done < bytes; done += kStepBytes) {
    ByteView part(data_ + at + done, std::min(kStepBytes, bytes - done));
    if (place_ == Place::kDevice) {
      must_cuda(driver().download(step.data(), pointer_to(part.data()), part.size()));
      part = ByteView(step).first(part.size());
    }
    if (const std::size_t wrong = first_mismatch(part, sequence, offset + done); wrong < part.size())
      return testing::AssertionFailure() << "wrong byte at " << at + done + wrong << " of " << bytes_;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Buffer::holds(std::size_t bytes, std::uint64_t sequence) const {
  const testing::AssertionResult start = has(0, bytes, sequence);
  return start ? has(bytes, bytes_ - bytes, kUntouched, bytes) : start;
}

}  // namespace spindrift::test
