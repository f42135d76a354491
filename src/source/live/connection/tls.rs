//! The certificates that kubectl takes and rustls by itself does not.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// A client's certificates and key, from PEM. The certificate may be X.509 v1, as `openssl x509 -req` makes them:
/// evaluating it is the server's business.
pub fn identity(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty()).context("the client certificate is not in PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the client key is not an unencrypted one in PEM")?;
    let identity = CertifiedKey::new(chain, any_supported_type(&key)?);
    if identity.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
        bail!("the client key is not that of the client certificate");
    }
    Ok(identity.into())
}

/// Verifies as rustls does, except that a server whose own certificate is among the authorities needs no issuer.
/// Its name, dates and purpose must hold all the same, and it must prove that it has the key.
#[derive(Debug)]
pub struct Verifier {
    authorities: Vec<Vec<u8>>,
    usual: Arc<WebPkiServerVerifier>,
    checks_name: bool,
}

impl Verifier {
    pub fn new(authorities: Vec<Vec<u8>>, provider: Arc<CryptoProvider>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().map(|der| der.as_slice().into()));
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?;
        Ok(Self { authorities, usual, checks_name: true })
    }

    /// PostgreSQL's `sslmode=verify-ca` takes a certificate for any name.
    pub fn checking_name(self, checks_name: bool) -> Self {
        Self { checks_name, ..self }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.authorities.iter().all(|authority| **authority != **own) {
            // The name is checked last, after the chain.
            return match self.usual.verify_server_cert(own, intermediates, name, ocsp_response, now) {
                Err(Error::InvalidCertificate(
                    CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
                )) if !self.checks_name => Ok(ServerCertVerified::assertion()),
                verdict => verdict,
            };
        }
        if self.checks_name {
            verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        }
        // rustls checks the dates and the purpose only along with the issuer.
        let (_, certificate) = x509_parser::parse_x509_certificate(own).map_err(|_| CertificateError::BadEncoding)?;
        let purposes = certificate.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
        let may_serve = purposes.is_none_or(|purposes| purposes.value.server_auth || purposes.value.any);
        match now.as_secs().cast_signed() {
            now if now < certificate.validity().not_before.timestamp() => Err(CertificateError::NotValidYet.into()),
            now if now > certificate.validity().not_after.timestamp() => Err(CertificateError::Expired.into()),
            _ if !may_serve => Err(CertificateError::InvalidPurpose.into()),
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
