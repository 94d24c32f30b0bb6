#include "crypto/keyring.h"

#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

#include "crypto/libcrypto.h"

namespace spindrift::crypto {
namespace {

// These calls fail only when memory runs out.
void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL failed");
}

const unsigned char* chars_of(ByteView bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }

class AesGcm final : public Cipher {
 public:
  AesGcm(const Libcrypto& calls, const Secret& key)
      : calls_(calls), context_(calls.new_cipher(), calls.free_cipher) {
    require(context_ &&
            calls.start_cipher(context_.get(), calls.aes_256_gcm, key.data(), nullptr, 1, nullptr) == 1);
  }

  Tag seal(std::uint64_t nonce, ByteView clear, ByteSpan text) override {
    transform(true, nonce, clear, text, text);
    Tag tag;
    require(finish() &&
            calls_.control_cipher(context_.get(), EVP_CTRL_AEAD_GET_TAG, sizeof(tag), tag.data()) == 1);
    return tag;
  }

  bool open(std::uint64_t nonce, ByteView clear, ByteView sealed, const Tag& tag, ByteSpan text) override {
    transform(false, nonce, clear, sealed, text);
    Tag expected = tag;
    return calls_.control_cipher(context_.get(), EVP_CTRL_AEAD_SET_TAG, sizeof(tag), expected.data()) == 1 &&
           finish();
  }

 private:
  void transform(bool encrypt, std::uint64_t nonce, ByteView clear, ByteView input, ByteSpan output) {
    std::array<unsigned char, 12> vector{};
    std::memcpy(vector.data(), &nonce, sizeof(nonce));
    require(calls_.start_cipher(context_.get(), nullptr, nullptr, vector.data(), encrypt ? 1 : 0, nullptr) ==
            1);
    update(clear, nullptr);
    if (!input.empty()) update(input, reinterpret_cast<unsigned char*>(output.data()));
  }

  void update(ByteView input, unsigned char* output) {
    int written = 0;
    require(calls_.update_cipher(context_.get(), output, &written, chars_of(input),
                                 static_cast<int>(input.size())) == 1);
  }

  bool finish() {
    unsigned char unused = 0;
    int written = 0;
    return calls_.finish_cipher(context_.get(), &unused, &written) == 1;
  }

  const Libcrypto& calls_;
  std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context_;
};

class HmacKeyring final : public Keyring {
 public:
  HmacKeyring(const Libcrypto& calls, const Secret& secret)
      : calls_(calls), keyed_(calls.new_mac(calls.hmac), calls.free_mac) {
    std::string digest = "SHA256";
    const std::array<OSSL_PARAM, 2> parameters = {
        {{"digest", OSSL_PARAM_UTF8_STRING, digest.data(), digest.size(), OSSL_PARAM_UNMODIFIED}, {}}};
    require(keyed_ && calls.start_mac(keyed_.get(), secret.data(), secret.size(), parameters.data()) == 1);
    const Secret mark = digest_of("spindrift fingerprint", {});
    fingerprint_ = static_cast<std::uint16_t>(std::max(mark[0] | mark[1] << 8, 1));
  }

  std::unique_ptr<Cipher> derive(ByteView context) const override {
    Secret key = digest_of("spindrift packet key", context);
    auto cipher = std::make_unique<AesGcm>(calls_, key);
    explicit_bzero(key.data(), key.size());
    return cipher;
  }

  std::uint16_t fingerprint() const override { return fingerprint_; }

 private:
  using Mac = std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)>;

  Secret digest_of(std::string_view label, ByteView context) const {
    const Mac mac(calls_.copy_mac(keyed_.get()), calls_.free_mac);
    require(mac != nullptr);
    for (const ByteView part : {std::as_bytes(std::span(label)), context}) {
      if (!part.empty()) require(calls_.update_mac(mac.get(), chars_of(part), part.size()) == 1);
    }
    Secret digest{};
    std::size_t written = 0;
    require(calls_.finish_mac(mac.get(), digest.data(), &written, digest.size()) == 1);
    return digest;
  }

  const Libcrypto& calls_;
  Mac keyed_;  // only ever copied
  std::uint16_t fingerprint_ = 0;
};

}  // namespace

Result<std::shared_ptr<const Keyring>> make_keyring(const Secret& secret) {
  const Result<const Libcrypto*> calls = Libcrypto::load();
  if (!calls) return tl::unexpected(calls.error());
  return std::make_shared<const HmacKeyring>(**calls, secret);
}

}  // namespace spindrift::crypto
