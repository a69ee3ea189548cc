//! The messages that several scripts send.

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{
    ApiVersionsResponse, InitProducerIdRequest, InitProducerIdResponse, ListTransactionsResponse,
    TransactionalId,
};

pub const PRODUCER_ID: i64 = 7;
pub const EPOCH: i16 = 3;

pub fn transactional_id(id: &'static str) -> TransactionalId {
    TransactionalId(id.into())
}

pub fn init_request(id: &'static str) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(Some(transactional_id(id)))
        .with_transaction_timeout_ms(60_000)
}

pub fn init_response(error: i16) -> InitProducerIdResponse {
    InitProducerIdResponse::default()
        .with_error_code(error)
        .with_producer_id(PRODUCER_ID.into())
        .with_producer_epoch(EPOCH)
}

/// Lists these ids, none of which has a transaction open.
pub fn listing(error: i16, ids: &[&'static str]) -> ListTransactionsResponse {
    let state = |id: &&'static str| {
        TransactionState::default()
            .with_transactional_id(transactional_id(id))
            .with_producer_id(1.into())
            .with_transaction_state("Empty".into())
    };
    ListTransactionsResponse::default()
        .with_error_code(error)
        .with_transaction_states(ids.iter().map(state).collect())
}

/// Offers each API key from version 0 up to the version beside it.
pub fn offering(apis: impl IntoIterator<Item = (i16, i16)>) -> ApiVersionsResponse {
    let api = |(key, newest)| {
        ApiVersion::default()
            .with_api_key(key)
            .with_max_version(newest)
    };
    ApiVersionsResponse::default().with_api_keys(apis.into_iter().map(api).collect())
}
