#include "crypto/keyring.h"

#include <cstring>
#include <string>
#include <string_view>

#include "crypto/hmac.h"
#include "crypto/libcrypto.h"

namespace spindrift::crypto {
namespace {

class AesGcm final : public Cipher {
 public:
  AesGcm(const Libcrypto& calls, const Secret& key)
      : calls_(calls), context_(calls.new_cipher(), calls.free_cipher) {
    require(context_ &&
            calls.start_cipher(context_.get(), calls.aes_256_gcm, nullptr, key.data(), nullptr, 1) == 1);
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
    require(calls_.start_cipher(context_.get(), nullptr, nullptr, nullptr, vector.data(), encrypt ? 1 : 0) ==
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
  HmacKeyring(const Libcrypto& calls, const Secret& secret) : calls_(calls), hmac_(make_hmac(calls, secret)) {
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
  Secret digest_of(std::string_view label, ByteView context) const {
    std::string text(label);
    for (const std::byte byte : context) text += static_cast<char>(byte);
    return hmac_(std::as_bytes(std::span(text)));
  }

  const Libcrypto& calls_;
  Hmac hmac_;
  std::uint16_t fingerprint_ = 0;
};

}  // namespace

Result<std::shared_ptr<const Keyring>> make_keyring(const Secret& secret) {
  const Result<const Libcrypto*> calls = Libcrypto::load();
  if (!calls) return tl::unexpected(calls.error());
  return std::make_shared<const HmacKeyring>(**calls, secret);
}

}  // namespace spindrift::crypto
