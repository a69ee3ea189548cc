//! The data path: listeners, and one broker connection for each client connection.
//!
//! [`NodePorts`] opens the ports. The `Acceptor` takes clients from them, registers each in the
//! [`ConnectionRegistry`], and gives it to one of the `Workers`. There the `Handshaker` reads any
//! PROXY header and TLS handshake, the `Dialer` connects to a broker, and `connection` moves the
//! bytes. The `SessionDriver` asks the core's `Session` what to do with each frame.

mod acceptor;
mod balancers;
mod batching;
mod connection;
mod context;
mod dialer;
mod driver;
mod echo;
mod events;
mod files;
mod handshake;
mod lane;
mod memory_use;
mod pipe;
mod ports;
mod quotas;
mod registry;
mod turns;
mod workers;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use acceptor::Acceptor;
pub use balancers::Balancers;
use connection::ConnectionRunner;
use context::ConnectionContext;
use dialer::Dialer;
pub use echo::Echoes;
use events::ConnectionEvents;
use fencepost_core::Core;
use fencepost_core::base::Moment;
use fencepost_core::session::SessionContext;
pub use files::Files;
use handshake::Handshaker;
use pipe::Pipes;
pub use ports::{NodePorts, PortError, Route, reserve_port};
use quotas::Quotas;
pub use registry::ConnectionRegistry;
use tokio::sync::mpsc;
use workers::Workers;

use crate::clock::Clock;
use crate::config::Settings;
use crate::kafka::{Connector, IdLookup};
use crate::observe::Observers;
use crate::supervisor::Jobs;

/// The arguments of [`DataPath::start`].
pub struct Setup<'a> {
    pub settings: &'a Settings,
    /// The address that the nodes' ports are bound to.
    pub listen_ip: IpAddr,
    pub files: Files,
    pub core: Arc<Core>,
    pub connector: Arc<Connector>,
    pub observers: Arc<Observers>,
    pub clock: Clock,
}

/// The rest of the proxy's handle to the running data path.
pub struct DataPath {
    context: Arc<ConnectionContext>,
    connections: Arc<ConnectionRegistry>,
    workers: Arc<Workers>,
    echoes: Arc<Echoes>,
}

impl DataPath {
    /// Starts the relay threads and the acceptor. No port is open until [`Self::ports`] opens one.
    pub fn start(setup: Setup<'_>, jobs: &Jobs) -> io::Result<Self> {
        let Setup {
            settings,
            listen_ip,
            files,
            core,
            connector,
            observers,
            clock,
        } = setup;
        let (limits, sockets, tls) = (settings.limits, settings.sockets, &connector.tls);
        files.warn_if_short(limits.max_connections);

        let (new_listeners, listeners) = mpsc::unbounded_channel();
        let ports = NodePorts::new(
            settings.addresses.clone(),
            listen_ip,
            Arc::clone(&connector.topology),
            Arc::clone(&observers),
            new_listeners,
        );
        let can_splice = sockets.splice && tls.clients.is_none() && tls.brokers.is_none();
        let context = Arc::new(ConnectionContext {
            balancers: Balancers::new(settings.balancers.clone(), Arc::clone(&core), clock),
            sessions: SessionContext::new(
                core,
                settings.principals.clone(),
                Arc::clone(connector.topology.sasl()),
                limits.max_held_requests,
                settings.client_telemetry,
            ),
            topology: Arc::clone(&connector.topology),
            id_lookup: Arc::new(IdLookup::new(Arc::clone(&connector))),
            ports: Arc::new(ports),
            events: Arc::new(ConnectionEvents::new(Arc::clone(&observers))),
            observers,
            clock,
            limits,
            quotas: Quotas::new(&limits),
            pipes: can_splice.then(|| Pipes::open(files.for_pipes())),
        });
        let max_connections = limits.max_connections.min(files.connections());
        let connections = Arc::new(ConnectionRegistry::new(max_connections, limits));
        let workers = Workers::start(settings.threads, clock)?;

        let echoes = Echoes::new(connections.closing());
        let handshaker = Handshaker::new(
            Arc::clone(&context),
            Arc::clone(&connections),
            Arc::clone(tls),
            Arc::clone(&echoes),
        );
        let dialer = Dialer::new(&context, Arc::clone(tls), sockets);
        let acceptor = Acceptor::new(
            ConnectionRunner::new(Arc::clone(&context), handshaker, dialer),
            Arc::clone(&context),
            Arc::clone(&connections),
            Arc::clone(&workers),
            files,
            sockets,
        );
        jobs.spawn("accepting clients", acceptor.run(listeners));
        Ok(Self {
            context,
            connections,
            workers,
            echoes,
        })
    }

    pub fn ports(&self) -> &NodePorts {
        &self.context.ports
    }

    pub fn connections(&self) -> &Arc<ConnectionRegistry> {
        &self.connections
    }

    pub fn balancers(&self) -> &Arc<Balancers> {
        &self.context.balancers
    }

    pub fn echoes(&self) -> &Echoes {
        &self.echoes
    }

    /// Returns when the busiest relay thread last had time to spare. Call it several times a
    /// second.
    pub fn caught_up_at(&self) -> Moment {
        self.workers.caught_up_at()
    }

    /// Returns the memory that is held for slow peers and unfinished responses.
    pub fn buffer_bytes(&self) -> usize {
        self.context.quotas.buffer_bytes()
    }

    pub fn spliced_bytes(&self) -> u64 {
        self.context
            .pipes
            .as_deref()
            .map_or(0, Pipes::spliced_bytes)
    }

    /// Reports the limits that are reached without any client being refused. Call it every few
    /// seconds.
    pub fn report_limits(&self) {
        let ConnectionContext {
            events,
            sessions,
            limits,
            quotas,
            ..
        } = &*self.context;
        events.table_overflows(sessions.core().table_stats(), limits.tables());
        if quotas.buffers.is_full() {
            let consequence =
                "slow peers hold the buffers, so connections are read 16 KiB at a time";
            events.limit_reached("max_buffer_bytes", quotas.buffers.limit, consequence);
        }
    }
}
