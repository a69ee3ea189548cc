//! The supervised loops that run in the background.

mod abort;
mod backoff;
mod balancer;
mod config_changes;
mod discovery;
mod hanging;
mod hanging_scan;
mod id_growth;
mod id_listing;
mod open_at_startup;
mod policy_events;
mod reconcile;
mod reload;

pub use abort::Aborter;
pub use balancer::{BalancerWatch, HearingCheck, NeverHeard};
pub use config_changes::report_config_changes;
pub use discovery::{Discovered, Discovery};
pub use hanging::HangingTransactions;
pub use hanging_scan::scan_for_hanging;
pub use id_growth::IdGrowth;
pub use open_at_startup::follow_open_at_startup;
pub use reconcile::reconcile_open_transactions;
pub use reload::Reloader;
