//! `/metrics`: gathers the values that other types own, and renders the page.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use tokio::task::spawn_blocking;

use super::{AdminState, ApiError};
use crate::observe::Time;
use crate::observe::metrics::Readings;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) async fn metrics(
    State(admin): AdminState,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let (observers, core) = (&admin.observers, Arc::clone(&admin.core));
    let walk = async { spawn_blocking(move || core.inspector().oldest_open_since()).await };
    let oldest = *admin.oldest.get(|_| true, walk).await?;
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok());
    let is_open = accepted.is_some_and(|accept| accept.contains("application/openmetrics-text"));
    let mut tables = admin.core.table_stats();
    let mut oldest_open = oldest.map_or(Duration::ZERO, |at| admin.clock.now().since(at));
    if let Some(replicas) = admin.replicas() {
        tables.open_transactions = tables.open_transactions.max(replicas.open_transactions());
        oldest_open = oldest_open.max(replicas.oldest_open_elsewhere().unwrap_or_default());
    }
    let data_path = admin.proxy.as_ref().map(|proxy| &proxy.data_path);
    if data_path.is_none() {
        let (count, oldest) = *admin.listed_open.lock();
        tables.open_transactions = count;
        oldest_open = oldest.map_or(Duration::ZERO, |at| Time::now().since(at));
    }
    let page = observers.metrics.render(
        is_open,
        Readings {
            tables,
            is_ready: observers.health.is_ready(),
            is_locked_out: observers.health.is_locked_out(),
            connections: data_path.map_or(0, |path| path.connections().open_connections()),
            scan: admin.hanging.readings(),
            oldest_open,
            buffer_bytes: data_path.map_or(0, |path| path.buffer_bytes()),
            spliced_bytes: data_path.map_or(0, |path| path.spliced_bytes()),
            policy: admin.core.policy().get().hash,
            dropped_log_lines: observers.log.dropped_lines(),
            dropped_audit_records: observers.audit.dropped(),
        },
    );
    let page =
        page.map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok((
        [(CONTENT_TYPE, if is_open { OPENMETRICS } else { PROMETHEUS })],
        page,
    ))
}
