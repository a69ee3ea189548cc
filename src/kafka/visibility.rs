//! Finds out whether a listing is complete. Brokers silently leave out the transactional ids and
//! topics that a login may not describe.
//!
//! A broker does return an error when it is asked about such a name directly. So the proxy asks
//! about a name that no ACL has. It also asks about each name that an ACL has, since an ACL can
//! hide some names from a login that may describe the rest.

use std::collections::BTreeSet;

use fencepost_core::base::TransactionalId;
use kafka_protocol::ResponseError;

use super::acl::{DESCRIBE, READ};
use super::{Acl, Client, ClientError, InspectionError, Inspector};

const TOPIC: i8 = 2;
const TRANSACTIONAL_ID: i8 = 5;
const ANY_ID: &str = "any id that no ACL names";
const ANY_TOPIC: &str = "fencepost.any-topic-that-no-acl-names";
const UNLESS_DENIED: &str = "and remove any ACL that denies it";

/// What a login can learn of the ACLs on one type of resource.
enum Acls {
    /// The cluster has no authorizer, and so hides nothing.
    Disabled,
    Names(Vec<String>),
    Unreadable(ClientError),
}

impl Inspector {
    /// Fails unless the login may describe every transactional id. With `strict`, it also fails if
    /// the ACLs cannot be read.
    pub async fn check_id_visibility(&self, strict: bool) -> Result<(), InspectionError> {
        let mut any = self.connector.any().await?;
        let names = match acls(&mut any, TRANSACTIONAL_ID).await? {
            Acls::Disabled => return Ok(()),
            Acls::Names(names) => names,
            Acls::Unreadable(_) if !strict => Vec::new(),
            Acls::Unreadable(error) => {
                return Err(self.connector.needs(Acl::on_cluster(DESCRIBE))(error).into());
            }
        };
        let names = names.iter().map(String::as_str).chain([ANY_ID]);
        let ids: Vec<_> = names.map(TransactionalId::from).collect();
        if any.may_describe(&ids).await? {
            return Ok(());
        }
        let lack = self.connector.lacks(&Acl::on_id(DESCRIBE, "*"));
        Err(InspectionError::HiddenIds(format!(
            "{lack}, {UNLESS_DENIED}"
        )))
    }

    /// Returns a sentence for each reason that the brokers' listings of transactional ids may be
    /// incomplete.
    pub async fn gaps_in_ids(&self) -> Vec<String> {
        let (visibility, coordinators) =
            tokio::join!(self.check_id_visibility(false), self.coordinators());
        let mut gaps = Vec::new();
        // An error is ignored here, because describing `__transaction_state` takes a permission
        // that a listing does not.
        if coordinators
            .iter()
            .flatten()
            .any(|placement| placement.leader.is_none())
        {
            let gap =
                "a partition of __transaction_state has no leader, so its ids have no coordinator";
            gaps.push(gap.to_owned());
        }
        gaps.extend(visibility.err().map(|error| match error {
            InspectionError::HiddenIds(lack) => format!("ACLs may hide transactional ids: {lack}"),
            error => format!("cannot tell whether ACLs hide transactional ids: {error}"),
        }));
        gaps
    }

    /// Returns a sentence for each reason that a listing of all topics may be incomplete.
    pub(super) async fn gaps_in_topics(&self) -> Result<Vec<String>, ClientError> {
        let (mut any, mut gaps) = (self.connector.any().await?, Vec::new());
        let names = match acls(&mut any, TOPIC).await? {
            Acls::Disabled => return Ok(gaps),
            Acls::Names(names) => names,
            Acls::Unreadable(error) => {
                let lack = self.connector.lacks(&Acl::on_cluster(DESCRIBE));
                let gap = format!("an ACL that hides single topics would be missed: {lack}");
                gaps.extend(error.is_denial().then_some(gap));
                Vec::new()
            }
        };
        let names = names.iter().map(String::as_str).chain([ANY_TOPIC]);
        if !any.denied_topics(&names.collect()).await?.is_empty() {
            let lack = self.connector.lacks(&Acl::on_topics(READ, ["*"]));
            gaps.insert(0, format!("ACLs may hide topics: {lack}, {UNLESS_DENIED}"));
        }
        Ok(gaps)
    }
}

pub(super) async fn may_describe_any_topic(client: &mut Client) -> Result<bool, ClientError> {
    let denied = client.denied_topics(&BTreeSet::from([ANY_TOPIC])).await?;
    Ok(denied.is_empty())
}

async fn acls(client: &mut Client, resource_type: i8) -> Result<Acls, ClientError> {
    match client.names_in_acls(resource_type).await {
        Ok(names) => Ok(Acls::Names(names)),
        Err(ClientError::Broker(_, ResponseError::SecurityDisabled, _)) => Ok(Acls::Disabled),
        Err(error @ (ClientError::Broker(..) | ClientError::Unsupported(..))) => {
            Ok(Acls::Unreadable(error))
        }
        Err(error) => Err(error),
    }
}
