//! Healthy producers with a heartbeat, which keep one transaction open through every change.

use std::thread::sleep;
use std::time::Duration;

use testbed::{Client, Cluster, Library, PATIENCE, Proxy};

use super::workers::init;

const TOPIC: &str = "idle";
/// The first telemetry push comes within half of `abort_silent_after`.
const TO_SHOW_A_HEARTBEAT: Duration = Duration::from_secs(3);

pub struct Idlers([Client; 2]);

impl Idlers {
    pub fn start(cluster: &Cluster, proxy: &Proxy) -> Self {
        cluster.create_topic(TOPIC, 1);
        let idlers = Self([Library::Java, Library::Librdkafka].map(|library| {
            let mut client = Client::start(library, &proxy.bootstrap());
            init(&mut client, &format!("idler-{library}"), &[]);
            client.begin().unwrap();
            client.send(TOPIC, 0, "before").unwrap();
            client
        }));
        sleep(TO_SHOW_A_HEARTBEAT);
        idlers
    }

    pub fn commit(mut self) {
        for client in &mut self.0 {
            client.send(TOPIC, 0, "after").unwrap();
            client.commit().unwrap();
        }
        self.0[1].subscribe(TOPIC, TOPIC);
        let read = self.0[1].poll_values(4, PATIENCE);
        assert_eq!(read, ["before", "before", "after", "after"]);
    }
}
