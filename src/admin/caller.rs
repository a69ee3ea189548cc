//! Who is calling the admin API, and whose entries they may read.

use std::net::IpAddr;
use std::sync::Arc;

use super::ApiError;
use super::model::Transaction;
use crate::config::{NamedToken, Token, TokenScope};
use crate::observe::ClientInfo;

const MAX_TEXT_BYTES: usize = 1_000;

#[derive(Clone)]
pub(super) struct Caller {
    pub peer: IpAddr,
    /// The name of the caller's token. A read on loopback needs none.
    pub token: Option<Arc<str>>,
    pub may_change: bool,
    /// `None` stands for every principal, and for the proxy's own affairs.
    scope: Option<Arc<TokenScope>>,
}

impl Caller {
    pub fn on_loopback(peer: IpAddr) -> Self {
        Self {
            peer,
            token: None,
            may_change: false,
            scope: None,
        }
    }

    pub fn with_admin_token(peer: IpAddr) -> Self {
        Self {
            token: Some(Token::NAME.into()),
            may_change: true,
            ..Self::on_loopback(peer)
        }
    }

    pub fn with_token(peer: IpAddr, token: &NamedToken) -> Self {
        Self {
            peer,
            token: Some(Arc::clone(&token.name)),
            may_change: token.may_change,
            scope: token.scope.clone(),
        }
    }

    pub fn sees_all(&self) -> bool {
        self.scope.is_none()
    }

    /// `principal` is `None` for a client that the proxy has not seen.
    pub fn may_see(&self, principal: Option<&str>) -> bool {
        self.scope.as_ref().is_none_or(|own| {
            principal.is_some_and(|name| own.principals.iter().any(|pattern| pattern.matches(name)))
        })
    }

    /// Whether the caller's token lists this `owner` of a rule.
    pub fn answers_for(&self, owner: &Option<Arc<str>>) -> bool {
        let mut listed = self.scope.iter().flat_map(|own| &own.owners);
        listed.any(|own| Some(own.as_str()) == owner.as_deref())
    }

    pub fn may_see_client(&self, who: &ClientInfo) -> bool {
        self.may_see(who.principal.as_deref()) || self.answers_for(&who.owner)
    }

    pub fn may_see_transaction(&self, open: &Transaction) -> bool {
        self.may_see(open.principal()) || self.answers_for(&open.owner)
    }

    /// Returns what is missing from an answer. The causes may name other teams' topics.
    pub fn gaps(&self, gaps: Vec<String>) -> Vec<String> {
        match self.sees_all() || gaps.is_empty() {
            true => gaps,
            false => vec!["the proxy cannot see all of the cluster: ask its operators why".into()],
        }
    }

    /// Names who makes a change. The caller can claim any name, so their address is added.
    pub fn by(&self, claimed: Option<String>) -> Result<String, ApiError> {
        let peer = self.peer;
        Ok(short("by", claimed)?.map_or(peer.to_string(), |name| format!("{name} at {peer}")))
    }
}

/// Checks the length of a text that a caller has given. An empty text counts as none.
pub(super) fn short(field: &str, text: Option<String>) -> Result<Option<String>, ApiError> {
    match text {
        Some(text) if text.len() > MAX_TEXT_BYTES => Err(ApiError::bad(format!(
            "`{field}` has at most {MAX_TEXT_BYTES} bytes"
        ))),
        text => Ok(text.filter(|text| !text.is_empty())),
    }
}
