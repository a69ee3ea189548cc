//! Opens the proxy's own connections, and distinguishes a cluster that is down from one that
//! refuses its login.

use std::sync::Arc;

use fencepost_core::base::{HostPort, NodeId, Principal, ProducerId, TransactionalId};
use fencepost_core::wire::request::TRANSACTION_KEY_TYPE;

use super::acl::DESCRIBE;
use super::login::sasl_mechanisms;
use super::throttle::Throttles;
use super::{Acl, Client, ClientError, LISTING_TIMEOUT, SaslLogin, Topology};
use crate::config::{Login, TlsFiles};
use crate::net::tls::{Tls, TlsFileError};
use crate::net::{self, Stream};

pub struct Connector {
    pub topology: Arc<Topology>,
    pub tls: Arc<Tls>,
    pub throttles: Arc<Throttles>,
    /// The operator has set `assume_fencing`, which vouches that an abort fences its producer on
    /// these brokers.
    pub assumes_fencing: bool,
    sasl: Option<SaslLogin>,
    /// The first address of `--upstream`.
    bootstrap: HostPort,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Certificate(#[from] TlsFileError),
    #[error("cannot use the proxy's own login: {0}")]
    Login(String),
}

impl Connector {
    /// `upstream` must not be empty.
    pub fn new(upstream: Vec<HostPort>, tls: &TlsFiles, login: &Login) -> Result<Self, SetupError> {
        let tls = Arc::new(Tls::load(tls, login.certificate.as_ref())?);
        let sasl = login.sasl.clone().map(SaslLogin::new).transpose();
        Ok(Self {
            bootstrap: upstream[0].clone(),
            topology: Arc::new(Topology::new(upstream)),
            tls,
            throttles: Arc::default(),
            assumes_fencing: false,
            sasl: sasl.map_err(SetupError::Login)?,
        })
    }

    pub fn has_login(&self) -> bool {
        self.sasl.is_some() || self.tls.own_identity().is_some()
    }

    /// Says that the proxy's login lacks this ACL, and how to grant it.
    pub fn lacks(&self, acl: &Acl) -> String {
        let subject = || Some(Principal::from_name(&self.tls.own_identity()?.subject));
        let principal = match &self.sasl {
            Some(sasl) => sasl.principal(),
            None => subject().unwrap_or(Principal::Anonymous),
        };
        acl.lacked_by(&principal, &self.bootstrap)
    }

    /// Turns a broker's denial into an error that names the ACL which the request needs.
    pub fn needs(&self, acl: Acl) -> impl FnOnce(ClientError) -> ClientError {
        move |error| match error {
            ClientError::Broker(..) if error.is_denial() => ClientError::Lacks(self.lacks(&acl)),
            error => error,
        }
    }

    /// Returns whether an abort on this client's broker is known to fence the producer. On Redpanda
    /// it does not, and a producer that is alive can then commit its offsets without its records.
    pub fn fences(&self, client: &Client) -> bool {
        self.assumes_fencing || client.is_apache_kafka()
    }

    /// Keeps the OAuth token fresh if it comes from an endpoint or a command, so that no abort has to wait for
    /// one.
    pub async fn renew_login(self: Arc<Self>) {
        if let Some(sasl) = &self.sasl {
            sasl.renew().await;
        }
    }

    pub async fn connect(&self, address: HostPort) -> Result<Client, ClientError> {
        let mut client = self.open_without_login(&address).await?;
        if let Some(sasl) = &self.sasl {
            let lifetime = sasl.log_in(&mut client, &self.topology).await?;
            client.expire_after(lifetime);
        } else if self.topology.sasl().is_required() {
            return Err(self.explain(ClientError::Closed(address)).await);
        }
        Ok(client)
    }

    pub async fn any(&self) -> Result<Client, ClientError> {
        first_to_answer(self.topology.any_broker(), |address| self.connect(address)).await
    }

    /// Returns the live brokers, and updates the topology with them.
    pub async fn brokers(&self) -> Result<Vec<(NodeId, HostPort)>, ClientError> {
        let ask = |address: HostPort| async {
            match self.connect(address).await?.brokers().await {
                Ok(brokers) => Ok(brokers),
                Err(error) => Err(self.explain(error).await),
            }
        };
        let brokers = first_to_answer(self.topology.any_broker(), ask).await?;
        self.topology.refresh(&brokers);
        Ok(brokers)
    }

    /// Returns the transactional ids that this broker coordinates.
    pub async fn ids_on(&self, broker: HostPort) -> Result<Vec<TransactionalId>, ClientError> {
        self.connect(broker)
            .await?
            .transactional_ids(&[], &[], LISTING_TIMEOUT)
            .await
    }

    /// Returns those ids, each with its producer id.
    pub async fn producers_on(
        &self,
        broker: HostPort,
    ) -> Result<Vec<(TransactionalId, ProducerId)>, ClientError> {
        let mut client = self.connect(broker).await?;
        client.list_transactions(&[], &[], LISTING_TIMEOUT).await
    }

    /// Connects to an id's coordinator. The connection is new each time, so that the coordinator
    /// and its features are current.
    pub(super) async fn coordinator(&self, id: &TransactionalId) -> Result<Client, ClientError> {
        let found = self.coordinator_of(id.as_str(), TRANSACTION_KEY_TYPE).await;
        found.map_err(self.needs(Acl::on_id(DESCRIBE, id.as_str())))
    }

    pub(super) async fn coordinator_of(&self, key: &str, kind: i8) -> Result<Client, ClientError> {
        let ask = |address: HostPort| async {
            let mut any = self.connect(address).await?;
            Ok((any.coordinator(key, kind).await?, any))
        };
        let (coordinator, any) = first_to_answer(self.topology.any_broker(), ask).await?;
        if coordinator == any.address {
            return Ok(any);
        }
        self.connect(coordinator).await
    }

    /// Turns a closed connection into [`ClientError::LockedOut`] if the listener demands SASL. Such
    /// a listener hangs up on a request that comes before a login.
    async fn explain(&self, error: ClientError) -> ClientError {
        if let (ClientError::Closed(address), None) = (&error, &self.sasl)
            && let Ok(client) = self.open_without_login(address).await
        {
            let offered = sasl_mechanisms(client).await;
            if let Some(offered) = offered {
                self.topology.sasl().set(true);
                return ClientError::LockedOut(format!(
                    "the brokers demand SASL ({offered}), and the proxy has no login: give it a [login], or a \
                    --command-config whose security.protocol begins with SASL_"
                ));
            }
        }
        error
    }

    async fn open_without_login(&self, address: &HostPort) -> Result<Client, ClientError> {
        let stream = net::dial(address).await;
        let stream = stream.map_err(|cause| ClientError::Io(address.clone(), cause))?;
        let open_without_login = |stream| {
            Client::negotiate_versions(stream, address.clone(), Arc::clone(&self.throttles))
        };
        let Some(tls) = &self.tls.brokers else {
            return open_without_login(Stream::Left(stream)).await;
        };
        let identity = self.tls.own_identity();
        let (stream, asked) = tls
            .connect(stream, &address.host, identity.as_deref())
            .await;
        let client = match stream {
            Ok(stream) => open_without_login(stream).await,
            Err(cause) => Err(ClientError::Tls(address.clone(), cause)),
        };
        client.map_err(|error| match identity {
            _ if !asked || !error.is_hang_up() => error,
            Some(_) => ClientError::LockedOut(format!(
                "{address} hung up on seeing the login's certificate: does it trust its issuer?"
            )),
            None => ClientError::LockedOut(
                "the brokers demand a client certificate, and neither [login] nor --command-config names one".to_owned(),
            ),
        })
    }
}

/// Runs `ask` against each address in turn, until one succeeds. The whole request is retried, since
/// a broker that accepts a connection may still not answer.
pub async fn first_to_answer<T, F: Future<Output = Result<T, ClientError>>>(
    addresses: Vec<HostPort>,
    ask: impl Fn(HostPort) -> F,
) -> Result<T, ClientError> {
    let (mut errors, mut lockouts) = (Vec::new(), Vec::new());
    for address in addresses {
        match ask(address).await {
            Ok(answer) => return Ok(answer),
            Err(ClientError::LockedOut(why)) => lockouts.push(why),
            Err(error) if error.is_denial() => return Err(error),
            Err(error) => errors.push(error.to_string()),
        }
    }
    errors.sort();
    let lockout = lockouts.into_iter().min();
    Err(lockout.map_or(ClientError::Each(errors), ClientError::LockedOut))
}
