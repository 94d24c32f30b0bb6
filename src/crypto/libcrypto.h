#pragma once

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/params.h>

#include "base/result.h"

namespace spindrift::crypto {

// OpenSSL 3, loaded on first use, so that the provider works on hosts that lack it.
struct Libcrypto {
  // It is never unloaded.
  static Result<const Libcrypto*> load();

  decltype(&EVP_CIPHER_CTX_new) new_cipher;
  decltype(&EVP_CIPHER_CTX_free) free_cipher;
  decltype(&EVP_CIPHER_CTX_ctrl) control_cipher;
  decltype(&EVP_CipherInit_ex2) start_cipher;
  decltype(&EVP_CipherUpdate) update_cipher;
  decltype(&EVP_CipherFinal_ex) finish_cipher;
  decltype(&EVP_MAC_CTX_new) new_mac;
  decltype(&EVP_MAC_CTX_dup) copy_mac;
  decltype(&EVP_MAC_CTX_free) free_mac;
  decltype(&EVP_MAC_init) start_mac;
  decltype(&EVP_MAC_update) update_mac;
  decltype(&EVP_MAC_final) finish_mac;

  EVP_CIPHER* aes_256_gcm;
  EVP_MAC* hmac;
};

}  // namespace spindrift::crypto
