//! Kafka's Java clients as load. They are driven by `tests/bed/java/Load.java`.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, bail, ensure};
use testbed::Driver;

use crate::case::{Case, Work};
use crate::compare::{Contender, Load, Tally};
use crate::gauge::Gauge;

/// Longer than the clients' own timeouts, whose errors say more.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Route {
    pub name: &'static str,
    pub proxy: Option<Gauge>,
    /// Its brokers' addresses, as clients are told them.
    pub brokers: Vec<String>,
    bootstrap: String,
}

pub struct Java {
    driver: RefCell<Driver>,
    prefix: String,
}

impl Java {
    /// Its topics and ids begin with `prefix`.
    pub fn start(prefix: &str) -> Self {
        Self {
            driver: Driver::load().into(),
            prefix: prefix.to_owned(),
        }
    }

    /// Replaces any route of the same name.
    pub fn route(
        &self,
        name: &'static str,
        bootstrap: &str,
        settings: Option<&Path>,
        proxy: Option<Gauge>,
    ) -> anyhow::Result<Route> {
        let settings = settings.map(Path::to_string_lossy).unwrap_or_default();
        self.ask(&["route", name, bootstrap, &settings])?;
        let brokers = self.ask(&["brokers", name]);
        Ok(Route {
            brokers: brokers.with_context(|| format!("cannot reach {bootstrap} ({name})"))?,
            bootstrap: bootstrap.to_owned(),
            name,
            proxy,
        })
    }

    /// Gives `work` the case's clients on each route. They share a topic, which lasts as long.
    pub fn with_clients(
        &self,
        case: Case,
        routes: &[Route],
        work: impl FnOnce(&mut [Contender<Clients<'_>>]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (first, bytes) = (routes[0].name, case.bytes.to_string());
        // Its own, since it is deleted afterwards.
        let millis = SystemTime::UNIX_EPOCH.elapsed()?.as_millis();
        let topic = format!("{}-{millis}", self.prefix);
        let created = self.ask(&["create", first, &topic]);
        created.with_context(|| format!("cannot create the topic {topic}"))?;
        let ended = (|| {
            if case.work == Work::Fetch {
                self.ask(&["fill", first, &topic, &bytes])?;
            }
            let open = |route: &Route| self.open(case, (route, routes), &topic);
            work(&mut routes.iter().map(open).collect::<Result<Vec<_>, _>>()?)
        })();
        let deleted = self.ask(&["delete", first, &topic]).map(drop);
        ended.and(deleted.with_context(|| format!("cannot delete the topic {topic}")))
    }

    /// Also sees that the clients stay on their route. HAProxy rewrites no address, and a client
    /// that was told a broker's own would use it from then on.
    fn open(
        &self,
        case: Case,
        (route, all): (&Route, &[Route]),
        topic: &str,
    ) -> anyhow::Result<Contender<Clients<'_>>> {
        let (java, name) = (self, route.name);
        let ids = format!("{}-{}-", self.prefix, name.to_lowercase());
        let [bytes, clients] = [case.bytes, case.clients].map(|it| it.to_string());
        let ports = |route: &Route| -> HashSet<u16> {
            let addresses = route
                .brokers
                .iter()
                .map(String::as_str)
                .chain(route.bootstrap.split(','));
            addresses
                .filter_map(|it| it.rsplit(':').next()?.parse().ok())
                .collect()
        };
        let foreign = &all.iter().flat_map(ports).collect::<HashSet<_>>() - &ports(route);
        let strays = || {
            self.driver
                .borrow()
                .process
                .peers()
                .iter()
                .filter(|port| foreign.contains(port))
                .count()
        };
        let before = strays();
        let opened = self.ask(&[
            "open",
            name,
            case.work.name(),
            topic,
            &bytes,
            &clients,
            &ids,
        ]);
        opened.with_context(|| format!("cannot start the clients ({name})"))?;
        let mut contender = Contender {
            name,
            load: Clients { java, route: name },
            proxy: route.proxy,
        };
        contender.take_turn(None, Duration::from_millis(100))?;
        ensure!(strays() <= before, "a client left its route ({name})");
        Ok(contender)
    }

    fn ask(&self, words: &[&str]) -> anyhow::Result<Vec<String>> {
        let driver = &mut *self.driver.borrow_mut();
        let reply = driver.ask_within(PATIENCE, words);
        let reply = reply.unwrap_or_else(|| Err("the clients hung".to_owned()));
        reply.map_err(|cause| anyhow!("{cause}. Their log is {}", driver.log.display()))
    }
}

pub struct Clients<'a> {
    java: &'a Java,
    route: &'static str,
}

impl Load for Clients<'_> {
    fn begin(&mut self) -> anyhow::Result<()> {
        self.java.ask(&["begin", self.route]).map(drop)
    }

    fn run(&mut self, rate: Option<f64>, length: Duration) -> anyhow::Result<Tally> {
        let (rate, millis) = (rate.unwrap_or(0.0), length.as_millis().to_string());
        let reply = (self.java).ask(&["run", self.route, &rate.to_string(), &millis])?;
        let numbers: Result<Vec<f64>, _> = reply.iter().map(|it| it.parse()).collect();
        let numbers = numbers?;
        let [operations, requests, bytes, took, ref latencies @ ..] = numbers[..] else {
            bail!("the clients' tally is {reply:?}");
        };
        Ok(Tally {
            operations,
            requests,
            bytes,
            took: Duration::from_secs_f64(took / 1e9),
            latencies_ms: latencies.iter().map(|nanos| nanos / 1e6).collect(),
        })
    }

    fn end(&mut self) -> anyhow::Result<()> {
        self.java.ask(&["end", self.route]).map(drop)
    }
}

impl Drop for Clients<'_> {
    fn drop(&mut self) {
        let _ = self.java.ask(&["close", self.route]);
    }
}
