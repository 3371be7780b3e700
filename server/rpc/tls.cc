#include "server/rpc/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <vector>

#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

using Certificates = std::vector<std::shared_ptr<X509>>;

std::shared_ptr<BIO> Reading(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

absl::StatusOr<Certificates> ParseCertificates(const std::string& path, const std::string& text) {
  Certificates all;
  const std::shared_ptr<BIO> in = Reading(text);
  ERR_clear_error();
  while (X509* next = PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr)) all.emplace_back(next, X509_free);
  if (!all.empty() && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE) return all;
  return InvalidArgument(Printable(path), ": it holds no certificate, or a damaged one; give a whole file in PEM");
}

absl::Status TrustClients(const std::string& path, Tls& tls) {
  SF_ASSIGN_OR_RETURN(tls.client_ca, ReadSettingFile(path, "tls_client_ca"));
  SF_ASSIGN_OR_RETURN(const Certificates authorities, ParseCertificates(path, tls.client_ca));
  for (const auto& each : authorities) X509_STORE_add_cert(SSL_CTX_get_cert_store(tls.context.get()), each.get());
  SSL_CTX_set_verify(tls.context.get(), SSL_VERIFY_PEER, nullptr);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tls> LoadTls(const std::string& cert_path, const std::string& key_path,
                            const std::optional<std::string>& client_ca_path) {
  SF_ASSIGN_OR_RETURN(const std::string chain_text, ReadSettingFile(cert_path, "tls_cert"));
  SF_ASSIGN_OR_RETURN(const std::string key_text, ReadSettingFile(key_path, "tls_key"));
  SF_ASSIGN_OR_RETURN(const Certificates chain, ParseCertificates(cert_path, chain_text));
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const std::shared_ptr<EVP_PKEY> key(PEM_read_bio_PrivateKey(Reading(key_text).get(), nullptr, no_password, nullptr),
                                      EVP_PKEY_free);
  if (key == nullptr) {
    return InvalidArgument(Printable(key_path), ": it holds no private key; give one in PEM, with no password");
  }
  if (X509_check_private_key(chain[0].get(), key.get()) != 1) {
    return InvalidArgument(Printable(key_path), ": it is not the key of the first certificate in ",
                           Printable(cert_path), "; give a pair, with the daemon's own certificate first");
  }

  // The key alone, since a certificate in its file would be taken for the chain's first.
  const std::shared_ptr<BIO> out(BIO_new(BIO_s_mem()), BIO_free);
  PEM_write_bio_PrivateKey(out.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  std::string identity(BIO_ctrl_pending(out.get()), '\0');
  BIO_read(out.get(), identity.data(), static_cast<int>(identity.size()));
  Tls tls{.identity = identity + chain_text, .context = {SSL_CTX_new(TLS_server_method()), SSL_CTX_free}};

  std::tm expiry{};
  ASN1_TIME_to_tm(X509_get0_notAfter(chain[0].get()), &expiry);
  tls.expiry = timegm(&expiry);
  if (tls.expiry <= std::time(nullptr)) {
    return InvalidArgument(Printable(cert_path), ": the certificate has expired; renew it");
  }

  SSL_CTX* const context = tls.context.get();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // A resumed session would skip the check of the client.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  bool is_usable =
      SSL_CTX_use_certificate(context, chain[0].get()) == 1 && SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (size_t i = 1; i < chain.size(); ++i) is_usable &= SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1;
  if (!is_usable) {
    return InvalidArgument(Printable(cert_path), ": its key or signature is too weak; make a new certificate");
  }
  if (client_ca_path) SF_RETURN_IF_ERROR(TrustClients(*client_ca_path, tls));
  return tls;
}

}  // namespace shardfeed::server
