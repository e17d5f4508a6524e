//! TLS 1.3 with raw public keys (RFC 7250), pinned at both ends. No resumption, hence no 0-RTT.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, SignatureScheme};
use zeroize::Zeroizing;

use tacita_crypto::identity::{Identity, PublicKey};

/// The DER that comes before an Ed25519 public key and before its seed (RFC 8410).
const PUBLIC_DER: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const SECRET_DER: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// What a connection is for. Both ends must name the same service, in the same version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Between a client and a server that has models.
    Prediction,
    /// Between a site and a coordinator.
    Federation,
    /// Between a front server and a shard.
    Sharding,
}

impl Service {
    fn alpn(self) -> Vec<Vec<u8>> {
        let name = match self {
            Self::Prediction => "tacita-prediction/3",
            Self::Sharding => "tacita-sharding/2",
            Self::Federation => "tacita-federation/3",
        };
        vec![name.into()]
    }
}

/// Our side of any number of handshakes.
pub(super) struct Credentials {
    pub(super) public: PublicKey,
    key: Arc<CertifiedKey>,
    service: Service,
}

impl Credentials {
    pub(super) fn new(identity: &Identity, service: Service) -> Self {
        let secret = Zeroizing::new([SECRET_DER, identity.seed()].concat());
        let signer = ring::sign::any_eddsa_type(&PrivatePkcs8KeyDer::from(secret.as_slice()))
            .expect("any 32 bytes are a seed");
        let public = identity.public();
        let presented = [PUBLIC_DER, public.as_bytes()].concat();
        Self { public, key: Arc::new(CertifiedKey::new(vec![presented.into()], signer)), service }
    }

    pub(super) fn client(&self, check: Arc<KeyCheck>) -> Arc<QuicClientConfig> {
        let mut config = self.any_client(check);
        config.alpn_protocols = self.service.alpn();
        config.enable_sni = false;
        Arc::new(config.try_into().expect("the provider has QUIC's initial suite"))
    }

    pub(super) fn server(&self, check: Arc<KeyCheck>) -> Arc<QuicServerConfig> {
        let mut config = self.any_server(check);
        config.alpn_protocols = self.service.alpn();
        Arc::new(config.try_into().expect("the provider has QUIC's initial suite"))
    }

    /// The service is named inside the tunnel.
    pub(super) fn tunnel_client(&self, check: Arc<KeyCheck>) -> Arc<rustls::ClientConfig> {
        Arc::new(self.any_client(check))
    }

    fn any_client(&self, check: Arc<KeyCheck>) -> rustls::ClientConfig {
        let mut config = rustls::ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .expect("the provider has a TLS 1.3 suite")
            .dangerous()
            .with_custom_certificate_verifier(check)
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                self.key.clone(),
            )));
        config.resumption = Resumption::disabled();
        config
    }

    pub(super) fn tunnel_server(&self, check: Arc<KeyCheck>) -> Arc<rustls::ServerConfig> {
        Arc::new(self.any_server(check))
    }

    fn any_server(&self, check: Arc<KeyCheck>) -> rustls::ServerConfig {
        let mut config = rustls::ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .expect("the provider has a TLS 1.3 suite")
            .with_client_cert_verifier(check)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.key.clone())));
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        config
    }
}

/// AES-128 matches the garbling's security level, and is the fastest suite.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, and nor have our base OTs")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider {
        cipher_suites: vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256],
        kx_groups: vec![ring::kx_group::X25519],
        ..ring::default_provider()
    })
}

/// Checks the peer's key in one handshake, and remembers which key that was.
#[derive(Debug)]
pub(super) struct KeyCheck {
    allowed: Arc<BTreeSet<PublicKey>>,
    presented: OnceLock<PublicKey>,
}

impl KeyCheck {
    pub(super) fn new(allowed: Arc<BTreeSet<PublicKey>>) -> Arc<Self> {
        Arc::new(Self { allowed, presented: OnceLock::new() })
    }

    /// The key that the peer presented. Only a completed handshake proves that it owns it.
    pub(super) fn presented(&self) -> Option<PublicKey> {
        self.presented.get().copied()
    }

    pub(super) fn refused(&self) -> Option<PublicKey> {
        self.presented().filter(|key| !self.allowed.contains(key))
    }

    /// RFC 8446, 4.4.2 allows nothing after a raw key, which rustls leaves to us to check.
    fn check_key(&self, der: &[u8], further: &[CertificateDer]) -> Result<(), rustls::Error> {
        let key = der
            .strip_prefix(PUBLIC_DER)
            .filter(|_| further.is_empty())
            .and_then(|bytes| PublicKey::from_bytes(bytes.try_into().ok()?).ok())
            .ok_or(CertificateError::BadEncoding)?;
        if self.presented.set(key).is_ok() && self.allowed.contains(&key) {
            Ok(())
        } else {
            // This reaches the peer as the alert "access denied".
            Err(CertificateError::ApplicationVerificationFailure.into())
        }
    }
}

/// The methods that rustls asks for, word for word, in both directions.
macro_rules! raw_ed25519_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            let algorithms = provider().signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key[..].into(), signature, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for KeyCheck {
    raw_ed25519_signatures!();

    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        further: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.check_key(key, further).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for KeyCheck {
    raw_ed25519_signatures!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer,
        further: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.check_key(key, further).map(|()| ClientCertVerified::assertion())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowed_key_must_come_alone() {
        let key = Identity::generate().public();
        let der = CertificateDer::from([PUBLIC_DER, key.as_bytes()].concat());
        let check = |further| KeyCheck::new(Arc::new([key].into())).check_key(&der, further);
        assert_eq!(check(&[]), Ok(()));
        assert_eq!(check(std::slice::from_ref(&der)), Err(CertificateError::BadEncoding.into()));
    }
}
