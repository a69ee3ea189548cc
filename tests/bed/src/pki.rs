//! Certificates for one run, made by `openssl` as an operator would make them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::scratch;

/// The names that [`Authority::server`] vouches for.
const LOOPBACK: &str = "DNS:localhost,DNS:*.kafka.test,IP:127.0.0.1,IP:::1";
pub const NEW_KEY: &str = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out tls.key";

/// Runs `openssl` in a folder. Words are split at spaces, and `last` are taken whole.
pub fn openssl(folder: &Path, words: &str, last: &[&str]) {
    let mut command = Command::new("openssl");
    command.args(words.split(' ')).args(last);
    let output = command
        .current_dir(folder)
        .output()
        .expect("cannot run openssl");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "openssl {words}: {errors}");
}

fn read(path: String) -> String {
    fs::read_to_string(path).unwrap()
}

/// A folder with `tls.crt`, `tls.key`, and both together in `tls.pem`.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub folder: PathBuf,
}

impl Certificate {
    /// With no extensions it is X.509 version 1. Negative `days` have passed.
    pub fn self_signed(subject: &str, extensions: &str, days: i32) -> Self {
        let made = Self::sign(subject, NEW_KEY, extensions, days, &["-signkey", "tls.key"]);
        made.join_key();
        made
    }

    fn sign(subject: &str, new_key: &str, extensions: &str, days: i32, issuer: &[&str]) -> Self {
        let folder = scratch("certificate-");
        openssl(&folder, new_key, &[]);
        let request = "req -new -utf8 -multivalue-rdn -key tls.key -out request -subj";
        openssl(&folder, request, &[subject]);
        let mut sign = format!("x509 -req -in request -days {days} -out tls.crt");
        if !extensions.is_empty() {
            fs::write(folder.join("extensions"), extensions).unwrap();
            sign += " -extfile extensions";
        }
        openssl(&folder, &sign, issuer);
        Self { folder }
    }

    fn join_key(&self) {
        fs::write(self.both(), read(self.key()) + &read(self.chain())).unwrap();
    }

    pub fn chain(&self) -> String {
        self.path("tls.crt")
    }

    pub fn key(&self) -> String {
        self.path("tls.key")
    }

    pub fn both(&self) -> String {
        self.path("tls.pem")
    }

    /// The two keys that name it in fencepost's config.
    pub fn toml(&self) -> String {
        format!("certificate = '{}'\nkey = '{}'", self.chain(), self.key())
    }

    /// Replaces `NAME.crt` and `NAME.key` in a folder.
    pub fn copy_to(&self, folder: &Path, name: &str) {
        fs::create_dir_all(folder).unwrap();
        fs::copy(self.chain(), folder.join(format!("{name}.crt"))).unwrap();
        fs::copy(self.key(), folder.join(format!("{name}.key"))).unwrap();
    }

    fn path(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }
}

#[derive(Clone, Debug)]
pub struct Authority {
    own: Certificate,
    /// Whether it has an issuer, and so belongs in the chain of what it issues.
    intermediate: bool,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let folder = scratch("ca-");
        openssl(&folder, NEW_KEY, &[]);
        let request = "req -x509 -key tls.key -out tls.crt -days 2 -subj";
        openssl(&folder, request, &[&format!("/CN={name}")]);
        Self {
            own: Certificate { folder },
            intermediate: false,
        }
    }

    pub fn intermediate(&self, name: &str) -> Self {
        let extensions = "basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign";
        Self {
            own: self.issue(&format!("/CN={name}"), NEW_KEY, extensions, 2),
            intermediate: true,
        }
    }

    /// Signs with any certificate's key, whether or not that is an authority's.
    pub fn with_key_of(own: &Certificate) -> Self {
        Self {
            own: own.clone(),
            intermediate: true,
        }
    }

    /// The path of its own certificate.
    pub fn root(&self) -> String {
        self.own.chain()
    }

    /// For `localhost`, both loopback addresses and `*.kafka.test`.
    pub fn server(&self) -> Certificate {
        self.server_with(NEW_KEY, 2)
    }

    /// `new_key` is the openssl command that writes `tls.key`. Negative `days` have passed.
    pub fn server_with(&self, new_key: &str, days: i32) -> Certificate {
        let names = format!("subjectAltName={LOOPBACK}");
        self.issue("/CN=server", new_key, &names, days)
    }

    /// `subject` is as openssl takes it: `/O=shop/CN=payments`.
    pub fn client(&self, subject: &str) -> Certificate {
        self.issue(subject, NEW_KEY, "basicConstraints=CA:FALSE", 2)
    }

    /// As `openssl x509 -req` makes it with no extensions, which before OpenSSL 3.2 is X.509 version 1.
    pub fn version_1(&self, subject: &str) -> Certificate {
        self.issue(subject, NEW_KEY, "", 2)
    }

    pub fn issue(&self, subject: &str, new_key: &str, extensions: &str, days: i32) -> Certificate {
        let issuer = ["-CA", &self.own.chain(), "-CAkey", &self.own.key()];
        let made = Certificate::sign(subject, new_key, extensions, days, &issuer);
        if self.intermediate {
            fs::write(made.chain(), read(made.chain()) + &read(self.root())).unwrap();
        }
        made.join_key();
        made
    }

    /// Properties that give a cluster's TLS listeners a certificate, and have them trust this
    /// authority's clients.
    pub fn broker_properties(&self) -> String {
        format!(
            "ssl.keystore.type=PEM
            ssl.keystore.location={}
            ssl.truststore.type=PEM
            ssl.truststore.location={}",
            self.server().both(),
            self.root()
        )
    }
}
