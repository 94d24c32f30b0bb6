#include "crypto/libcrypto.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <string>

namespace spindrift::crypto {
namespace {

class SymbolBinder {
 public:
  explicit SymbolBinder(void* handle) : handle_(handle) {}

  template <typename Function>
  void bind(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function == nullptr) missing = name;
  }

  const char* missing = nullptr;

 private:
  void* handle_;
};

void find_algorithms_of_openssl_3(SymbolBinder& library, Libcrypto& calls) {
  library.bind(calls.new_mac, "EVP_MAC_CTX_new");
  library.bind(calls.copy_mac, "EVP_MAC_CTX_dup");
  library.bind(calls.free_mac, "EVP_MAC_CTX_free");
  library.bind(calls.start_mac, "EVP_MAC_init");
  library.bind(calls.update_mac, "EVP_MAC_update");
  library.bind(calls.finish_mac, "EVP_MAC_final");
  decltype(&OSSL_LIB_CTX_new) new_context = nullptr;
  decltype(&EVP_CIPHER_fetch) fetch_cipher = nullptr;
  decltype(&EVP_MAC_fetch) fetch_mac = nullptr;
  library.bind(new_context, "OSSL_LIB_CTX_new");
  library.bind(fetch_cipher, "EVP_CIPHER_fetch");
  library.bind(fetch_mac, "EVP_MAC_fetch");
  if (library.missing != nullptr) return;
  // An exit handler that the application made OpenSSL register frees the default context, so we have our own.
  static OSSL_LIB_CTX* const context = new_context();
  calls.aes_256_gcm = fetch_cipher(context, "AES-256-GCM", nullptr);
  calls.hmac = fetch_mac(context, "HMAC", nullptr);
}

void find_algorithms_of_openssl_1(SymbolBinder& library, Libcrypto& calls) {
  decltype(&EVP_aes_256_gcm) cipher = nullptr;
  decltype(&EVP_sha256) hash = nullptr;
  library.bind(cipher, "EVP_aes_256_gcm");
  library.bind(hash, "EVP_sha256");
  library.bind(calls.hmac_at_once, "HMAC");
  if (library.missing != nullptr) return;
  calls.aes_256_gcm = cipher();
  calls.sha_256 = hash();
}

Result<Libcrypto> open_libcrypto() {
  constexpr int kOpenFlags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
  void* handle = dlopen("libcrypto.so.3", kOpenFlags);
  const bool is_openssl_3 = handle != nullptr;
  if (!is_openssl_3) {
    const std::string reason = dlerror();
    handle = dlopen("libcrypto.so.1.1", kOpenFlags);
    if (handle == nullptr) return fail(fmt::format("encryption needs OpenSSL 3 or 1.1.1: {}", reason));
  }
  SymbolBinder library(handle);
  Libcrypto calls{};
  library.bind(calls.new_cipher, "EVP_CIPHER_CTX_new");
  library.bind(calls.free_cipher, "EVP_CIPHER_CTX_free");
  library.bind(calls.control_cipher, "EVP_CIPHER_CTX_ctrl");
  library.bind(calls.start_cipher, "EVP_CipherInit_ex");
  library.bind(calls.update_cipher, "EVP_CipherUpdate");
  library.bind(calls.finish_cipher, "EVP_CipherFinal_ex");
  decltype(&OPENSSL_init_crypto) initialise = nullptr;
  library.bind(initialise, "OPENSSL_init_crypto");
  // Endpoints still send after the exit handlers have run.
  if (initialise != nullptr) initialise(OPENSSL_INIT_NO_ATEXIT, nullptr);
  if (is_openssl_3) {
    find_algorithms_of_openssl_3(library, calls);
  } else {
    find_algorithms_of_openssl_1(library, calls);
  }
  if (library.missing != nullptr) return fail(fmt::format("OpenSSL's libcrypto lacks {}", library.missing));
  if (calls.aes_256_gcm == nullptr || (calls.hmac == nullptr && calls.sha_256 == nullptr))
    return fail("OpenSSL offers no AES-256-GCM or HMAC");
  return calls;
}

}  // namespace

Result<const Libcrypto*> Libcrypto::load() {
  static const auto& loaded = *new Result<Libcrypto>(open_libcrypto());
  if (!loaded) return tl::unexpected(loaded.error());
  return &*loaded;
}

}  // namespace spindrift::crypto
