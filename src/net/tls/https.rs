//! TLS for the HTTP client, which asks OAuth endpoints and the admin API.

use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{PROVIDER, Roots};

/// With no roots, no server is trusted.
pub fn https_config(roots: Option<&Roots>) -> TlsConfig {
    let certificates = roots.iter().flat_map(|roots| &roots.certificates);
    let trusted = certificates.map(|der| Certificate::from_der(der).to_owned());
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(PROVIDER.clone())
        .root_certs(RootCerts::from(trusted))
        .build()
}
