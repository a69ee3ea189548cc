//! The admin API's dealings with the other replicas: `/v1/replicas/dismiss`, and asking what they have
//! seen of a holder.

use std::time::Duration;

use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::{Extension, Json};
use fencepost_core::Core;
use fencepost_core::base::TransactionalId;
use serde_json::json;
use tokio::time::sleep;
use tracing::warn;

use super::model::Dismissal;
use super::{AdminState, ApiError, Caller, Reply, SafeJson};
use crate::clock::Clock;
use crate::observe::truncated;

/// After this, the answer has only what this replica has seen.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const RECHECK: Duration = Duration::from_millis(10);
/// This leaves room for the questions about challengers.
const IDS_AT_ONCE: usize = 200;

pub(super) async fn dismiss(
    State(admin): AdminState,
    Extension(Caller { peer, token, .. }): Extension<Caller>,
    body: Result<Json<Dismissal>, JsonRejection>,
) -> Reply<Dismissal> {
    let Json(dismissal) = body?;
    let refusal = |why: String| ApiError(StatusCode::CONFLICT, why);
    let alone = || refusal("this proxy has no --state-topic, and so no replicas".to_owned());
    let replicas = admin.replicas().ok_or_else(alone)?;
    replicas.dismiss(&dismissal.name).await.map_err(refusal)?;
    let (event, replica) = ("replica_dismissed", &*truncated(&dismissal.name));
    let token = token.as_deref();
    warn!(event, replica, source = %peer, token, "a caller of the admin API has dismissed a replica");
    let fields = json!({"replica": replica, "peer": peer, "token": token});
    (admin.observers.audit).event(event, admin.core.policy().get().hash, fields);
    Ok(SafeJson(dismissal))
}

/// Asks the other replicas about these ids' holders, and calls `read` with each id's place as soon as
/// the core has their answers. An id that nobody can be asked about is left out.
pub(super) async fn ask_about(
    core: &Core,
    clock: Clock,
    ids: &[TransactionalId],
    mut read: impl FnMut(usize),
) {
    let (inspector, ids) = (core.inspector(), Vec::from_iter(ids.iter().enumerate()));
    for some in ids.chunks(IDS_AT_ONCE) {
        let asked_at = clock.now();
        let asked = Vec::from_iter(
            some.iter()
                .filter(|(_, id)| inspector.ask_replicas(id, asked_at)),
        );
        for (place, id) in asked {
            while inspector.awaits_replicas(id, asked_at)
                && clock.now().since(asked_at) < LONGEST_WAIT
            {
                sleep(RECHECK).await;
            }
            read(*place);
        }
    }
}
