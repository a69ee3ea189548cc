//! A Kafka Connect worker with exactly-once sources, running MirrorMaker's source connector.

use super::{Application, Route};

/// Its group and its connector both have the route's name.
pub struct Worker<'a> {
    pub application: Application,
    route: &'a Route,
}

impl<'a> Worker<'a> {
    /// Joins the group, and runs whatever connector the group already has.
    pub fn start_with_defaults(route: &'a Route) -> Self {
        Self::start_with(route, &[])
    }

    /// Starts a worker with settings that make a failover take seconds.
    pub fn start(route: &'a Route) -> Self {
        let settings = [
            // A worker cannot start while a dead one has a transaction open in the offsets topic.
            "producer.transaction.timeout.ms=10000",
            "session.timeout.ms=6000",
            "heartbeat.interval.ms=1000",
            // A dead worker's tasks would else wait five minutes for it to come back.
            "scheduled.rebalance.max.delay.ms=0",
        ];
        Self::start_with(route, &settings)
    }

    fn start_with(route: &'a Route, more: &[&str]) -> Self {
        let name = &route.name;
        let mut application = Application::launch("connect", "ConnectWorker");
        let words = [
            "join",
            &format!("bootstrap.servers={}", route.bootstrap),
            &format!("group.id={name}"),
            "exactly.once.source.support=enabled",
            "listeners=http://127.0.0.1:0",
            "plugin.discovery=service_load",
            "key.converter=org.apache.kafka.connect.converters.ByteArrayConverter",
            "value.converter=org.apache.kafka.connect.converters.ByteArrayConverter",
            &format!("config.storage.topic={name}-configs"),
            "config.storage.replication.factor=1",
            &format!("offset.storage.topic={name}-offsets"),
            "offset.storage.replication.factor=1",
            "offset.storage.partitions=1",
            &format!("status.storage.topic={name}-statuses"),
            "status.storage.replication.factor=1",
            "status.storage.partitions=1",
        ];
        application.tell(&[&words, more].concat());
        Self { application, route }
    }

    /// Creates the connector, or changes how many tasks it has.
    pub fn configure(&mut self, tasks: u16) {
        let Route { bootstrap, name } = self.route;
        self.application.tell(&[
            "configure",
            &format!("name={name}"),
            "connector.class=org.apache.kafka.connect.mirror.MirrorSourceConnector",
            "exactly.once.support=required",
            &format!("tasks.max={tasks}"),
            &format!("topics={name}"),
            &format!("source.cluster.alias={}", Route::ORIGIN),
            &format!("source.cluster.bootstrap.servers={bootstrap}"),
            &format!("target.cluster.bootstrap.servers={bootstrap}"),
            "source.consumer.isolation.level=read_committed",
            "emit.offset-syncs.enabled=false",
            "sync.topic.acls.enabled=false",
            "sync.topic.configs.enabled=false",
        ]);
    }

    pub fn restart_task(&mut self, task: u16) {
        let words = ["restart", &self.route.name, &task.to_string()];
        self.application.tell(&words);
    }
}
