//! How a client secures its connections, in the settings that its driver takes.

use crate::{Authority, Certificate, Library};

/// The default is plaintext, with no login.
#[derive(Clone, Debug, Default)]
pub struct Access {
    trusted: Option<String>,
    certificate: Option<Certificate>,
    /// A mechanism, a user and a password.
    login: Option<[String; 3]>,
    more: Vec<String>,
    pub(crate) java_options: String,
}

impl Access {
    pub fn tls(mut self, trusted: &Authority) -> Self {
        self.trusted = Some(trusted.root());
        self
    }

    pub fn certificate(mut self, certificate: &Certificate) -> Self {
        self.certificate = Some(certificate.clone());
        self
    }

    /// Under OAUTHBEARER the token is an unsigned one for `user`, and `password` is more of its
    /// claims, as the library's login options. Under GSSAPI `password` is the path of a keytab.
    /// Only Java is given those two.
    pub fn sasl(mut self, mechanism: &str, user: &str, password: &str) -> Self {
        self.login = Some([mechanism, user, password].map(str::to_owned));
        self
    }

    /// One more `key=value` for every producer and consumer.
    pub fn setting(mut self, setting: &str) -> Self {
        self.more.push(setting.to_owned());
        self
    }

    pub fn java_options(mut self, options: &str) -> Self {
        self.java_options = options.to_owned();
        self
    }

    /// Java's own settings for Java, and librdkafka's for every other driver.
    pub(crate) fn settings(&self, library: Library) -> Vec<String> {
        let java = library.is_java();
        let protocol = match (&self.login, &self.trusted) {
            (None, None) => return self.more.clone(),
            (None, Some(_)) => "SSL",
            (Some(_), None) => "SASL_PLAINTEXT",
            (Some(_), Some(_)) => "SASL_SSL",
        };
        let mut settings = self.more.clone();
        let mut set = |key: &str, value: &str| settings.push(format!("{key}={value}"));
        set("security.protocol", protocol);
        match &self.trusted {
            Some(root) if java => {
                set("ssl.truststore.type", "PEM");
                set("ssl.truststore.location", root);
            }
            Some(root) => set("ssl.ca.location", root),
            None => {}
        }
        match &self.certificate {
            Some(own) if java => {
                set("ssl.keystore.type", "PEM");
                set("ssl.keystore.location", &own.both());
            }
            Some(own) => {
                set("ssl.certificate.location", &own.chain());
                set("ssl.key.location", &own.key());
            }
            None => {}
        }
        if let Some([mechanism, user, password]) = &self.login {
            set("sasl.mechanism", mechanism);
            if java {
                set("sasl.kerberos.service.name", "kafka");
                set("sasl.jaas.config", &jaas(mechanism, user, password));
            } else {
                set("sasl.username", user);
                set("sasl.password", password);
            }
        }
        settings
    }
}

fn jaas(mechanism: &str, user: &str, password: &str) -> String {
    let kafka = "org.apache.kafka.common.security";
    let by_password = format!(r#"required username="{user}" password="{password}";"#);
    match mechanism {
        "PLAIN" => format!("{kafka}.plain.PlainLoginModule {by_password}"),
        "OAUTHBEARER" => format!(
            r#"{kafka}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="{user}" {password};"#
        ),
        "GSSAPI" => format!(
            r#"com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true principal="{user}" keyTab="{password}";"#
        ),
        _ => format!("{kafka}.scram.ScramLoginModule {by_password}"),
    }
}
