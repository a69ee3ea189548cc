//! The model's requests and responses, as the proxy's wire readers would give them to a session.

use fencepost_core::base::{RequestOutcome, TxnOperation};
use fencepost_core::wire::request::{Body, FindTxnCoordinator, Head, InitProducerId, TxnRequest};
use fencepost_core::wire::response::Content;
use fencepost_core::wire::telemetry::Push;
use fencepost_core::wire::{Api, code};

use crate::broker::{Request, producer};
use crate::client::{Process, Role, TRANSACTIONAL_ID};
use crate::time::ms;
use crate::world::PlantedFault;

pub fn api_versions<'a>(software: &'a str, client_id: &'a str) -> Head<'a> {
    let body = Body::ApiVersions {
        software: software.as_bytes(),
        version: b"9.0.0",
    };
    head(Api::ApiVersions, body, client_id, -1)
}

pub fn request(request: Request, client: &Process, correlation_id: i32) -> Head<'_> {
    let transactional_id = TRANSACTIONAL_ID.as_bytes();
    let in_transaction = |epoch, operation| {
        Body::Transactional(TxnRequest {
            transactional_id,
            producer: producer(epoch),
            operation,
        })
    };
    let body = match request {
        Request::Metadata => Body::Metadata { all_topics: false },
        Request::FindCoordinator => Body::FindTxnCoordinator(FindTxnCoordinator {
            version: Api::FindCoordinator.max_version(),
            id: transactional_id,
        }),
        Request::Fetch => Body::Other,
        Request::InitAnotherProducer => Body::InitProducerId(InitProducerId::new(None, None, None)),
        Request::Subscribe => Body::GetTelemetrySubscriptions(client.subscription.instance()),
        Request::Push => Body::PushTelemetry(Push {
            instance: client.subscription.instance(),
            is_for_proxy: true,
            is_last: false,
            transactional_id: match client.role {
                _ if client.world.has(PlantedFault::MissHeartbeats) => Some("other".into()),
                _ if client.world.has(PlantedFault::MistakeANeighboursPush) => {
                    Some(TRANSACTIONAL_ID.into())
                }
                Role::Producer => Some(TRANSACTIONAL_ID.into()),
                Role::OtherProducer => Some("other".into()),
                Role::Consumer | Role::Idle => None,
            },
        }),
        Request::InitProducerId { epoch, timeout_ms } => {
            // A two-phase producer has no timeout.
            let timeout = (timeout_ms != i32::MAX).then(|| ms(timeout_ms as u64));
            let current = epoch.map(producer);
            Body::InitProducerId(InitProducerId::new(
                Some(transactional_id),
                timeout,
                current,
            ))
        }
        Request::Write { epoch, .. } => in_transaction(epoch, TxnOperation::Write),
        Request::EndTxn { epoch, commit, .. } => {
            let commit = commit.is_some();
            in_transaction(epoch, TxnOperation::End { commit })
        }
    };
    let client_id = &client.identity.client_id;
    let mut head = head(api(request), body, client_id, correlation_id);
    if let Some(call) = head.call.as_mut().filter(|_| !client.world.clients_use_v2) {
        call.version = match call.api {
            Api::Produce => 11,
            Api::EndTxn => 3,
            _ => call.version,
        };
    }
    head
}

/// The model broker refuses a request only for its epoch, so a refusal is a fencing error.
pub fn response(request: Request, outcome: RequestOutcome) -> Content {
    match (outcome, api(request)) {
        (RequestOutcome::Refused, Api::Produce) => {
            Content::with_error(code::INVALID_PRODUCER_EPOCH)
        }
        (RequestOutcome::Refused, _) => Content::with_error(code::PRODUCER_FENCED),
        (RequestOutcome::Busy, _) => Content::with_error(code::CONCURRENT_TRANSACTIONS),
        _ => Content::with_outcome(outcome),
    }
}

fn api(request: Request) -> Api {
    match request {
        Request::Metadata => Api::Metadata,
        Request::Fetch => Api::Fetch,
        Request::FindCoordinator => Api::FindCoordinator,
        Request::Subscribe => Api::GetTelemetrySubscriptions,
        Request::Push => Api::PushTelemetry,
        Request::InitProducerId { .. } | Request::InitAnotherProducer => Api::InitProducerId,
        Request::Write {
            adds_partitions: true,
            ..
        } => Api::AddPartitionsToTxn,
        Request::Write { .. } => Api::Produce,
        Request::EndTxn { .. } => Api::EndTxn,
    }
}

fn head<'a>(api: Api, body: Body<'a>, client_id: &'a str, correlation_id: i32) -> Head<'a> {
    Head {
        correlation_id,
        ..Head::new(api, client_id, body)
    }
}
