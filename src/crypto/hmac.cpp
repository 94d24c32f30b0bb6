#include "crypto/hmac.h"

#include <cstring>
#include <memory>
#include <string>

namespace spindrift::crypto {
namespace {

Hmac hmac_of_openssl_3(const Libcrypto& calls, const Secret& secret) {
  const std::shared_ptr<EVP_MAC_CTX> keyed(calls.new_mac(calls.hmac), calls.free_mac);  // only ever copied
  std::string hash = "SHA256";
  const std::array<OSSL_PARAM, 2> parameters = {
      {{"digest", OSSL_PARAM_UTF8_STRING, hash.data(), hash.size(), OSSL_PARAM_UNMODIFIED}, {}}};
  require(keyed && calls.start_mac(keyed.get(), secret.data(), secret.size(), parameters.data()) == 1);
  return [&calls, keyed](ByteView text) {
    const std::unique_ptr<EVP_MAC_CTX, decltype(calls.free_mac)> mac(calls.copy_mac(keyed.get()),
                                                                     calls.free_mac);
    Secret digest{};
    std::size_t written = 0;
    require(mac && calls.update_mac(mac.get(), chars_of(text), text.size()) == 1 &&
            calls.finish_mac(mac.get(), digest.data(), &written, digest.size()) == 1);
    return digest;
  };
}

Hmac hmac_of_openssl_1(const Libcrypto& calls, const Secret& secret) {
  const std::shared_ptr<Secret> key(new Secret(secret), [](Secret* kept) {
    explicit_bzero(kept->data(), kept->size());
    delete kept;
  });
  return [&calls, key](ByteView text) {
    Secret digest{};
    require(calls.hmac_at_once(calls.sha_256, key->data(), sizeof(Secret), chars_of(text), text.size(),
                               digest.data(), nullptr) != nullptr);
    return digest;
  };
}

}  // namespace

Hmac make_hmac(const Libcrypto& calls, const Secret& secret) {
  return calls.hmac != nullptr ? hmac_of_openssl_3(calls, secret) : hmac_of_openssl_1(calls, secret);
}

}  // namespace spindrift::crypto
