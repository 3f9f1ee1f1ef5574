#include "publish/hive/kerberos_transport.h"

#include <netinet/in.h>

#include <absl/strings/str_cat.h>
#include <gssapi/gssapi_krb5.h>
#include <thrift/transport/TBufferTransports.h>
#include <thrift/transport/TVirtualTransport.h>

namespace cowl {
namespace {

using apache::thrift::transport::TTransportException;

class GssBuffer : public gss_buffer_desc {
 public:
  GssBuffer() : gss_buffer_desc{} {}
  GssBuffer(const GssBuffer&) = delete;
  ~GssBuffer() {
    OM_uint32 minor = 0;
    gss_release_buffer(&minor, this);
  }

  std::string text() const { return {static_cast<const char*>(value), length}; }
};

Status GssStatus(OM_uint32 major, OM_uint32 minor) {
  if (!GSS_ERROR(major)) return Status::OK();
  GssBuffer message;
  OM_uint32 ignored = 0;
  OM_uint32 more = 0;
  gss_display_status(&ignored, minor != 0 ? minor : major,
                     minor != 0 ? GSS_C_MECH_CODE : GSS_C_GSS_CODE, GSS_C_NO_OID, &more, &message);
  return Status::IOError(message.text());
}

class KerberosTransport : public apache::thrift::transport::TVirtualTransport<KerberosTransport> {
 public:
  explicit KerberosTransport(ThriftTransport connection) : connection_(std::move(connection)) {}

  ~KerberosTransport() override {
    OM_uint32 minor = 0;
    gss_delete_sec_context(&minor, &context_, GSS_C_NO_BUFFER);
    gss_release_name(&minor, &service_);
  }

  // RFC 4752.
  Status LogIn(std::string name, gss_OID form) {
    OM_uint32 minor = 0;
    gss_buffer_desc text{name.size(), name.data()};
    OM_uint32 major = gss_import_name(&minor, &text, form, &service_);
    ARROW_RETURN_NOT_OK(GssStatus(major, minor));
    Send(kStart, "GSSAPI");
    std::string reply;
    do {
      gss_buffer_desc given{reply.size(), reply.data()};
      GssBuffer token;
      major = gss_init_sec_context(
          &minor, GSS_C_NO_CREDENTIAL, &context_, service_, gss_mech_krb5,
          GSS_C_MUTUAL_FLAG | GSS_C_SEQUENCE_FLAG | GSS_C_INTEG_FLAG | GSS_C_CONF_FLAG, 0,
          GSS_C_NO_CHANNEL_BINDINGS, &given, nullptr, &token, nullptr, nullptr);
      ARROW_RETURN_NOT_OK(GssStatus(major, minor));
      ARROW_ASSIGN_OR_RAISE(reply, Exchange(kOk, token.text()));
    } while (major == GSS_S_CONTINUE_NEEDED);
    ARROW_ASSIGN_OR_RAISE(const std::string offer, Unwrap(reply));
    if (offer.size() != 4) return Status::IOError("the server's offer of protection is damaged");
    // The strongest that is offered, and the largest frames.
    const char layer = (offer[0] & kPrivacy) != 0     ? kPrivacy
                       : (offer[0] & kIntegrity) != 0 ? kIntegrity
                                                      : kNone;
    ARROW_ASSIGN_OR_RAISE(const std::string choice,
                          Wrap(layer + std::string(3, layer == kNone ? '\0' : '\xFF')));
    layer_ = layer;
    return Exchange(kComplete, choice).status();
  }

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): Thrift's base calls them by name.
  uint32_t read(uint8_t* bytes, uint32_t size) {
    while (incoming_.available_read() == 0) {
      const std::string frame = layer_ == kNone ? ReadFrame() : OrBreak(Unwrap(ReadFrame()));
      incoming_.resetBuffer();
      incoming_.write(reinterpret_cast<const uint8_t*>(frame.data()), frame.size());
    }
    return incoming_.read(bytes, size);
  }

  void write(const uint8_t* bytes, uint32_t size) { outgoing_.append(bytes, bytes + size); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  void flush() override {
    std::string message = std::exchange(outgoing_, {});
    WriteFrame(layer_ == kNone ? message : OrBreak(Wrap(message)));
  }

 private:
  enum Step : uint8_t { kStart = 1, kOk = 2, kBad = 3, kError = 4, kComplete = 5 };
  enum Layer : char { kNone = 1, kIntegrity = 2, kPrivacy = 4 };

  static std::string OrBreak(const Result<std::string>& bytes) {
    if (!bytes.ok()) throw TTransportException(bytes.status().message());
    return *bytes;
  }

  void WriteFrame(const std::string& bytes) {
    const uint32_t size = htonl(bytes.size());
    connection_->write(reinterpret_cast<const uint8_t*>(&size), sizeof size);
    connection_->write(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    connection_->flush();
  }

  std::string ReadFrame() {
    uint32_t size = 0;
    connection_->readAll(reinterpret_cast<uint8_t*>(&size), sizeof size);
    if (ntohl(size) > getConfiguration()->getMaxMessageSize())
      throw TTransportException("a reply is too large");
    std::string bytes(ntohl(size), '\0');
    connection_->readAll(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size());
    return bytes;
  }

  void Send(uint8_t step, const std::string& bytes) {
    connection_->write(&step, 1);
    WriteFrame(bytes);
  }

  Result<std::string> Exchange(uint8_t step, const std::string& bytes) {
    Send(step, bytes);
    connection_->readAll(&step, 1);
    if (step < kOk || step > kComplete) return Status::IOError("the server does not take Kerberos");
    std::string reply = ReadFrame();
    if (step == kBad || step == kError) return Status::IOError("the server refused it: ", reply);
    return reply;
  }

  Result<std::string> Wrap(std::string bytes) const {
    gss_buffer_desc given{bytes.size(), bytes.data()};
    GssBuffer wrapped;
    OM_uint32 minor = 0;
    const OM_uint32 major = gss_wrap(&minor, context_, layer_ == kPrivacy ? 1 : 0,
                                     GSS_C_QOP_DEFAULT, &given, nullptr, &wrapped);
    ARROW_RETURN_NOT_OK(GssStatus(major, minor));
    return wrapped.text();
  }

  Result<std::string> Unwrap(std::string bytes) const {
    gss_buffer_desc given{bytes.size(), bytes.data()};
    GssBuffer plain;
    OM_uint32 minor = 0;
    const OM_uint32 major = gss_unwrap(&minor, context_, &given, &plain, nullptr, nullptr);
    ARROW_RETURN_NOT_OK(GssStatus(major, minor));
    return plain.text();
  }

  ThriftTransport connection_;
  gss_name_t service_ = GSS_C_NO_NAME;
  gss_ctx_id_t context_ = GSS_C_NO_CONTEXT;
  char layer_ = kNone;
  apache::thrift::transport::TMemoryBuffer incoming_;
  std::string outgoing_;
};

}  // namespace

Result<ThriftTransport> LogInByKerberos(ThriftTransport connection, const std::string& principal,
                                        const std::string& host) {
  auto transport = std::make_shared<KerberosTransport>(std::move(connection));
  const size_t mark = principal.find("/_HOST");
  ARROW_RETURN_NOT_OK(
      mark == std::string::npos
          ? transport->LogIn(principal, const_cast<gss_OID>(GSS_KRB5_NT_PRINCIPAL_NAME))
          : transport->LogIn(absl::StrCat(principal.substr(0, mark), "@", host),
                             GSS_C_NT_HOSTBASED_SERVICE));
  return transport;
}

}  // namespace cowl
