//! The one cluster that the scenarios share: three brokers with a plaintext, a SASL and a mutual
//! TLS listener.

use std::env;
use std::sync::{Arc, LazyLock};

use testbed::requests::api_versions;
use testbed::{Api, Authority, Cluster, Line};

use crate::fixture::clusters::Shared;

pub const SASL: &str = "SASL";
pub const MUTUAL: &str = "MUTUAL";
pub const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
pub const USER: &str = "payments";
pub const PROXY_USER: &str = "fencepost";
pub const PASSWORD: &str = "only-for-tests";

pub static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new("clients"));
pub static CLUSTER: Shared<Arc<Cluster>> = Shared::new(|| Arc::new(start()));

/// As `KAFKA_LINE` says.
pub fn line() -> Line {
    match env::var("KAFKA_LINE").as_deref() {
        Ok("newest") | Err(_) => Line::Newest,
        Ok("oldest") => Line::Oldest,
        Ok(other) => panic!("KAFKA_LINE is {other:?}, and not newest or oldest"),
    }
}

/// Whether a feature that came with Kafka 4 is off. Only the oldest line may lack one.
pub fn lack(feature: &str) -> bool {
    let response = CLUSTER.call(0, Api::ApiVersions, 3, &api_versions());
    let mut features = response["finalizedFeatures"].as_array().unwrap().iter();
    let lacking = !features.any(|it| it["name"] == feature && it["maxVersionLevel"] != 0);
    assert_eq!(lacking, line() == Line::Oldest, "{feature}");
    lacking
}

fn start() -> Cluster {
    let (mechanisms, kafka) = (MECHANISMS.join(","), "org.apache.kafka.common.security");
    let scram_module = format!("{kafka}.scram.ScramLoginModule required;");
    let properties = format!(
        r#"listener.name.mutual.ssl.client.auth=required
        listener.name.sasl.sasl.enabled.mechanisms={mechanisms}
        listener.name.sasl.scram-sha-256.sasl.jaas.config={scram_module}
        listener.name.sasl.scram-sha-512.sasl.jaas.config={scram_module}
        listener.name.sasl.plain.sasl.jaas.config={kafka}.plain.PlainLoginModule required \
            user_{USER}="{PASSWORD}";"#
    );
    let scram =
        |bits, user| format!("--add-scram=SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]");
    Cluster::plan(3, 2)
        .on(line())
        .with_listener(SASL, "SASL_SSL", "127.0.0.1")
        .with_listener(MUTUAL, "SSL", "127.0.0.1")
        .with_properties(&AUTHORITY.broker_properties())
        .with_properties(&properties)
        .with_format_options(&[
            &scram(256, USER),
            &scram(512, USER),
            &scram(512, PROXY_USER),
        ])
        .start()
}
