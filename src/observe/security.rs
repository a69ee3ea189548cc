//! Events about TLS, logins and balancers. None is given a password or a token.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use fencepost_core::base::{Principal, Side};
use fencepost_core::wire::sasl::Mechanism;
use tracing::{debug, error, info, warn};

use super::{Concern, Explanation, Reporter, Severity, Time, shown};
use crate::kafka::Throttle;
use crate::net::tls::{Upstream, advice, is_alert};

const BAD_FILE: &str = "cannot use a file: what it last held that was good stays in force";

/// Why a client was closed on before its first request.
pub enum Rejection {
    Plaintext,
    Tls,
    Handshake(io::Error),
    /// With its certificate's subject.
    NoIdentity(String),
    NoHeader,
    UntrustedHeader,
    /// With the limit.
    SlowHandshake(Duration),
    TooManyFromSource(usize),
}

impl Reporter {
    pub fn client_rejected(&self, peer: SocketAddr, rejection: &Rejection) {
        let Explanation { reason, why, fix } = explain(rejection);
        self.connection_failed(reason);
        let (why, fix) = (&*shown(&why), &*fix);
        if self.repeats.is_due((reason, peer.ip(), why)) {
            let words = format!("a client was turned away: {why}");
            let concern = Concern::new(Severity::Warning, "client_rejected", words, fix);
            self.rejections
                .lock()
                .insert(reason, (Time::now(), concern));
            warn!(event = "client_rejected", reason, %peer, why, fix, "turned a client away");
        }
    }

    /// For a client's connection. The proxy's own show in `cluster_unreachable` or `locked_out`.
    pub fn upstream_tls_failed(&self, peer: SocketAddr, upstream: &Upstream, cause: &io::Error) {
        let event = "upstream_tls_failed";
        self.connection_failed(event);
        let (broker, why) = (upstream.address.to_string(), cause.to_string());
        let subject = upstream.identity.as_ref().map(|it| &*it.subject);
        let fix = match subject {
            None if is_alert(cause) => Some(
                "the broker was shown no certificate: if it demands one, set tls.client_ca and \
                [upstream_identity]",
            ),
            _ => advice(Side::Broker, cause),
        };
        if self.repeats.is_due((event, peer.ip(), subject, &why)) {
            warn!(event, %peer, broker, subject, why, fix, "TLS with a broker failed");
        }
    }

    /// Without the name that was tried, since people type passwords there.
    pub fn login_failed(&self, peer: SocketAddr, mechanism: Mechanism) {
        self.metrics.logins_failed.inc();
        let mechanism = mechanism.name();
        if self.repeats.is_due(("login_failed", peer.ip(), mechanism)) {
            info!(event = "login_failed", %peer, mechanism, "a broker refused a client's login");
        }
    }

    pub fn login_skipped(&self, peer: SocketAddr) {
        let fix = "set the client's security.protocol to SASL_PLAINTEXT or SASL_SSL";
        if self.repeats.is_due(("login_skipped", peer.ip())) {
            warn!(event = "login_skipped", %peer, fix, "a client sent requests with no login");
        }
    }

    pub fn no_identities(&self) {
        let message = "upstream_identity.per_client has no usable pair of NAME.crt and NAME.key, \
            in it or one level down";
        warn!(event = "no_identities", "{message}");
    }

    pub fn logged_in(&self, peer: SocketAddr, mechanism: Mechanism, principal: &Principal) {
        let (mechanism, principal) = (mechanism.name(), &*shown(principal.name()));
        debug!(event = "logged_in", %peer, mechanism, principal, "a broker accepted a client");
    }

    pub fn locked_out(&self, why: &str) {
        self.metrics.locked_out.set(1);
        let fix = "give the proxy a login that the brokers accept, in [login]";
        let message = "clients are relayed and admission is enforced, but the proxy cannot abort \
            transactions, list existing ids or tell a client why its id is refused, and learns of \
            brokers only from clients' traffic";
        self.raise(
            Severity::Warning,
            "locked_out",
            format!("{why}: {message}"),
            fix,
        );
        warn!(event = "locked_out", why, fix, "{message}");
    }

    pub fn is_locked_out(&self) -> bool {
        self.metrics.locked_out.get() == 1
    }

    pub fn let_in(&self) {
        if self.metrics.locked_out.set(0) == 1 {
            self.clear("locked_out");
            info!(
                event = "let_in",
                "the brokers now accept the proxy's own login"
            );
        }
    }

    pub fn throttled(&self, throttle: &Throttle) {
        let (event, quota) = ("throttled", throttle.quota());
        if self.repeats.is_due((event, quota)) {
            warn!(
                event,
                broker = %throttle.broker,
                api = format!("{:?}", throttle.api),
                throttle_ms = throttle.duration.as_millis() as u64,
                quota,
                fix = throttle.fix(),
                "a broker throttles the proxy's own login"
            );
        }
    }

    pub fn token_unavailable(&self, why: &str) {
        let message = "cannot renew the proxy's token: the last one serves until it expires";
        warn!(event = "token_unavailable", why, "{message}");
    }

    pub fn certificate_loaded(&self, file: &Path) {
        let file = file.display().to_string();
        info!(
            event = "certificate_loaded",
            file, "new connections will use this file"
        );
    }

    pub fn certificate_rejected(&self, why: &str) {
        error!(event = "certificate_rejected", why, "{BAD_FILE}");
    }

    pub fn set_certificate_expiry(&self, purpose: &'static str, unix_time: Option<i64>) {
        let (expiry, labels) = (&self.metrics.certificate_expiry, [("purpose", purpose)]);
        match unix_time {
            Some(time) => drop(expiry.get_or_create(&labels).set(time)),
            None => drop(expiry.remove(&labels)),
        }
        let time = unix_time.and_then(|it| Time::from_millis(it.saturating_mul(1_000)));
        self.certificate_expiries.lock().insert(purpose, time);
    }

    pub fn certificate_expiries(&self) -> Vec<(&'static str, Time)> {
        let all = self.certificate_expiries.lock();
        (all.iter()
            .filter_map(|(purpose, at)| Some((*purpose, (*at)?))))
        .collect()
    }

    pub fn set_certificates_rejected(&self, faults: &[String]) {
        self.metrics.certificates_rejected.set(faults.len() as i64);
        let words = |faults: String| format!("{BAD_FILE}: {faults}");
        let fix = "mend the file, or put the old one back";
        self.raise_while(
            faults,
            (Severity::Warning, "certificate_rejected"),
            words,
            fix,
        );
    }
}

fn explain(rejection: &Rejection) -> Explanation {
    match rejection {
        Rejection::Plaintext => Explanation::new(
            "plaintext_on_tls_port",
            "a plaintext client connected to a TLS port",
            "set the client's security.protocol to SSL or SASL_SSL",
        ),
        Rejection::Tls => Explanation::new(
            "tls_on_plaintext_port",
            "a TLS client connected to a plaintext port",
            "add a [tls] section, or set the client's security.protocol to PLAINTEXT or \
            SASL_PLAINTEXT",
        ),
        Rejection::Handshake(cause) => Explanation::new(
            "tls_handshake",
            format!("the TLS handshake failed: {cause}"),
            advice(Side::Client, cause).unwrap_or("see the client's log for why it hung up"),
        ),
        Rejection::NoIdentity(subject) => Explanation::new(
            "no_upstream_identity",
            format!("there is no upstream certificate for the subject `{subject}`"),
            "put one with that subject, and its key, in the folder upstream_identity.per_client",
        ),
        Rejection::NoHeader => Explanation::new(
            "proxy_header_missing",
            "a balancer's connection did not begin with a valid PROXY header of up to 4 KiB",
            "turn the PROXY protocol on in the balancer, or take its address out of \
            proxy_protocol_from",
        ),
        Rejection::UntrustedHeader => Explanation::new(
            "proxy_header_untrusted",
            "a PROXY header came from an address that is not a listed balancer's",
            "if it is a balancer, add it to proxy_protocol_from",
        ),
        Rejection::SlowHandshake(limit) => Explanation::new(
            "handshake_timeout",
            format!(
                "it began a TLS handshake or a PROXY header, and had not finished after {limit:?}"
            ),
            "check the client and its network, or raise limits.handshake_timeout",
        ),
        Rejection::TooManyFromSource(limit) => Explanation::new(
            "too_many_from_source",
            format!("its address already has {limit} connections"),
            "look for a client that leaks them. If many hosts share the address, as behind a \
            balancer without the PROXY protocol, raise limits.max_connections_per_source",
        ),
    }
}
