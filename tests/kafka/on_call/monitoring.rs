//! Prometheus scrapes a proxy, and evaluates the shipped dashboard and alerts on that.

use std::fs::{self, File};
use std::process::Command;

use serde_json::Value;
use testbed::requests::{end, error, fresh_init, open, succeed};
use testbed::{
    Api, Authority, Ended, Launch, Process, Proxy, crash, free_ports, http, scratch, wait_until,
};

use crate::fixture::clusters::LAX_PAIR;
use crate::fixture::{Fixture, launch, new_uuid};
use crate::on_call::{RANDOM_IDS, each};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/monitoring");

struct Prometheus {
    url: String,
    _processes: [Process; 2],
}

impl Prometheus {
    fn scraping(proxies: &[&Proxy]) -> Self {
        let (folder, address) = (
            scratch("prometheus-"),
            format!("127.0.0.1:{}", free_ports(1)),
        );
        let targets: Vec<_> = proxies
            .iter()
            .map(|it| it.admin_url().replace("http://", ""))
            .collect();
        let config = serde_json::json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [format!("{FOLDER}/alerts.yaml")],
            "scrape_configs": [{"job_name": "fencepost", "static_configs": [{"targets": targets}]}],
        });
        fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={address}"));
        let log = File::create(folder.join("log")).unwrap();
        let process = Process::start(command.current_dir(&folder).stderr(log));
        Self {
            url: format!("http://{address}/api/v1"),
            _processes: [process.lifeline(), process],
        }
    }

    /// Whether it gives a number.
    fn has_data(&self, query: &str) -> bool {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        match http(
            "GET",
            &format!("{}/query?query={encoded}", self.url),
            &[],
            "",
        ) {
            None | Some((503, _)) => false,
            Some((status, body)) => {
                assert_eq!(status, 200, "{query}: {body}");
                let series = body.parse::<Value>().unwrap()["data"]["result"].take();
                each(&series, "value").iter().any(|value| value[1] != "NaN")
            }
        }
    }
}

fn queries(panel: &Value) -> Vec<String> {
    match panel {
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        Value::Object(fields) => match fields.get("expr") {
            Some(query) => vec![query.as_str().unwrap().to_owned()],
            None => fields.values().flat_map(queries).collect(),
        },
        _ => Vec::new(),
    }
}

#[test]
fn each_query_of_the_dashboard_finds_data_and_each_metric_of_the_alerts_is_there() {
    let uuid = new_uuid();
    let rule = "[[rule]]\nname = 'jobs'\nmatch.transactional_id = 'NAME-*'\nabort_disconnected_after = '1s'";
    let fixture = Fixture::on(&LAX_PAIR, &format!("{RANDOM_IDS}{rule}"));
    let certificate = Authority::new("clients").server().toml();
    let secured = Launch::config(launch(&fixture.cluster), &format!("[tls]\n{certificate}"));
    let secured = secured.flags(&["--state-topic", "monitored-state"]).ready();
    let prometheus = Prometheus::scraping(&[&fixture.proxy, &secured]);
    let id = &fixture.name;
    crash(fixture.open_transaction_as(&format!("{id}-crashes"), "crashes"));
    assert_eq!(
        error(
            &fixture
                .raw_to_coordinator(&uuid)
                .call(Api::InitProducerId, 4, &fresh_init(&uuid))
        ),
        53
    );
    let (mut raw, mut producer) = fixture.open_transaction_as(id, "raw");
    for _ in 0..3 {
        let next = fixture.open_transaction_as(id, "raw");
        assert_ne!(
            error(&raw.call(Api::EndTxn, 3, &end(id, producer, true))),
            0
        );
        (raw, producer) = next;
    }

    let dashboard = fs::read_to_string(format!("{FOLDER}/dashboard.json")).unwrap();
    let queries = queries(&dashboard.parse().unwrap());
    assert!(queries.len() > 20, "{queries:?}");
    let mut commits = 0.0;
    for query in queries {
        let query = query
            .replace("$__rate_interval", "1m")
            .replace("$job", "fencepost");
        wait_until(&query, || {
            succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, true));
            open(&mut raw, id, producer, id);
            commits += 1.0;
            prometheus.has_data(&query.replace("$instance", ".*"))
        });
    }

    for name in [
        "commit_latency_seconds_count",
        "transaction_duration_seconds_count",
    ] {
        assert_eq!(
            fixture.proxy.metric(&format!("fencepost_{name}"), ""),
            commits
        );
    }
    let (_, page) = fixture.proxy.get("/metrics").unwrap();
    let linter = Ended::spawn(Command::new("promtool").args(["check", "metrics"]));
    Ended::answering(linter, &page).assert(0, "");
    let alerts = fs::read_to_string(format!("{FOLDER}/alerts.yaml")).unwrap();
    let words = alerts.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for metric in words.filter(|word| word.starts_with("fencepost_")) {
        assert!(prometheus.has_data(metric), "{metric}");
    }
    assert!(prometheus.has_data("ALERTS{alertname='FencepostCertificateExpiring'}"));
}
