//! Follows the requests inside a transaction, and explains a broker's fencing errors.

mod fast_path;
mod fencing;
mod tracker;

pub(crate) use fast_path::{FastPath, InFlightProduce};
pub use fencing::Fencing;
pub(crate) use tracker::{InFlightTxnRequest, TxnEvent, TxnTracker};
