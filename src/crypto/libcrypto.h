#pragma once

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/params.h>

#include <stdexcept>

#include "base/bytes.h"
#include "base/result.h"

namespace spindrift::crypto {

// OpenSSL 3, or else the 1.1.1 of RHEL 8 and Ubuntu 20.04. It is loaded on first use, so that the provider
// works on hosts that lack it.
struct Libcrypto {
  // It is never unloaded.
  static Result<const Libcrypto*> load();

  decltype(&EVP_CIPHER_CTX_new) new_cipher;
  decltype(&EVP_CIPHER_CTX_free) free_cipher;
  decltype(&EVP_CIPHER_CTX_ctrl) control_cipher;
  decltype(&EVP_CipherInit_ex) start_cipher;
  decltype(&EVP_CipherUpdate) update_cipher;
  decltype(&EVP_CipherFinal_ex) finish_cipher;
  const EVP_CIPHER* aes_256_gcm;

  // OpenSSL 3 alone; `hmac` is null otherwise.
  decltype(&EVP_MAC_CTX_new) new_mac;
  decltype(&EVP_MAC_CTX_dup) copy_mac;
  decltype(&EVP_MAC_CTX_free) free_mac;
  decltype(&EVP_MAC_init) start_mac;
  decltype(&EVP_MAC_update) update_mac;
  decltype(&EVP_MAC_final) finish_mac;
  EVP_MAC* hmac;

  // OpenSSL 1.1.1 alone.
  unsigned char* (*hmac_at_once)(const EVP_MD* hash, const void* key, int key_bytes,
                                 const unsigned char* text, std::size_t text_bytes, unsigned char* digest,
                                 unsigned* digest_bytes);
  const EVP_MD* sha_256;
};

// For the calls that fail only when memory runs out.
inline void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL failed");
}

inline const unsigned char* chars_of(ByteView bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace spindrift::crypto
